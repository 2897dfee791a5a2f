"""One way to a repaired model: from the original, or from its lowering."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glfuse.checking.findings import finding_of, hazard_at
from glfuse.checking.hybrid import hybrid_layers
from glfuse.checking.report import Finding, Report
from glfuse.checking.several import summed_up
from glfuse.faults import FAULTS
from glfuse.faults.precision import OF_HALVES, UNDEFINED_NAN
from glfuse.module.edges import with_own_outputs
from glfuse.repair.draft import Draft
from glfuse.repair.result import Change, Unrepaired
from glfuse.repair.rounds import Repairer
from glfuse.rewriting.rules import has_repair
from glfuse.targets import TARGETS


@dataclass(frozen=True, eq=False)
class Attempt:
    draft: Draft
    changes: tuple[Change, ...] = ()
    is_lowered: bool = False
    notes: tuple[str, ...] = ()
    # Why a problem is left: for a fault, by `Draft.key`; for a blocker, by the user's number.
    reasons: Mapping[tuple[str, int], str] = field(default_factory=dict)
    left: Mapping[int, str] = field(default_factory=dict)
    why_not_lowered: str | None = None  # for any other blocker

    @cached_property
    def report(self) -> Report:
        job = self.draft.job
        parts = list(map(self.draft.checked, job.engines))
        return summed_up(parts, job.tries_fp16, job.optional).report

    @property
    def faults(self) -> int:
        """The findings that are worse than an operator on the CPU."""
        return sum(finding.blocks in (None, "stops") for finding in self.report.findings)

    @property
    def may_round_otherwise(self) -> bool:
        """A layer that quantizes its input on the fly can make a whole step of a last bit."""
        return self.is_lowered or any(map(hybrid_layers, self.draft.model.file_operators))

    @property
    def has_changes_for_fp16(self) -> bool:
        return any(FAULTS.get(change.code) in OF_HALVES for change in self.changes)

    @property
    def faults_in_fp16(self) -> int:
        return sum(FAULTS[finding.code] in OF_HALVES for finding in self.report.findings)

    @property
    def fails_in_fp16(self) -> bool:
        return self.faults_in_fp16 > 0

    @property
    def unrepaired(self) -> tuple[Unrepaired, ...]:
        unrepaired: dict[tuple[object, ...], Unrepaired] = {}
        for finding in self.report.findings:
            shown = without_offer(self.draft.in_users_file(finding))
            entry = Unrepaired(**vars(shown), why_left=self._reason(finding, shown.operator))
            unrepaired.setdefault((shown.code, shown.operator, shown.engine), entry)
        return *unrepaired.values(), *self._not_finite()

    def _reason(self, finding: Finding, number: int | None) -> str:
        fault, name = FAULTS[finding.code], finding.operator_name
        if fault.is_blocker:
            reason = (number is not None and self.left.get(number)) or self.why_not_lowered
            return reason or f"no rule gives this {name} a form that the engine takes"
        if fault in OF_HALVES:
            target = TARGETS[finding.engine or self.report.engine]
            no_form = "no equal form that glfuse knows makes it right in half floats"
            return f"{no_form}, so only fp32 will do: {target.asks_for_fp32}"
        stem = None if finding.operator is None or not name else self.draft.stems[finding.operator]
        if stem is not None and (reason := self.reasons.get((finding.code, stem))):
            return reason
        if not has_repair(fault):
            return f"{finding.code} has no repair"
        return f"the repair of {finding.code} does not apply to this {name}"

    def _not_finite(self) -> Iterator[Unrepaired]:
        """An infinity is meant where the model has one among its constants, as a mask does."""
        graph = self.draft.model.graph
        for tensor, values in zip(graph.outputs, self.draft.outputs, strict=True):
            if np.isfinite(values).all():
                continue
            constants = (x.data for node in graph for x in node.inputs if x.data is not None)
            if np.isnan(values).any() or not any(np.isinf(data).any() for data in constants):
                message = f"on these inputs {tensor.name!r} is not finite, on the CPU too"
                finding = finding_of(hazard_at(graph, tensor, UNDEFINED_NAN, message))
                finding = replace(finding, signature=self.draft.file.signature_name)
                why = "no equal model can be finite there"
                yield Unrepaired(**vars(self.draft.in_users_file(finding)), why_left=why)


def without_offer(finding: Finding) -> Finding:
    """`check` offers `fix` as a remedy, which `fix` itself must not."""
    return replace(finding, remedy=f"{FAULTS[finding.code].remedy}.")


def repaired(start: Attempt) -> Attempt:
    repairer = Repairer(start.draft)
    repairer.repair_all(start.has_changes_for_fp16)
    changes = *start.changes, *repairer.changes
    return replace(start, draft=repairer.draft, changes=changes, reasons=repairer.reasons)


def with_stable_forms(start: Attempt) -> Attempt:
    """Before lowering and other repairs, which would hide the patterns."""
    repairer = Repairer(start.draft)
    repairer.stabilize()
    draft = replace(repairer.draft, stems=range(len(repairer.draft.stems)))
    changes = *start.changes, *repairer.changes
    return replace(start, draft=draft, changes=changes) if repairer.changes else start


def with_outputs_repaired(original: Draft) -> Attempt:
    """These repairs touch no operator, so they come before all others."""
    hazards = [hazard for hazard in original.predicted if hazard.fault.is_at_edge]
    if not hazards:
        return Attempt(original)
    edited = with_own_outputs(original.file.module, original.model)
    draft = original.followed_by(edited.module, edited.positions)
    changes = (Change(hazard.code, None, hazard.tensor.name, edited.note, 1) for hazard in hazards)
    return Attempt(replace(draft, stems=range(len(edited.positions))), tuple(changes))
