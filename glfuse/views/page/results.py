"""What a check found, placed on the cards of a diagram. Without a check, what planning predicts."""

import math
from collections.abc import Iterator
from typing import Any

from glfuse.checking.check import Checked
from glfuse.checking.findings import finding_of
from glfuse.checking.report import Finding, TensorErrors
from glfuse.ir.tensor import Tensor
from glfuse.runtime.edges import resized
from glfuse.views.graph.diagram import Diagram
from glfuse.views.page.pictures import is_picture, pictures_of
from glfuse.views.report_text import details
from glfuse.views.verdict import coverage
from glfuse.views.words import one_line

_PICTURE_BYTES = 1_600_000
_LARGE_SIDE, _SMALL_SIDE = 256, 64


def results_data(diagram: Diagram, checked: Checked | None) -> dict[str, Any]:
    findings = list(_findings(diagram, checked))
    if checked is None:
        return {"findings": findings, "check": None}
    report, errors = checked.report, _errors_by_card(diagram, checked)
    first = report.first_divergence
    first_card = next((card for card, rows in errors.items() if first in rows), None)
    output_cards = [n for n, card in enumerate(diagram.cards) if card.kind == "output"]
    featured = [*(f["card"] for f in findings), first_card, *output_cards]
    by_error = sorted(errors, key=lambda card: -max(row.own_error for row in errors[card]))
    return {
        "findings": findings,
        "check": {
            "renderer": one_line(report.renderer),
            "inputs": one_line(checked.sample.description),
            "coverage": coverage(report),
            "details": [one_line(line) for line in details(report)],
            "tolerance": min(output.tolerance for output in report.outputs),
            "firstDivergence": first_card,
            "outputs": [
                {
                    "card": card,
                    "error": _number(output.fused),
                    "unfused": _number(output.unfused),
                    "tolerance": output.tolerance,
                    "fails": output.fails,
                    "status": output.status,
                    "reason": output.reason,
                }
                for card, output in zip(output_cards, report.outputs, strict=True)
            ],
            "errors": {
                card: {
                    "error": _number(max(row.error for row in rows)),
                    "own": _number(max(row.own_error for row in rows)),
                    "largest": _number(max(row.largest for row in rows)),
                }
                for card, rows in errors.items()
            },
            "pictures": _pictures(diagram, checked, featured, by_error),
        },
    }


def _number(value: float | None) -> float | str | None:
    """JSON has no infinity; and what was not run has no figure."""
    if value is None or math.isnan(value):
        return None
    return float(f"{value:.4g}") if math.isfinite(value) else "Infinity"


def _findings(diagram: Diagram, checked: Checked | None) -> Iterator[dict[str, Any]]:
    if checked:
        report = checked.report
        kinds = {"finding": report.findings, "warning": report.warnings}
    else:
        hazards = diagram.plan.trace.hazards
        kinds = {
            "finding": tuple(finding_of(hazard) for hazard in hazards if hazard.is_certain),
            "hazard": tuple(finding_of(hazard) for hazard in hazards if not hazard.is_certain),
        }
    origins = {origin.position: origin for origin in diagram.operators}
    for kind, findings in kinds.items():
        for finding in findings:
            origin = origins.get(finding.operator)
            holders = diagram.cards_of_operator(origin) if origin else []
            yield {
                "kind": kind,
                "code": finding.code,
                "operator": one_line(origin or f"operator {finding.operator}"),
                "message": one_line(
                    f"on {finding.engine}, " * bool(finding.engine) + finding.message
                ),
                "remedy": finding.remedy,
                "predicted": finding.predicted,
                "switch": finding.decision,
                "lines": [one_line(line) for line in finding.lines],
                "card": _card_of(finding, diagram, holders),
            }


def _card_of(finding: Finding, diagram: Diagram, holders: list[int]) -> int | None:
    for number in holders:
        card = diagram.cards[number]
        if any(tensor.name == finding.tensor for tensor in (*card.writes, *card.fused_away)):
            return number
    return holders[0] if holders else None


def _errors_by_card(diagram: Diagram, checked: Checked) -> dict[int, list[TensorErrors]]:
    """By tensor, not by dispatch: a check undoes fatal decisions, which renumbers dispatches."""
    rows = {(row.name, row.operator): row for row in checked.report.tensors}
    found = {}
    for number, card in enumerate(diagram.cards):
        if card.shader and card.dispatch is not None:
            keys = ((tensor.name, card.shader.last_origin.position) for tensor in card.writes)
            if own := [rows[key] for key in keys if key in rows]:
                found[number] = own
    return found


def _pictures(
    diagram: Diagram, checked: Checked, featured: list[int | None], others: list[int]
) -> dict[int, dict[str, Any] | None]:
    """The most telling ones first, while there is room; None for those that are left out."""
    expected, actual = checked.outcome.expected, checked.outcome.actual

    def is_shown(tensor: Tensor) -> bool:
        return is_picture(tensor.shape) and tensor in expected and tensor in actual

    pictures: dict[int, dict[str, Any] | None] = {}
    room = _PICTURE_BYTES
    for side, numbers in ((_LARGE_SIDE, featured), (_SMALL_SIDE, others)):
        for number in numbers:
            if number is None or number in pictures:
                continue
            card = diagram.cards[number]
            tensors = map(diagram.in_model, card.writes or card.reads)
            if card.kind in ("dispatch", "output") and (
                tensor := next(filter(is_shown, tensors), None)
            ):
                pictures[number] = None
                if room > 0:
                    values = expected[tensor].reshape(tensor.shape), resized(actual[tensor], tensor)
                    pictures[number] = pictures_of(*values, side)
                    room -= len(str(pictures[number]))
    return pictures
