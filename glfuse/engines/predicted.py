"""An engine that cannot run here, judged by glfuse's plan of what it would do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from glfuse.base.errors import EngineUnavailable, NoEvidence, NotForEngine
from glfuse.base.progress import Progress, silent
from glfuse.engines.engine import Engine, Session
from glfuse.engines.partition import Partition, partition_of
from glfuse.importers import ModelFile
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.plan import Plan


@dataclass(frozen=True)
class PredictedEngine(Engine):
    real: Engine
    why: str  # it cannot run

    is_on_phones = True
    has_precisions = False
    runs_its_plan = False

    @property
    def name(self) -> str:
        return self.real.name

    @property
    def title(self) -> str:
        return f"the plan of {self.real.title}"

    def plan(self, model: Model) -> Plan | None:
        return self.real.plan(model)

    def predict(self, model: Model) -> list[Hazard]:
        return self.real.predict(model)

    def load(self, file: ModelFile, model: AnyModel, progress: Progress = silent) -> Session:
        assert isinstance(model, Model)
        plan = self.real.plan(model)
        assert plan
        return _Forecast(model, plan, self.why)

    def self_test(self) -> str:
        raise EngineUnavailable(self.why)


class _Forecast(Session):
    renderer = "not run"
    runs_whole = False

    def __init__(self, model: Model, plan: Plan, why: str) -> None:
        self._model, self._plan, self.why_not_run = model, plan, why

    @property
    def hazards(self) -> Sequence[Hazard]:
        return self._plan.trace.hazards

    @property
    def on_cpu(self) -> Collection[Origin]:
        return self._plan.on_cpu

    @property
    def partition(self) -> Partition:
        starts = not any(hazard.is_fatal for hazard in self.hazards)
        return partition_of(self._model, self.on_cpu, starts)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        raise EngineUnavailable(self.why_not_run)


def ready(engine: Engine, file: ModelFile, model: AnyModel, must_run: bool) -> Engine:
    """The engine, if it can run this model here; else its plan, or else `EngineUnavailable`."""
    if engine.runs_its_plan or not engine.is_on_phones:
        return engine  # its first run says so soon enough
    try:
        engine.load(file, model).close()
        engine.self_test()
    except (EngineUnavailable, NotForEngine) as reason:
        engine.close()
        if must_run:
            raise EngineUnavailable(str(reason)) from None
        if isinstance(reason, NoEvidence):
            raise NoEvidence(f"{reason} To go on without it, give --engine gl.") from None
        return PredictedEngine(engine.options, engine, str(reason))
    return engine
