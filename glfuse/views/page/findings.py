"""Findings and blockers, each with its card and its decision; and where each operator runs."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from glfuse.checking.blockers import blockers_of
from glfuse.checking.report import Finding
from glfuse.repair.attempt import without_offer
from glfuse.views.blocker_text import why
from glfuse.views.finding_text import is_plain_blocker
from glfuse.views.graph.diagram import Diagram
from glfuse.views.page.fates import Fates
from glfuse.views.page.names import readable
from glfuse.views.page.overview import Overview
from glfuse.views.page.subject import Subject, Variant
from glfuse.views.words import one_line


def findings_data(
    subject: Subject, diagram: Diagram, overview: Overview, repaired: Overview | None
) -> dict[str, Any]:
    shown = subject.shown.engine
    signature = subject.checked.report.signature if subject.checked else None

    def urgency(finding: Finding) -> tuple[bool, ...]:
        """The drawn engine is first, and what stops it, since nothing else matters until then."""
        return finding.engine not in (None, shown), finding.blocks != "stops", bool(finding.blocks)

    def is_tolerated(finding: Finding) -> bool:
        return bool(finding.blocks) and (finding.engine or shown) in optional

    optional = subject.checked.report.optional if subject.checked else subject.optional
    fates = repaired and Fates(overview, repaired)
    seen = {
        found: _seen_from(signature, found) for found in (*overview.findings, *overview.warnings)
    }
    sequels = {
        as_seen: {"fate": fates.of(found), "remedy": without_offer(found).remedy}
        for found, as_seen in seen.items()
        if fates
    }
    findings, warnings = (
        [seen[finding] for finding in sorted(listed, key=urgency)]
        for listed in (overview.findings, overview.warnings)
    )
    tolerated = list(filter(is_tolerated, warnings))
    # The table of blockers has these, and as signs they would cover another engine's graph.
    warnings = [w for w in warnings if not (is_tolerated(w) and is_plain_blocker(w))]
    kinds = {"finding": findings, "warning" if subject.checked else "hazard": warnings}
    locator = _Locator(diagram, shown)
    return {
        "findings": [
            _finding_data(finding, kind) | locator.place_of(finding) | sequels.get(finding, {})
            for kind, listed in kinds.items()
            for finding in listed
        ],
        "blockers": [
            {
                "engine": blocker.engine or shown,
                "blocks": blocker.blocks,
                "name": one_line(blocker.name),
                "why": readable(why(replace(blocker, engine=None))),
                "operators": blocker.operators,
            }
            for blocker in blockers_of((*findings, *tolerated))
        ],
        "places": _places(subject.shown, diagram),
    }


def _seen_from(signature: str | None, finding: Finding) -> Finding:
    """The page draws one signature, and another's operators are not among its own."""
    if finding.signature in (None, signature):
        return finding
    message = f"in the signature {finding.signature!r}, {finding.message}"
    return replace(finding, operator=None, decision=None, blocks=None, message=message)


def _finding_data(finding: Finding, kind: str) -> dict[str, Any]:
    return {
        "kind": kind,
        "code": finding.code,
        "operator": finding.operator,
        "engine": finding.engine,
        "message": readable(finding.message),
        "remedy": finding.remedy,
        "predicted": finding.predicted,
        "isInTable": kind == "finding" and is_plain_blocker(finding),
        "lines": [one_line(line) for line in finding.lines],
    }


class _Locator:
    def __init__(self, diagram: Diagram, engine: str) -> None:
        self._diagram, self._engine = diagram, engine
        self._origins = {origin.position: origin for origin in diagram.operators}
        # By a switch, or by a code and an operator.
        self._steps: dict[object, list[int]] = defaultdict(list)
        for number, decision in enumerate(diagram.plan.trace.decisions):
            if decision.applied:
                keys = [(hazard.code, hazard.origin.position) for hazard in decision.hazards]
                for key in (decision.switch, *keys):
                    self._steps[key].append(number)
        for hazard in diagram.plan.trace.hazards:  # a real engine's finding names no decision
            self._steps[hazard.code, hazard.origin.position] += self._steps.get(hazard.switch, [])

    def place_of(self, finding: Finding) -> dict[str, int | None]:
        steps = self._steps.get(finding.decision or (finding.code, finding.operator))
        # Another engine made other decisions, and runs other operators.
        is_shown_engine = finding.engine in (None, self._engine)
        return {
            "card": self._card_of(finding) if is_shown_engine or not finding.blocks else None,
            "step": steps[0] if steps and is_shown_engine else None,
        }

    def _card_of(self, finding: Finding) -> int | None:
        origin = None if finding.operator is None else self._origins.get(finding.operator)
        holders = self._diagram.cards_of_operator(origin) if origin else []
        for number in holders:
            card = self._diagram.cards[number]
            if any(tensor.name == finding.tensor for tensor in (*card.writes, *card.fused_away)):
                return number
        return holders[0] if holders else None


def _places(variant: Variant, diagram: Diagram) -> dict[int, str] | None:
    """What a run found overrules what the plan says."""
    if variant.is_stand_in:
        return None
    places: dict[int, str] = {
        row.origin.position: "on_cpu" if card.kind == "cpu" else "on_gpu"
        for card in diagram.cards
        for row in card.rows
    }
    for blocker in reversed(blockers_of(variant.findings)):
        places |= dict.fromkeys(blocker.operators, blocker.blocks)
    return places
