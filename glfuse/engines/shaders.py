"""The engines that run glfuse's own shaders: the two emulated back ends, `none` and `tuned`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glfuse.base.choices import ANY_GL, CL_ENGINE, ENGINE_SUMMARIES, GL_ENGINE, GLChoice
from glfuse.base.errors import NotForEngine
from glfuse.base.progress import Progress, silent
from glfuse.engines.engine import Engine, Profile, Session
from glfuse.engines.inspector import Inspector
from glfuse.engines.modes import plan_for_this_host
from glfuse.engines.partition import Partition, partition_of
from glfuse.importers import ModelFile
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Values
from glfuse.runtime.context import Context
from glfuse.runtime.edges import require_runnable, returned_outputs, stored_inputs
from glfuse.runtime.executable import Executable
from glfuse.runtime.memory import peak_bytes
from glfuse.runtime.opening import open_context
from glfuse.targets import TARGETS

_TITLES = {
    **ENGINE_SUMMARIES,
    "none": "glfuse without fusion",
    "tuned": "glfuse's own compiler",
}


@dataclass(frozen=True)
class ShaderEngine(Engine):
    gl: GLChoice = ANY_GL
    spares_memory: bool = False  # at the cost of uploading a large model's weights for each run

    @property
    def name(self) -> str:
        return self.options.engine if self.is_on_phones else self.options.fusion

    @property
    def title(self) -> str:
        return _TITLES[self.name]

    @property
    def choices(self) -> dict[str, str]:
        chooser = "fusion" if self.options.engine == GL_ENGINE else "engine"
        return {name: getattr(self.options, name) for name in (chooser, "precision", "device")}

    @property
    def is_on_phones(self) -> bool:
        return self.options.fusion == "delegate"

    @property
    def is_last_resort(self) -> bool:
        return self.name == GL_ENGINE

    @property
    def has_mixed_precision(self) -> bool:
        return self.name == CL_ENGINE

    def unfused(self) -> Engine:
        precision = "fp16" if self.options.fp16 else "fp32"
        return replace(self, options=PlanOptions("none", precision=precision))

    def plan(self, model: Model) -> Plan:
        if self.options.engine != GL_ENGINE:  # its shaders add nothing to it, and take time
            return TARGETS[self.options.engine].plan(model, self.options)
        return plan_for_this_host(model, self.options, self.gl)

    def load(
        self, file: ModelFile, model: AnyModel, progress: Progress = silent
    ) -> "ShaderSession":
        if self.options.engine != GL_ENGINE and not file.is_tflite:
            raise NotForEngine(f"{self.title} runs only .tflite models")
        return ShaderSession(
            open_context(self.gl), model, self.options, progress, self.spares_memory
        )


def frugal(engine: Engine) -> Engine:
    """The same engine for a caller that has many sessions open, and times none."""
    return replace(engine, spares_memory=True) if isinstance(engine, ShaderEngine) else engine


class ShaderSession(Session):
    plan: Plan

    def __init__(
        self,
        context: Context,
        model: AnyModel,
        options: PlanOptions,
        progress: Progress,
        spares_memory: bool = False,
    ) -> None:
        self._context, self._model, self._progress = context, model, progress
        self._spares_memory = spares_memory
        self._executable: Executable | None = None
        self._last_notes: Sequence[str] = ()
        self.inspector: Inspector = Inspector(context, model, options, progress)
        self.plan = self.inspector.plan
        self.renderer = context.renderer.name
        if options.fusion == "delegate" and isinstance(model, Model) and not model.is_tflite:
            self.title = "glfuse's own kernels with the delegate's fusion"
        has_foreign = isinstance(model, Model) and bool(model.foreign)
        self.runs_whole = not (has_foreign or any(hazard.is_certain for hazard in self.hazards))

    @property
    def hazards(self) -> Sequence[Hazard]:
        return self.plan.trace.hazards

    @property
    def on_cpu(self) -> Collection[Origin]:
        return self.plan.on_cpu

    @cached_property
    def partition(self) -> Partition:
        starts = not any(hazard.is_fatal for hazard in self.hazards)
        return partition_of(self._model, self.on_cpu, starts)

    def start(self) -> None:
        self._started()

    def _started(self) -> Executable:
        if self._executable is None:
            if isinstance(self._model, Model):
                self._model.require_computable()
            require_runnable(self.plan)
            self._executable = Executable(
                self._context, self.plan, progress=self._progress, spares_memory=self._spares_memory
            )
        return self._executable

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return returned_outputs(self.plan, self._started().run(stored_inputs(self.plan, inputs)))

    def tensors(self, inputs: Sequence[Array]) -> Values:
        given = {t: t.to_values(x) for t, x in zip(self.plan.inputs, inputs, strict=True)}
        stepper = self.inspector.stepper()
        return given | {stepper.counterpart(t): x for t, x in stepper.run(given).items()}

    def profile(self, inputs: Sequence[Array], runs: int) -> Profile:
        executable, stored = self._started(), stored_inputs(self.plan, inputs)
        seconds = np.median([executable.time_dispatches(stored) for _ in range(runs)], axis=0)
        return Profile(seconds.tolist(), executable.buffers.activation_bytes, peak_bytes(self.plan))

    @property
    def notes(self) -> Sequence[str]:
        return self._executable.notes if self._executable else self._last_notes

    def unload(self) -> None:
        self.close()
        self._executable, self._last_notes = None, self.notes

    def close(self) -> None:
        self.inspector.close()
        if self._executable:
            self._executable.close()
