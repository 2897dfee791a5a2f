"""Everything that the page's script knows, as JSON. Records refer to each other by position."""

from typing import Any

from glfuse.glsl.codegen.dispatch import generate
from glfuse.ir.tensor import Tensor
from glfuse.views.graph.diagram import Card, Diagram
from glfuse.views.graph.drawing import TINTS, Drawing, reason_letters
from glfuse.views.page.comparison import variant_data
from glfuse.views.page.listings import Listings
from glfuse.views.page.results import results_data
from glfuse.views.page.steps import Steps
from glfuse.views.page.subject import Subject
from glfuse.views.words import one_line, reason_rule, reason_title


def page_data(subject: Subject, diagram: Diagram, drawing: Drawing) -> dict[str, Any]:
    listings, tensors = Listings(), _Tensors(diagram)
    places = zip(drawing.layout.corners, drawing.sizes, strict=True)
    cards = [
        {"box": [round(x), round(y), *size], **_card_data(diagram, card, listings, tensors)}
        for card, ((x, y), size) in zip(diagram.cards, places, strict=True)
    ]
    links = [
        {
            "source": link.source,
            "target": link.target,
            "ends": [origin and origin.position for origin in diagram.operators_at(link)],
            "tensor": tensors.number_of(link.tensor),
            "reason": link.why and link.why.reason,
            "message": link.why and one_line(link.why.message),
            "steps": link.refusals,
        }
        for link in diagram.links
    ]
    operators = {
        origin.position: {
            "name": one_line(origin.name),
            "outputs": list(map(tensors.number_of, entry.outputs)),
            "cards": (holders := diagram.cards_of_operator(origin)),
            "absence": "" if holders else one_line(diagram.absence_of(origin)),
        }
        for origin, entry in diagram.operators.items()
    }
    steps, letters = Steps(diagram, listings), reason_letters(diagram)
    return {
        "size": [drawing.layout.width, drawing.layout.height],
        "tints": TINTS,
        "cards": cards,
        "links": links,
        "operators": operators,
        "tensors": tensors.records,
        "reasons": [
            {
                "code": reason,
                "count": count,
                "letter": letters[reason],
                "title": reason_title(reason),
                "rule": reason_rule(reason),
            }
            for reason, count in diagram.reasons()
        ],
        "steps": steps.steps,
        "shapes": steps.shapes,
        "lines": listings.lines,
        "listings": listings.listings,
        "variants": [variant_data(v, subject.shown) for v in (subject.shown, *subject.others)],
        "notes": [
            *dict.fromkeys(n for v in (subject.shown, *subject.others) for n in v.plan.notes)
        ],
        "unchecked": one_line(subject.unchecked),
        **results_data(diagram, subject.checked),
    }


class _Tensors:
    def __init__(self, diagram: Diagram) -> None:
        self._plan = diagram.plan
        self._numbers: dict[Tensor, int] = {}
        self.records: list[dict[str, Any]] = []

    def number_of(self, tensor: Tensor) -> int:
        if tensor not in self._numbers:
            self._numbers[tensor] = len(self.records)
            size = self._plan.stored_bytes(tensor)
            self.records.append(
                {"name": one_line(tensor.name), "type": tensor.describe(), "bytes": size}
            )
        return self._numbers[tensor]


def _card_data(
    diagram: Diagram, card: Card, listings: Listings, tensors: _Tensors
) -> dict[str, Any]:
    data: dict[str, Any] = {
        "kind": card.kind,
        "title": one_line(card.title),
        "note": one_line(card.note),
        "rows": [[row.origin.position, one_line(row.part, 60), row.folded] for row in card.rows],
        "tensors": list(map(tensors.number_of, card.writes or card.reads)),
        "fusedAway": list(map(tensors.number_of, card.fused_away)),
    }
    if card.dispatch is None:
        return data
    dispatch = diagram.plan.dispatches[card.dispatch]
    bindings = dispatch.shader.bindings.items()
    return data | {
        "dispatch": card.dispatch,
        "label": one_line(dispatch.shader.label, 200),
        "buffers": [[name, tensors.number_of(tensor)] for name, tensor in bindings],
        "listing": listings.add(generate(diagram.plan, dispatch).lines),
    }
