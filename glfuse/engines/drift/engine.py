"""ML Drift, through LiteRT's public Python interface, in a process of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from glfuse.base.choices import DRIFT_ENGINE
from glfuse.base.errors import EngineUnavailable, NotForEngine
from glfuse.base.progress import Progress, silent
from glfuse.engines.drift.releases import KNOWN_TO_WORK, Release
from glfuse.engines.drift.session import DriftSession
from glfuse.engines.drift.worker import Settings, Worker
from glfuse.engines.engine import Engine, require_tflite
from glfuse.importers import ModelFile
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.plan import Plan
from glfuse.targets.drift.passes import plan_drift, predict_drift

_BUFFER_TYPES = ("bool", "int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32")


@dataclass(frozen=True)
class DriftEngine(Engine):
    seconds: float
    worker: Worker = field(default_factory=Worker, compare=False)
    _ahead: dict[tuple[Model, bool], DriftSession] = field(default_factory=dict, compare=False)

    name = DRIFT_ENGINE
    title = "ML Drift"
    is_on_phones = True
    runs_its_plan = False

    def in_release(self, release: Release) -> "DriftEngine":
        """`EngineUnavailable` if that cannot run here, which would else look like a finding."""
        engine = replace(self, worker=Worker(release), _ahead={})
        try:
            engine.self_test()
        except EngineUnavailable as reason:
            engine.close()
            cause = str(reason).removesuffix(".")
            raise EngineUnavailable(
                f"LiteRT {release.version} cannot run here: {cause}. {KNOWN_TO_WORK}"
            ) from None
        return engine

    @property
    def choices(self) -> dict[str, str]:
        release = self.worker.release
        return super().choices | ({"litert": release.version} if release.folder else {})

    def load(self, file: ModelFile, model: AnyModel, progress: Progress = silent) -> DriftSession:
        model = require_tflite(self, model)
        if begun := self._ahead.pop((model, self.options.fp16), None):
            return begun
        for tensor in (*model.graph.inputs, *model.graph.outputs):
            if (kind := tensor.file_type or tensor.dtype.name) not in _BUFFER_TYPES:
                limit = "LiteRT's Python interface to ML Drift has no buffers of"
                raise NotForEngine(f"{limit} {kind}, the type of {tensor.name!r}")
        settings = Settings(in_fp32=not self.options.fp16, seconds=self.seconds)
        return DriftSession(self.worker, settings, file, model, progress)

    def run_ahead(self, file: ModelFile, model: Model, inputs: Sequence[Array]) -> None:
        if (key := (model, self.options.fp16)) in self._ahead:
            return
        session = self.load(file, model)
        if self.worker.may_install:  # not in the background, where Ctrl-C would not stop that
            self.self_test()
        session.begin(inputs)
        self._ahead[key] = session

    def plan(self, model: Model) -> Plan:
        return plan_drift(model, self.options)

    def predict(self, model: Model) -> list[Hazard]:
        return predict_drift(model)

    def close(self) -> None:
        self.worker.close()
        self._ahead.clear()
