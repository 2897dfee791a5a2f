"""Draws a diagram as SVG: for the page, and as a file of its own."""

import math
import unicodedata
from itertools import pairwise
from string import ascii_uppercase
from typing import NamedTuple

from markupsafe import Markup

from glfuse.ir.trace import format_size
from glfuse.views.graph.diagram import Card, Diagram, Row
from glfuse.views.graph.layout import Point, Route, lay_out
from glfuse.views.templates import asset, fill
from glfuse.views.words import one_line, reason_title

TINTS = 8  # as many as theme.css defines
MOST_ROWS = 8

_HEADER, _ROW, _LAYER, _PILL = 22, 18, 15, 26
_LETTER = 7.25  # the width of one in the cards' monospaced font
_SMALL_LETTER = 6.1
_LAYER_LETTERS = 40
_LEAST_WIDTH = 176
_BADGE_DISTANCE = 20  # from the arrowhead


class Text(NamedTuple):
    name: str
    detail: str = ""
    folded: bool = False


def reason_letters(diagram: Diagram) -> dict[str, str]:
    return {reason: ascii_uppercase[n % 26] for n, (reason, _) in enumerate(diagram.reasons())}


def row_text(row: Row) -> Text:
    name = f"{row.origin.name} ({row.part})" if row.part else row.origin.name
    return Text(one_line(name, 34), f"#{row.origin.position}", row.folded)


def card_texts(card: Card) -> list[Text]:
    if not card.rows:
        return [Text(one_line(card.title, 30), (card.writes or card.reads)[0].describe())]
    if len(card.rows) <= MOST_ROWS:
        return [row_text(row) for row in card.rows]
    shown = card.rows[: MOST_ROWS - 1]
    return [*map(row_text, shown), Text("", f"and {len(card.rows) - len(shown)} more")]


class Drawing:
    def __init__(self, diagram: Diagram) -> None:
        self._diagram = diagram
        self._texts = [card_texts(card) for card in diagram.cards]
        self._layers = [_tail(diagram.layer_of_card(card) or "") for card in diagram.cards]
        self.sizes = list(map(_size, diagram.cards, self._texts, self._layers))
        self.layout = lay_out(self.sizes, [(link.source, link.target) for link in diagram.links])

    def svg(self, standalone: bool = False) -> Markup:
        """A standalone one has its own styles, a legend, and tooltips."""
        diagram, letters = self._diagram, reason_letters(self._diagram)
        legend = [(letters[why], reason_title(why), count) for why, count in diagram.reasons()]
        routes = self.layout.routes
        return fill(
            "graph/graph.svg.jinja",
            standalone=standalone,
            style=asset("graph/theme.css") + asset("graph/graph.css"),
            layout=self.layout,
            cards=zip(
                diagram.cards,
                self._texts,
                self._layers,
                self.layout.corners,
                self.sizes,
                strict=True,
            ),
            links=zip(
                diagram.links, routes, map(arrowhead, routes), map(badge_place, routes), strict=True
            ),
            letters=letters,
            legend=legend,
            header=_HEADER,
            row_height=_ROW,
            tints=TINTS,
            figure_of=self._figure_of,
        )

    def _figure_of(self, card: Card) -> str:
        """Its workload; or its result's shape, in a plan that knows no workloads."""
        assert card.shader
        has_workload = self._diagram.plan.has_glsl
        return format_size(card.shader.workload if has_workload else card.shader.output.shape)


def _tail(layer: str) -> str:
    """The end of a layer's name says the most."""
    return one_line(layer if len(layer) <= _LAYER_LETTERS else f"…{layer[1 - _LAYER_LETTERS :]}")


def _size(card: Card, texts: list[Text], layer: str) -> Point:
    columns = max(_columns(text.name) + len(text.detail) + 1 for text in texts)
    width = math.ceil(columns * _LETTER) + 28
    if not card.rows:
        return width, _PILL
    width = max(width, _LEAST_WIDTH, math.ceil(_columns(layer) * _SMALL_LETTER) + 18)
    return width, _HEADER + len(texts) * _ROW + _LAYER * bool(layer) + 6


def _columns(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def arrowhead(route: Route) -> str:
    (x, y), (tip_x, tip_y) = route.points[-1], route.tip
    across, down = (tip_y - y) / 2, (x - tip_x) / 2
    corners = (tip_x, tip_y), (x + across, y + down), (x - across, y - down)
    return "M" + " ".join(f"{a:.1f},{b:.1f}" for a, b in corners) + "Z"


def badge_place(route: Route) -> Point:
    """A place on the route a little before its end, where it is seen along with the consumer."""
    trail = [route.tip]
    for end in range(len(route.points) - 1, 0, -3):
        controls = route.points[end - 3 : end + 1]
        trail += (_on_curve(controls, 1 - step / 8) for step in range(9))
        if math.dist(route.tip, trail[-1]) > _BADGE_DISTANCE * 2:
            break
    # A slanting route needs longer to get clear of the card, and of its neighbours.
    left = _BADGE_DISTANCE * (2 - abs(trail[1][1] - trail[0][1]) / (math.dist(*trail[:2]) or 1))
    for (x, y), (next_x, next_y) in pairwise(trail):
        length = math.hypot(next_x - x, next_y - y)
        if length > left:
            return x + (next_x - x) * left / length, y + (next_y - y) * left / length
        left -= length
    return trail[len(trail) // 2]


def _on_curve(controls: tuple[Point, ...], t: float) -> Point:
    weights = (1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3
    x, y = (sum(w * p[axis] for w, p in zip(weights, controls, strict=True)) for axis in (0, 1))
    return x, y
