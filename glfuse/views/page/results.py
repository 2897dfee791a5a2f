"""The numbers of a check, placed on the cards of a diagram."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glfuse.checking.check import Checked
from glfuse.checking.report import OutputErrors, TensorErrors
from glfuse.ir.tensor import Tensor
from glfuse.runtime.edges import resized
from glfuse.views.graph.diagram import Diagram
from glfuse.views.page.names import readable
from glfuse.views.page.pictures import is_picture, pictures_of
from glfuse.views.page.tensors import Tensors
from glfuse.views.report_text import details
from glfuse.views.verdict import coverage
from glfuse.views.words import one_line, without_folders

_PICTURE_BYTES = 1_600_000
_LARGE_SIDE, _SMALL_SIDE = 256, 64


class _Figures(NamedTuple):
    """Of one run."""

    precision: str
    sample: str
    results: Sequence[OutputErrors]  # the outputs, then what is handed to the CPU
    tensors: Sequence[TensorErrors]


def check_data(
    diagram: Diagram, checked: Checked, tensors: Tensors, faulty: Sequence[int | None]
) -> dict[str, Any]:
    """`faulty` are the cards with findings."""
    report, runs = checked.report, _runs(checked)
    drawn = runs[0]
    errors, tolerance = _errors_by_card(diagram, drawn), min(r.tolerance for r in drawn.results)
    first = next((card for card, found in errors.items() if found["error"] > tolerance), None)
    output_cards = [n for n, card in enumerate(diagram.cards) if card.kind == "output"]
    featured = [card for card in (*faulty, first, *output_cards) if card is not None]
    by_error = sorted(errors, key=lambda card: -errors[card]["ownError"])
    has_values = drawn.precision == report.precision  # those of a second run are not kept
    pictures = _pictures(diagram, checked, featured, by_error) if has_values else {}
    shader = None if first is None else diagram.cards[first].shader
    return {
        "renderer": without_folders(report.renderer),
        "inputs": _samples_of(runs),
        "coverage": without_folders(coverage(report)),
        "details": list(map(readable, details(report))),
        "precision": drawn.precision,
        "tolerance": tolerance,
        "firstDivergence": shader and {"card": first, "operator": shader.last_origin.position},
        "outputs": [
            {
                "card": card,
                "precision": run.precision,
                "error": _number(output.fused),
                "unfused": _number(output.unfused),
                "tolerance": output.tolerance,
                "fails": output.fails,
                "status": output.status,
                "reason": output.reason,
            }
            for run in runs
            for card, output in zip(output_cards, run.results, strict=False)
        ],
        "errors": {
            card: {name: _number(value) for name, value in found.items()}
            | {"isOfFirstItem": _is_of_first_item(diagram, card, drawn)}
            for card, found in errors.items()
        },
        "pictures": {tensors.number_of(tensor): picture for tensor, picture in pictures.items()},
    }


def _runs(checked: Checked) -> list[_Figures]:
    """The one to draw is first: that in fp16, if it alone is wrong."""
    report = checked.report
    results = report.outputs + report.handed_to_cpu
    runs = [_Figures(report.precision, checked.sample.description, results, report.tensors)]
    if report.fp16_outputs and (fp16 := checked.fp16):
        runs.append(_Figures("fp16", fp16.sample, report.fp16_outputs, fp16.tensors))
    return sorted(runs, key=lambda run: not any(row.fails for row in run.results))


def _samples_of(runs: Sequence[_Figures]) -> str:
    """The first sample that fails in fp16 need not be the worst in fp32."""
    names = [one_line(Path(run.sample).name) for run in runs]
    if len({run.sample for run in runs}) == 1:
        return names[0]
    return ", ".join(f"{name} in {run.precision}" for name, run in zip(names, runs, strict=True))


def _number(value: float | None) -> float | str | None:
    """JSON has no infinity; and what was not run has no figure."""
    if value is None or math.isnan(value):
        return None
    return float(f"{value:.4g}") if math.isfinite(value) else "Infinity"


def _errors_by_card(diagram: Diagram, run: _Figures) -> dict[int, dict[str, float]]:
    """By tensor, not by dispatch: a check undoes fatal decisions, which renumbers dispatches."""
    rows = {(row.name, row.operator): row for row in run.tensors}
    stored = {tensor.name for card in diagram.cards for tensor in card.writes}
    within: dict[int, float] = defaultdict(float)  # where one kernel is run as several shaders
    for row in run.tensors:
        if row.name not in stored:
            within[row.operator] = max(within[row.operator], row.own_error)
    found = {}
    for number, card in enumerate(diagram.cards):
        if card.shader is None or card.dispatch is None:
            continue
        positions = [origin.position for origin in card.shader.origins]
        keys = ((tensor.name, position) for tensor in card.writes for position in positions)
        if not (written := [rows[key] for key in keys if key in rows]):
            continue
        error = max(row.error for row in written)
        own_error = max(*(row.own_error for row in written), *(within[p] for p in positions))
        # A result is also wrong where nothing wrote it, which no stored tensor shows.
        for result in _results_of(diagram, number, run):
            if result.fails and result.fused > max(error, result.tolerance):
                own_error = result.fused if error <= result.tolerance else own_error
                error = result.fused
        found[number] = {"error": error, "ownError": own_error}
    return found


def _results_of(diagram: Diagram, number: int, run: _Figures) -> list[OutputErrors]:
    """Those that a dispatch writes, and those that it should have written."""
    lost = (link.tensor for link in diagram.lost_links if link.source == number)
    names = {diagram.in_model(tensor).name for tensor in (*diagram.cards[number].writes, *lost)}
    return [result for result in run.results if result.name in names]


def _is_of_first_item(diagram: Diagram, number: int, run: _Figures) -> bool:
    """Whether the figure leaves out the other items of a batch, which nothing computed."""
    is_partial = any(t.size < diagram.in_model(t).size for t in diagram.cards[number].writes)
    return is_partial and not any(result.fails for result in _results_of(diagram, number, run))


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
