"""The faults that an engine of unknown make could have: those of any engine that glfuse knows."""

from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.targets.cl.target import CL
from glfuse.targets.drift.passes import predict_drift
from glfuse.targets.gl.target import GL


def any_known_hazards(model: Model) -> list[Hazard]:
    plans = (target.plan(model, PlanOptions("delegate")) for target in (CL, GL))
    emulated = (hazard for plan in plans for hazard in plan.trace.hazards)
    return [*predict_drift(model), *(h for h in emulated if h.effect is not Effect.LEFT_TO_CPU)]
