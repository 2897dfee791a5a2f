"""Looks inside an engine's plan, and runs it with some of its decisions or faults switched off."""

from collections.abc import Collection, Iterable, Sequence, Set
from contextlib import closing
from dataclasses import replace

from glfuse.base.progress import Progress
from glfuse.engines.modes import SWITCHES, make_plan
from glfuse.engines.stepper import Stepper
from glfuse.ir.graph import Origin
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel
from glfuse.ir.options import KEEP_FP32, PlanOptions
from glfuse.ir.plan import Plan
from glfuse.runtime.context import Context
from glfuse.runtime.edges import returned_outputs, stored_inputs
from glfuse.runtime.executable import Executable
from glfuse.targets.gl.rewrites import landmarks


class Inspector:
    """What would stop the engine is undone or left out in every run, so it hides nothing else."""

    # Without these, each dispatch is one kernel. The landmark kernels need their pass.
    FUSION = frozenset(SWITCHES) - {landmarks.PASS, KEEP_FP32}

    def __init__(
        self, context: Context, model: AnyModel, options: PlanOptions, progress: Progress
    ) -> None:
        self._context, self._model, self.options = context, model, options
        self._progress, self._target = progress, context.target()
        self._steppers: dict[frozenset[str], Stepper] = {}
        self.plan = make_plan(model, options, self._target)
        self._stoppers = {h.switch for h in self.plan.trace.hazards if h.is_fatal and h.switch}

    def close(self) -> None:
        while self._steppers:
            self._steppers.popitem()[1].close()

    def stepper(self, switches: Iterable[str] = ()) -> Stepper:
        """The whole plan. It is compiled once, and serves any number of samples."""
        key = frozenset(switches)
        if key not in self._steppers:
            plan = self._replanned(key)
            runnable = self._runnable(plan).__contains__
            self._steppers[key] = Stepper(self._context, plan, runnable, self._progress)
        return self._steppers[key]

    def excerpt(
        self, switches: Collection[str], origins: Set[Origin] | None = None
    ) -> closing[Stepper]:
        """For one use: the dispatches that hold any of these operators, or else all."""
        plan = self._replanned(switches)
        wanted = self._runnable(plan)
        if origins is not None:
            wanted = {shader for shader in wanted if not origins.isdisjoint(shader.origins)}
        return closing(Stepper(self._context, plan, wanted.__contains__))

    def run_otherwise(
        self, inputs: Sequence[Array], relays: bool, shares_memory: bool
    ) -> list[Array]:
        """A whole run like the engine's own, but for what the runtime adds to the dispatches."""
        plan = self.plan if relays else replace(self.plan, relays=())
        executable = Executable(self._context, plan, keep_all=not shares_memory, spares_memory=True)
        with closing(executable):
            return returned_outputs(plan, executable.run(stored_inputs(plan, inputs)))

    def _replanned(self, switches: Collection[str]) -> Plan:
        if not switches and not self._stoppers:
            return self.plan
        switched_off = self.options.switched_off | self._stoppers | set(switches)
        options = replace(self.options, switched_off=switched_off)
        return make_plan(self._model, options, self._target)

    def _runnable(self, plan: Plan) -> set[Shader]:
        """A shader that the emulated device refuses may be too large for this host too."""
        refused = {hazard.tensor for hazard in plan.trace.hazards if hazard.is_fatal}
        most = self._context.limits.texture_units
        return {s for s in plan.graph if len(s.bindings) <= most or s.output not in refused}
