"""The numbers of a check, placed on the cards of a diagram."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glfuse.checking.check import Checked
from glfuse.checking.report import TensorErrors
from glfuse.ir.tensor import Tensor
from glfuse.runtime.edges import resized
from glfuse.views.graph.diagram import Diagram
from glfuse.views.page.pictures import is_picture, pictures_of
from glfuse.views.page.tensors import Tensors
from glfuse.views.report_text import details
from glfuse.views.verdict import coverage
from glfuse.views.words import one_line, without_folders

_PICTURE_BYTES = 1_600_000
_LARGE_SIDE, _SMALL_SIDE = 256, 64


def check_data(
    diagram: Diagram, checked: Checked, tensors: Tensors, faulty: Sequence[int | None]
) -> dict[str, Any]:
    """`faulty` are the cards with findings."""
    report, errors = checked.report, _errors_by_card(diagram, checked)
    first = report.first_divergence
    first_card = next((card for card, rows in errors.items() if first in rows), None)
    output_cards = [n for n, card in enumerate(diagram.cards) if card.kind == "output"]
    featured = [card for card in (*faulty, first_card, *output_cards) if card is not None]
    by_error = sorted(errors, key=lambda card: -max(row.own_error for row in errors[card]))
    pictures = _pictures(diagram, checked, featured, by_error)
    return {
        "renderer": without_folders(report.renderer),
        "inputs": one_line(Path(checked.sample.description).name),
        "coverage": without_folders(coverage(report)),
        "details": list(map(without_folders, details(report))),
        "tolerance": min(output.tolerance for output in report.outputs),
        "firstDivergence": (
            None
            if not first or first_card is None
            else {"card": first_card, "operator": first.operator}
        ),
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
                "ownError": _number(max(row.own_error for row in rows)),
                "largest": _number(max(row.largest for row in rows)),
            }
            for card, rows in errors.items()
        },
        "pictures": {tensors.number_of(tensor): picture for tensor, picture in pictures.items()},
    }


def _number(value: float | None) -> float | str | None:
    """JSON has no infinity; and what was not run has no figure."""
    if value is None or math.isnan(value):
        return None
    return float(f"{value:.4g}") if math.isfinite(value) else "Infinity"


def _errors_by_card(diagram: Diagram, checked: Checked) -> dict[int, list[TensorErrors]]:
    """By tensor, not by dispatch: a check undoes fatal decisions, which renumbers dispatches."""
    rows = {(row.name, row.operator): row for row in checked.report.tensors}
    found = {}
    for number, card in enumerate(diagram.cards):
        if card.shader and card.dispatch is not None:
            keys = ((tensor.name, card.shader.last_origin.position) for tensor in card.writes)
            if written := [rows[key] for key in keys if key in rows]:
                found[number] = written
    return found


def _pictures(
    diagram: Diagram, checked: Checked, featured: list[int], others: list[int]
) -> dict[Tensor, dict[str, Any] | None]:
    """The most telling ones first, while there is room; None for those that are left out."""
    expected, actual = checked.outcome.expected, checked.outcome.actual

    def is_shown(tensor: Tensor) -> bool:
        return is_picture(tensor.shape) and tensor in expected and tensor in actual

    pictures: dict[Tensor, dict[str, Any] | None] = {}
    room = _PICTURE_BYTES
    for side, numbers in ((_LARGE_SIDE, featured), (_SMALL_SIDE, others)):
        for card in (diagram.cards[number] for number in numbers):
            for tensor in filter(is_shown, map(diagram.in_model, card.writes or card.reads)):
                if card.kind not in ("dispatch", "output") or tensor in pictures:
                    continue
                pictures[tensor] = None
                if room > 0:
                    values = expected[tensor].reshape(tensor.shape), resized(actual[tensor], tensor)
                    pictures[tensor] = pictures_of(*values, side)
                    room -= len(str(pictures[tensor]))
    return pictures
