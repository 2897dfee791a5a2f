"""One way to a repaired model: from the original, or from its lowering."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from glfuse.base.errors import InputError, RepairError
from glfuse.base.progress import during
from glfuse.checking.report import Finding, Report
from glfuse.checking.several import summed_up
from glfuse.faults import FAULTS
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.ir.fault import Effect
from glfuse.lowering import Lowered
from glfuse.module.edges import with_own_outputs
from glfuse.repair.draft import Draft
from glfuse.repair.result import Change, Unrepaired, dispatches_added
from glfuse.repair.rounds import Repairer
from glfuse.repair.verification import verify_lowered


@dataclass(frozen=True, eq=False)
class Attempt:
    draft: Draft
    changes: tuple[Change, ...] = ()
    reasons: Mapping[tuple[str, int], str] = field(default_factory=dict)  # by `Draft.key`
    is_lowered: bool = False

    @cached_property
    def report(self) -> Report:
        job = self.draft.job
        parts = list(map(self.draft.checked, job.engines))
        return summed_up(parts, job.tries_fp16, job.optional).report

    @cached_property
    def faults(self) -> int:
        """The findings that are worse than an operator on the CPU."""
        count = 0
        for checked in map(self.draft.checked, self.draft.job.engines):
            declined = (h for h in checked.hazards if h.effect is Effect.LEFT_TO_CPU)
            harmless = {(hazard.code, hazard.origin.position) for hazard in declined}
            count += sum(
                (own.code, own.operator) not in harmless for own in checked.report.findings
            )
        return count

    @property
    def badness(self) -> tuple[int, int]:
        """How many engines fail, and how much of the user's model they leave to the CPU."""
        reports = [self.draft.checked(engine).report for engine in self.draft.job.engines]
        on_cpu = sum(report.partition.on_cpu or 0 for report in reports)
        return bool(self.faults), on_cpu + self.faults

    def unrepaired(self, left: Mapping[int | None, str]) -> tuple[Unrepaired, ...]:
        """`left` has the lowering's reasons, by the user's numbers."""
        unrepaired: dict[tuple[object, ...], Unrepaired] = {}
        for finding in self.report.findings:
            own = self.draft.in_users_file(finding)
            reason = left.get(own.operator) if own.code == UNSUPPORTED.code else None
            entry = Unrepaired(**vars(without_offer(own)), why_left=reason or self._reason(finding))
            unrepaired.setdefault((own.code, own.operator, own.engine), entry)
        return tuple(unrepaired.values())

    def _reason(self, finding: Finding) -> str:
        origins = (operator.origin for operator in self.draft.model.file_operators)
        name = next((own.name for own in origins if own.position == finding.operator), "")
        stem = None if finding.operator is None or not name else self.draft.stems[finding.operator]
        if stem is not None and (reason := self.reasons.get((finding.code, stem))):
            return reason
        if finding.code == UNSUPPORTED.code:
            return f"no rewrite gives this {name} a form that the engine takes"
        if FAULTS[finding.code].repair is None:
            return f"{finding.code} has no repair"
        return f"the repair of {finding.code} does not apply to this {name}"


def without_offer(finding: Finding) -> Finding:
    """`check` offers `fix` as a remedy, which `fix` itself must not."""
    return replace(finding, remedy=f"{FAULTS[finding.code].remedy}.")


def repaired(start: Attempt) -> Attempt:
    repairer = Repairer(start.draft)
    changes, is_lowered = start.changes, start.is_lowered
    del start  # its values are not needed once a repair has replaced it
    repairer.repair_all()
    return Attempt(repairer.draft, (*changes, *repairer.changes), repairer.reasons, is_lowered)


def with_outputs_repaired(original: Draft) -> Attempt:
    """These repairs touch no operator, so they come before all others."""
    hazards = [hazard for hazard in original.predicted if hazard.fault.is_at_edge]
    if not hazards:
        return Attempt(original)
    edited = with_own_outputs(original.file.module, original.model)
    draft = original.followed_by(edited.module, edited.positions)
    changes = (Change(hazard.code, None, hazard.tensor.name, edited.note, 1) for hazard in hazards)
    return Attempt(replace(draft, stems=range(len(edited.positions))), tuple(changes))


def after_lowering(start: Attempt, lowered: Lowered) -> Attempt:
    """A `RepairError` if it is not the same model."""
    original = start.draft
    try:
        with during(original.job.progress, "reading the lowered model"):
            draft = original.followed_by(lowered.module, lowered.positions)
    except InputError as error:
        raise RepairError(f"the new model cannot be read ({error})") from None
    draft = replace(draft, stems=range(len(lowered.positions)))
    verify_lowered(original, draft)
    after = [lowered.positions[position] for position in draft.dispatches]
    costs = dispatches_added(original.dispatches, after, [own.operator for own in lowered.rewrites])
    changes = (
        Change(UNSUPPORTED.code, original.numbers[own.operator], own.name, own.description, cost)
        for own, cost in zip(lowered.rewrites, costs, strict=True)
    )
    return Attempt(draft, (*start.changes, *changes), is_lowered=True)
