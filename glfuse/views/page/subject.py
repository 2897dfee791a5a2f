"""What a page is about: one plan that it draws, and others to compare that with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from glfuse.base.choices import ANY_GL, CL_ENGINE, EMULATED_ENGINES, SHADER_ENGINES, GLChoice
from glfuse.checking.check import Checked
from glfuse.checking.findings import finding_of
from glfuse.checking.report import Finding, Report
from glfuse.checking.several import within_file
from glfuse.engines.modes import make_plan, plan_for_this_host
from glfuse.engines.partition import Partition, partition_of
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.targets import TARGETS
from glfuse.targets.costs import cost_of_plan

_STAND_IN = (
    "this engine does not show its plan, so the graph has one card for each operator; the "
    "findings and the outputs are the engine's, but the dispatches and the GLSL are glfuse's"
)
_FORECAST = (
    "{} does not show its kernels, so its plan is glfuse's forecast for a generic device, "
    "with no code; a phone may choose other special kernels"
)
_EMULATED = (
    "each card is one kernel of the {}, with its operations in place of code; "
    "glfuse runs them with shaders of its own"
)
_OTHER_SPLIT = (
    "the real {} did not split the model between GPU and CPU as that plan does; "
    "the findings and the count of operators on the CPU are the real one's"
)


@dataclass(frozen=True)
class Variant:
    """One model on one engine."""

    engine: str  # as a report names it
    model: AnyModel
    options: PlanOptions
    plan: Plan
    report: Report | None = None
    unchecked: str = ""  # why there is none
    is_stand_in: bool = False  # the plan is only something to draw the findings on
    is_fixed: bool = False  # the model is the repaired one
    seconds: Sequence[float] | None = None  # of each dispatch
    untimed: str = ""  # why there are none

    @property
    def name(self) -> str:
        has_device = self.engine in EMULATED_ENGINES and self.options.device != "generic"
        device = f" on {self.options.device}" if has_device else ""
        label = TARGETS[self.engine].label if self.engine in TARGETS else self.engine
        return label + device + ", fixed" * self.is_fixed

    @cached_property
    def planned(self) -> Partition:
        starts = not any(hazard.is_fatal for hazard in self.plan.trace.hazards)
        return partition_of(self.model, self.plan.on_cpu, starts)

    @property
    def partition(self) -> Partition:
        return self.report.partition if self.report else self.planned

    @cached_property
    def cost(self) -> int | None:
        """As `fix` reckons it: of the engine's own plan in fp32, with the CPU's part."""
        is_tflite = isinstance(self.model, Model) and self.model.is_tflite
        if not (is_tflite and self.engine in TARGETS and self.partition.starts):
            return None
        assert isinstance(self.model, Model)
        options = PlanOptions("delegate", self.options.device)
        is_that_plan = replace(self.options, engine=options.engine) == options
        plan = self.plan if is_that_plan else TARGETS[self.engine].plan(self.model, options)
        return cost_of_plan(self.model, plan)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.plan.has_glsl:
            return self.plan.notes
        label = TARGETS[self.engine].label
        why_no_code = _EMULATED if self.engine in EMULATED_ENGINES else _FORECAST
        notes = (*self.plan.notes, why_no_code.format(label))
        return notes if self.partition == self.planned else (*notes, _OTHER_SPLIT.format(label))

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Without a run, what would show on any inputs."""
        return self.report.findings if self.report else self._predicted(certain=True)

    @cached_property
    def warnings(self) -> tuple[Finding, ...]:
        return self.report.warnings if self.report else self._predicted(certain=False)

    def _predicted(self, certain: bool) -> tuple[Finding, ...]:
        hazards = (hazard for hazard in self.plan.trace.hazards if hazard.is_certain == certain)
        return tuple(replace(finding_of(hazard), predicted=True) for hazard in hazards)


@dataclass(frozen=True)
class Subject:
    name: str
    shown: Variant
    others: Sequence[Variant] = ()  # to compare it with
    checked: Checked | None = None  # of the shown one; it may also cover other engines
    fixed_name: str = ""  # of the repaired model's file
    checked_fixed: Checked | None = None
    chosen: Sequence[str] = ()  # the engines that the verdict covers; by default the shown one
    optional: Sequence[str] = ()  # those of them whose blockers are only warnings

    def judged(self, is_fixed: bool) -> list[Variant]:
        """The variant of one of the two files on each of the chosen engines."""
        variants = [v for v in (self.shown, *self.others) if v.is_fixed == is_fixed]
        devices = self.shown.options.device, PlanOptions.device
        variants.sort(key=lambda variant: variant.options.device != devices[0])
        found = {v.engine: v for v in reversed(variants) if v.options.device in devices}
        return [found[name] for name in self.chosen or [self.shown.engine] if name in found]


def planned_variant(
    engine: str, model: AnyModel, options: PlanOptions, gl: GLChoice = ANY_GL
) -> Variant:
    if engine in SHADER_ENGINES and engine != CL_ENGINE:
        return Variant(engine, model, options, plan_for_this_host(model, options, gl))
    if engine in TARGETS and isinstance(model, Model):
        return Variant(engine, model, options, TARGETS[engine].plan(model, options))
    unfused = PlanOptions("none", precision=options.precision)
    plan = replace(make_plan(model, unfused), notes=(_STAND_IN,))
    return Variant(engine, model, unfused, plan, is_stand_in=True)


def checked_variant(checked: Checked) -> Variant:
    """The variant of the engine whose numbers the check kept, if it covered several."""
    kept = next((part for part in checked.parts if part.outcome is checked.outcome), checked)
    return variant_of_part(kept, checked)


def variant_of_part(part: Checked, whole: Checked) -> Variant:
    report = within_file(part.report, [other.report for other in whole.parts])
    if part.plan and report.engine != CL_ENGINE:  # there, a kernel is run as several shaders
        return Variant(report.engine, part.model, part.options, part.plan, report)
    planned = planned_variant(report.engine, part.model, part.options)
    if report.why_not_run:
        return replace(planned, unchecked=report.why_not_run)
    return replace(planned, report=report)
