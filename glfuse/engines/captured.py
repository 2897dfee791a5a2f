"""Outputs that were recorded elsewhere, as an engine that can answer only once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from glfuse.base.errors import DelegateError, InputError
from glfuse.base.files import read_bytes
from glfuse.base.progress import Progress, silent
from glfuse.engines.engine import Engine, Session, require_tflite
from glfuse.engines.outputs import read_delegation, read_outputs
from glfuse.engines.partition import Partition
from glfuse.importers import ModelFile
from glfuse.importers.samples import Signature
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model


@dataclass(frozen=True)
class CapturedEngine(Engine):
    path: Path
    others: tuple[Engine, ...] = ()

    name = "captured"
    title = "the captured run"
    runs_other_models = False
    has_precisions = False

    @property
    def stand_ins(self) -> Sequence[Engine]:
        return self.others

    def close(self) -> None:
        for other in self.others:
            other.close()

    def load(self, file: ModelFile, model: AnyModel, progress: Progress = silent) -> Session:
        try:
            return _Recorded(self, require_tflite(self, model))
        except DelegateError as error:
            raise InputError(f"{self.path}: {error}") from None


class _Recorded(Session):
    def __init__(self, engine: CapturedEngine, model: Model) -> None:
        content = read_bytes(engine.path)
        self._outputs = read_outputs(content, model)
        self._delegation = read_delegation(content, model)
        self._hazards = self._delegation.hazards(engine.title, model)
        self.renderer = engine.path.name

    @property
    def partition(self) -> Partition:
        return Partition(True, self._delegation.on_gpu, self._delegation.on_cpu)

    @property
    def hazards(self) -> Sequence[Hazard]:
        return self._hazards

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return self._outputs


def signature_of_capture(path: Path, signatures: Sequence[Signature]) -> Signature:
    """The first that takes the given inputs, and has outputs like these."""
    given = [signature for signature in signatures if not signature.is_random]
    for signature in given[:-1]:
        with suppress(DelegateError):
            read_outputs(read_bytes(path), signature.file.operators(signature.samples[0].shapes))
            return signature
    return given[-1]
