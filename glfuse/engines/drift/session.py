"""One model on ML Drift: its runs, and the split that its log shows."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from glfuse.base.errors import DelegateError, NoEvidence
from glfuse.base.progress import Progress, during
from glfuse.engines.drift.declined import declined_operators
from glfuse.engines.drift.log import Split, shows_gpu_kernels, splits_in
from glfuse.engines.drift.worker import Handle, Settings, Worker
from glfuse.engines.engine import Session
from glfuse.engines.outputs import fitted_outputs
from glfuse.engines.partition import Partition
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.importers import ModelFile
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.module.extraction import Extractor
from glfuse.module.module import Module
from glfuse.module.standalone import standalone
from glfuse.module.writer import is_heavy
from glfuse.targets.gl.partition import DYNAMIC, largest_run, of_dynamic_size

_NO_EVIDENCE = "LiteRT's log does not show that ML Drift took this model; it may run on the CPU."


class _Begun(NamedTuple):
    inputs: Sequence[Array]
    outputs: Future[list[Array] | None]


class DriftSession(Session):
    def __init__(
        self, worker: Worker, settings: Settings, file: ModelFile, model: Model, progress: Progress
    ) -> None:
        self._worker, self._settings = worker, settings
        self._file, self._model, self._progress = file, model, progress
        self._handle: Handle | None = None
        self._refusal: DelegateError | None = None
        self._has_run = False
        self._begun: _Begun | None = None

    @property
    def renderer(self) -> str:  # type: ignore[override]
        worker = self._worker
        return f"LiteRT {worker.release.version} on WebGPU, {worker.adapter}"

    def _load(self, module: Module) -> Handle:
        return self._worker.load(partial(self._file.write_to, edit=module), self._settings)

    def _started(self) -> Handle:
        self._worker.background.finish()
        if self._refusal:
            raise self._refusal
        if self._handle is None or not self._worker.holds(self._handle):
            try:
                with during(self._progress, "loading the model on ML Drift"):
                    self._handle = self._load(standalone(self._file.module, self._model))
            except DelegateError as refusal:
                self._refusal = refusal
                raise
        assert self._handle
        return self._handle

    def start(self) -> None:
        self._started()

    def begin(self, inputs: Sequence[Array]) -> None:
        self._begun = _Begun(
            inputs, self._worker.background.submit(partial(self._run_ahead, inputs))
        )

    def _run_ahead(self, inputs: Sequence[Array]) -> list[Array] | None:
        if self._worker.has_erred:  # it may not be wanted now, and may hang as the last one did
            return None
        try:
            return self._run(inputs)
        finally:
            if self._worker.has_erred:  # else the next model might be blamed for a spoilt device
                self._worker.end_child()
            if is_heavy(self._file.module):
                self.unload()

    @property
    def is_running(self) -> bool:
        return self._begun is not None and not self._begun.outputs.done()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        begun, self._begun = self._begun, None
        is_same = begun and all(map(_is_same, begun.inputs, inputs))
        outputs = begun.outputs.result() if begun and is_same else None
        if outputs is not None:
            return outputs
        self._worker.background.finish()
        return self._run(inputs)

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        if self._has_run and self.starts_afresh and self._model.has_state:
            self.close()
            self._handle = None
        self._has_run = True
        outputs = self._worker.run(self._started(), inputs)
        return fitted_outputs(self._model, {f"out{n}": array for n, array in enumerate(outputs)})

    @cached_property
    def _split(self) -> Split | None:
        """None if it does not start."""
        total = len(self._model.file_operators)
        try:
            log = (self._handle or self._started()).log
        except DelegateError:
            return None
        fitting = (split for split in splits_in(log) if split.on_gpu + split.on_cpu == total)
        split = next(fitting, Split(on_gpu=total, on_cpu=0, reasons=[]))
        if split.on_gpu and not shows_gpu_kernels(log):
            raise NoEvidence(_NO_EVIDENCE)
        return split

    @property
    def partition(self) -> Partition:
        if self._split is None:
            return Partition(starts=False, on_gpu=0, on_cpu=len(self._model.file_operators))
        return Partition(starts=True, on_gpu=self._split.on_gpu, on_cpu=self._split.on_cpu)

    @cached_property
    def _declined(self) -> dict[Origin, str]:
        if self._split is None or not self._split.on_cpu:
            return {}
        extractor = Extractor(self._file.module, self._model)

        def reasons_alone(operator: FileOperator) -> list[tuple[str, str]]:
            with suppress(DelegateError):
                handle = self._load(extractor.extract([operator]).module)
                self._worker.forget(handle)
                return [reason for split in splits_in(handle.log) for reason in split.reasons]
            return []

        first = self._model.file_operators[0].origin
        found = declined_operators(self._model, self._split, reasons_alone)
        return found or {first: "its log does not say which operators, or why"}

    @property
    def hazards(self) -> Sequence[Hazard]:
        if self._split is None:
            return self._dynamic_sizes()
        return [
            Hazard(
                UNSUPPORTED,
                operator.origin,
                operator.outputs[0],
                f"ML Drift leaves {operator.origin} to the CPU: {self._declined[operator.origin]}",
                Effect.LEFT_TO_CPU,
                reason=self._declined[operator.origin],
            )
            for operator in self._model.file_operators
            if operator.origin in self._declined
        ]

    def _dynamic_sizes(self) -> list[Hazard]:
        """LiteRT logs this reason only once in a process, so the log cannot be asked."""
        return [
            Hazard(
                UNSUPPORTED,
                operator.origin,
                operator.outputs[0],
                f"LiteRT does not offer ML Drift a model with {operator.origin}: {DYNAMIC}",
                Effect.NO_START,
                reason=DYNAMIC,
            )
            for operator in of_dynamic_size(self._model)
        ]

    @cached_property
    def on_cpu(self) -> Collection[Origin]:
        """Like the GL delegate, it takes only the largest run of the operators that it claims."""
        operators = [operator for operator in self._model.file_operators if operator.parts]
        taken = largest_run(operators, self._declined) if self.partition.on_gpu else []
        return {operator.origin for operator in operators} - {operator.origin for operator in taken}

    def unload(self) -> None:
        self.close()  # the next run loads it again

    def close(self) -> None:
        if self._handle:
            self._worker.forget(self._handle)


def _is_same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()
