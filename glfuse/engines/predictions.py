"""The faults that an engine of unknown make could have: those of any engine that glfuse knows."""

from glfuse.engines.modes import make_plan
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.targets.drift.passes import predict_drift


def any_known_hazards(model: Model) -> list[Hazard]:
    on_gl = make_plan(model, PlanOptions("delegate")).trace.hazards
    return [*predict_drift(model), *(h for h in on_gl if h.effect is not Effect.LEFT_TO_CPU)]
