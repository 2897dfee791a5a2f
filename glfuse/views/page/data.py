"""Everything that the page's script knows, as JSON. Records refer to each other by position."""

from typing import Any

from glfuse.views.graph.diagram import Card, Diagram
from glfuse.views.graph.drawing import TINTS, Drawing, reason_letters
from glfuse.views.page.comparison import variant_data
from glfuse.views.page.findings import findings_data
from glfuse.views.page.folding import folding_data
from glfuse.views.page.listings import Listings
from glfuse.views.page.names import readable
from glfuse.views.page.overview import engines_data, overview_of
from glfuse.views.page.repair import repair_data
from glfuse.views.page.results import check_data
from glfuse.views.page.steps import Steps
from glfuse.views.page.subject import Subject
from glfuse.views.page.tensors import Tensors
from glfuse.views.words import one_line, reason_rule, reason_title, without_folders


def page_data(subject: Subject, diagram: Diagram, drawing: Drawing) -> dict[str, Any]:
    listings, tensors = Listings(), Tensors(diagram.plan)
    places = zip(drawing.layout.corners, drawing.sizes, strict=True)
    cards = [
        {"box": [round(x), round(y), *size], **_card_data(diagram, card, tensors)}
        for card, ((x, y), size) in zip(diagram.cards, places, strict=True)
    ]
    links = [
        {
            "source": link.source,
            "target": link.target,
            "ends": [origin and origin.position for origin in diagram.operators_at(link)],
            "tensor": tensors.number_of(link.tensor),
            "reason": link.why.reason if link.why and not link.is_lost else None,
            "isLost": link.is_lost,
            "message": link.why and readable(link.why.message),
            "steps": link.decisions,
        }
        for link in diagram.links
    ]
    operators = {
        origin.position: {
            "name": one_line(origin.name),
            "layer": one_line(diagram.layer_of_operator(origin) or ""),
            "inputs": list(map(tensors.number_of, entry.inputs)),
            "outputs": list(map(tensors.number_of, entry.outputs)),
            "cards": (holders := diagram.cards_of_operator(origin)),
            "absence": "" if holders else readable(diagram.absence_of(origin)),
        }
        for origin, entry in diagram.operators.items()
    }
    steps, letters = Steps(diagram, listings), reason_letters(diagram)
    variants, overview = (subject.shown, *subject.others), overview_of(subject)
    repaired = overview_of(subject, is_fixed=True) if subject.fixed_name else None
    found = findings_data(subject, diagram, overview, repaired)
    faulty = [finding["card"] for finding in found["findings"]]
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
            for reason, count in diagram.refusal_reasons()
        ],
        "steps": steps.steps,
        "shapes": steps.shapes,
        "lines": listings.lines,
        "listings": listings.listings,
        "variants": [
            variant_data(variant, listings, variant is subject.shown) for variant in variants
        ],
        "engines": engines_data(overview),
        "fixed": repaired and repair_data(subject, overview, repaired),
        "folding": folding_data(diagram, drawing, faulty),
        "notes": list(dict.fromkeys(note for variant in variants for note in variant.notes)),
        "unchecked": without_folders(subject.shown.unchecked),
        "check": subject.checked and check_data(diagram, subject.checked, tensors, faulty),
        **found,
    }


def _card_data(diagram: Diagram, card: Card, tensors: Tensors) -> dict[str, Any]:
    data: dict[str, Any] = {
        "kind": card.kind,
        "title": one_line(card.title),
        "note": readable(card.note),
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
    }
