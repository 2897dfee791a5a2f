"""A second layout of the graph: one of each repeated block, and a card for the others."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from glfuse.views.graph.diagram import Diagram
from glfuse.views.graph.drawing import Drawing, arrowhead, badge_place
from glfuse.views.graph.layout import lay_out
from glfuse.views.graph.repeats import repeats_in
from glfuse.views.words import one_line

_FOLD = (290, 62)
_TITLE_LETTERS = 36


class _Fold(NamedTuple):
    title: str
    like: str  # the block that is drawn
    blocks: int
    cards: list[int]


def folding_data(
    diagram: Diagram, drawing: Drawing, faulty: Sequence[int | None]
) -> dict[str, Any] | None:
    """`faulty` are the cards with findings; the block of the first is the one that is drawn."""
    folds = list(_folds(diagram, faulty))
    if not folds:
        return None
    hidden = {card: number for number, fold in enumerate(folds) for card in fold.cards}
    drawn = [card for card in range(len(diagram.cards)) if card not in hidden]
    boxes = {card: box for box, card in enumerate(drawn)}
    boxes |= {card: len(drawn) + number for card, number in hidden.items()}
    arrows: dict[object, tuple[int, tuple[int, int]]] = {}
    for number, link in enumerate(diagram.links):
        ends = boxes[link.source], boxes[link.target]
        if ends[0] != ends[1]:  # one arrow stands for all between a fold and a neighbour
            arrows.setdefault(ends if max(ends) >= len(drawn) else number, (number, ends))
    sizes = [*(drawing.sizes[card] for card in drawn), *[_FOLD] * len(folds)]
    layout = lay_out(sizes, [ends for _, ends in arrows.values()])
    places = [[*map(round, at), *size] for at, size in zip(layout.corners, sizes, strict=True)]
    return {
        "size": [layout.width, layout.height],
        "boxes": dict(zip(drawn, places, strict=False)),
        "routes": {
            number: [route.path, arrowhead(route), list(map(round, badge_place(route)))]
            for (number, _), route in zip(arrows.values(), layout.routes, strict=True)
        },
        "folds": [
            fold._asdict() | {"box": box}
            for fold, box in zip(folds, places[len(drawn) :], strict=True)
        ],
    }


def _folds(diagram: Diagram, faulty: Sequence[int | None]) -> Iterator[_Fold]:
    layers = {n: diagram.layer_of_card(card) for n, card in enumerate(diagram.cards)}
    for parent, blocks in repeats_in({n: layer for n, layer in layers.items() if layer}):
        block_of = {card: name for name, cards in blocks.items() for card in cards}
        drawn = next((block_of[card] for card in faulty if card in block_of), next(iter(blocks)))
        for is_drawn, row in groupby(blocks, drawn.__eq__):
            if not is_drawn:
                names = list(row)
                span = f"{names[0]} to {names[-1]}" if names[1:] else names[0]
                yield _Fold(
                    title=one_line(f"{parent}.{span}".lstrip("."), _TITLE_LETTERS),
                    like=one_line(f"{parent}.{drawn}".lstrip("."), _TITLE_LETTERS),
                    blocks=len(names),
                    cards=[card for name in names for card in blocks[name]],
                )
