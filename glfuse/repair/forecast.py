"""What a target's plan says of one version of a model, with nothing run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.targets.costs import cost_of_plan
from glfuse.targets.target import Target


@dataclass(frozen=True)
class Forecast:
    hazards: Sequence[Hazard]
    on_cpu: Collection[Origin]
    dispatches: Sequence[int]  # for each, the position of its main operator
    cost: int | None  # None if a blocker stops the engine

    @classmethod
    def of(cls, target: Target, model: Model, options: PlanOptions) -> "Forecast":
        plan = target.plan(model, options)
        return cls(
            hazards=[hazard for hazard in plan.trace.hazards if not hazard.fault.is_rare],
            on_cpu=set(plan.on_cpu),
            dispatches=[dispatch.shader.origins[0].position for dispatch in plan.dispatches],
            cost=cost_of_plan(model, plan),
        )

    @property
    def starts(self) -> bool:
        return not any(hazard.is_fatal for hazard in self.hazards)

    @property
    def is_blocked(self) -> bool:
        """Whether a blocker does worse than leave operators to the CPU."""
        blockers = (hazard for hazard in self.hazards if hazard.fault.is_blocker)
        return any(hazard.is_fatal or not hazard.is_certain for hazard in blockers)

    @property
    def starts_by_chance(self) -> bool:
        """Whether operators that would stop the engine are merely cut off from its part."""
        return any(hazard.would_stop for hazard in self.hazards)
