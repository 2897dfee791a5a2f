"""The stepper's data: for each decision, the graph around it and the code, before and after."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from glfuse.glsl.codegen.source import indented
from glfuse.ir.graph import Node, Origin
from glfuse.ir.kernel import Shader
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Decision, Stage
from glfuse.views.graph.diagram import Diagram
from glfuse.views.graph.drawing import arrowhead
from glfuse.views.graph.layout import lay_out
from glfuse.views.page.listings import Listings
from glfuse.views.page.names import readable
from glfuse.views.page.renaming import renaming_data
from glfuse.views.page.sketch import Box, Reenactment, Sketch
from glfuse.views.words import one_line

_BOX = (136, 32)
_BOX_LETTERS = 20
# A chain of n fusions has n versions of its code. Once long ones have used up their room,
# they are shown as their pass leaves them.
_LONGEST_DRAFT = 300
_ROOM_FOR_LONG_DRAFTS = 20_000  # lines
# ML Drift appends to a kernel, which its other readers keep. Elsewhere, readers take a producer in.
_APPENDING = "reorder", "join", "link"


class Steps:
    def __init__(self, diagram: Diagram, listings: Listings) -> None:
        self._diagram, self._listings = diagram, listings
        self._code: dict[Shader, int] = {}
        self._room = _ROOM_FOR_LONG_DRAFTS
        self._shape_numbers: dict[object, int] = {}
        self.shapes: list[dict[str, Any]] = []  # most sketches share their layout with others
        self.steps: list[dict[str, Any]] = []
        trace = diagram.plan.trace
        for before, after in pairwise(trace.stages):
            decisions = trace.decisions[len(self.steps) : after.decisions]
            self.steps += self._of_pass(decisions, before, after)

    def _of_pass(
        self, decisions: Sequence[Decision], before: Stage, after: Stage
    ) -> Iterator[dict[str, Any]]:
        if not decisions:
            return
        graph, results = Reenactment(before.nodes), _Results(decisions, before, after)
        drafts: dict[Box, Node] = {}  # what the merges so far have made of a box
        untouched = set(before.nodes)
        for number, decision in enumerate(decisions):
            boxes = [graph.box_of(node) for node in decision.nodes]
            nodes = [
                drafts.get(box, node) if node in untouched else node
                for box, node in zip(boxes, decision.nodes, strict=True)
            ]
            cards = (self._diagram.cards_of_node(node) for node in decision.nodes)
            step: dict[str, Any] = {
                "pass": decision.pass_name,
                "applied": decision.applied,
                "reason": decision.reason,
                "message": readable(decision.message),
                "switch": decision.switch,
                "cards": list(dict.fromkeys(card for holders in cards for card in holders)),
                "before": self._drawn(graph.sketch(boxes, is_whole=True)),
                "code": [self._listing(node, results) for node in nodes],
            }
            if decision.applied and _is_replacement(decision):
                step |= {"after": self._drawn(results.heirs(decision.nodes[0])), "isLater": True}
            elif decision.applied:
                step["after"] = self._drawn(results.enact(graph, decision, boxes))
                result, step["isLater"] = results.after(number, boxes[-1])
                if draft := self._draft(decision, nodes, results):
                    drafts[boxes[-1]] = draft
                    step["renaming"] = renaming_data(decision, draft)
                    if draft in self._code:
                        result, step["isLater"] = draft, False
                step["result"] = result and self._listing(result, results)
            yield step

    def _draft(self, decision: Decision, nodes: list[Node], results: "_Results") -> Node | None:
        if decision.draft is None:
            return None
        left_out = [node for node in nodes if node not in self._code]
        if left_out and not decision.renaming:
            return left_out[0]  # the next one would only be longer
        self._listing(draft := decision.draft(), results)
        return draft

    def _listing(self, node: Node, results: "_Results") -> tuple[str, int | None] | None:
        if not isinstance(node, Shader):
            return None
        is_long = results.is_long_draft(node)
        if node not in self._code and not (is_long and self._room <= 0):
            code = indented(node.kernel.functions + node.kernel.source)
            self._code[node] = self._listings.add(code)
            self._room -= len(code) * is_long
        return one_line(node), self._code.get(node)

    def _drawn(self, sketch: Sketch) -> dict[str, Any]:
        key = len(sketch.boxes), tuple(sketch.arrows)
        if key not in self._shape_numbers:
            self._shape_numbers[key] = len(self.shapes)
            layout = lay_out([_BOX] * len(sketch.boxes), sketch.arrows, gaps=(10, 20))
            arrows = zip(sketch.arrows, layout.routes, strict=True)
            self.shapes.append(
                {
                    "size": [layout.width, layout.height],
                    "box": _BOX,
                    "corners": [[round(x), round(y)] for x, y in layout.corners],
                    "arrows": [[*ends, route.path, arrowhead(route)] for ends, route in arrows],
                }
            )
        boxes = [
            [role, one_line(name, _BOX_LETTERS), one_line(caption, _BOX_LETTERS)]
            for role, name, caption in sketch.boxes
        ]
        return {"shape": self._shape_numbers[key], "boxes": boxes}


def _is_replacement(decision: Decision) -> bool:
    """Whether a node turns into others, rather than being dropped or merged."""
    return len(decision.nodes) == 1 and not decision.pass_name.startswith("drop_")


def _drop_or_merge(graph: Reenactment, decision: Decision, boxes: list[Box]) -> Sketch:
    """Draws what that changed."""
    *producers, consumer = dict.fromkeys(boxes)
    if len(decision.nodes) == 1:
        return graph.sketch(graph.drop(consumer), "other")
    changed = [consumer]
    for producer in producers:
        # A rewrite of operators concerns just the pair; a fused shader serves all its readers.
        readers = graph.readers_of(producer) if isinstance(decision.nodes[0], Shader) else []
        changed = graph.merge(producer, list(dict.fromkeys([consumer, *readers])))
    return graph.sketch(changed)


class _Results:
    """The nodes that a pass made: those that its later decisions mention, and those it left."""

    def __init__(self, decisions: Sequence[Decision], before: Stage, after: Stage) -> None:
        self._lasting = {*before.nodes, *after.nodes}
        self._left = {tensor: node for node in after.nodes for tensor in node.outputs}
        self._final = Reenactment(after.nodes)
        self._by_origin: dict[Origin, list[Node]] = defaultdict(list)
        for node in after.nodes:
            for origin in node.origins:
                self._by_origin[origin].append(node)
        self._drafts: dict[Tensor, list[tuple[int, Node]]] = defaultdict(list)
        seen = set(before.nodes)
        for number, decision in enumerate(decisions):
            for node in decision.nodes:
                if node not in seen and not self.is_long_draft(node):
                    seen.add(node)
                    self._drafts[node.output].append((number, node))
        self._finished = Reenactment(before.nodes)
        self._last_change: dict[Tensor, int] = {}  # of the node that writes a tensor
        for number, decision in enumerate(decisions):
            boxes = list(map(self._finished.box_of, decision.nodes))
            if decision.applied and len(boxes) > 1:
                self._last_change[decision.nodes[-1].output] = number
                self.enact(self._finished, decision, boxes)

    def enact(self, graph: Reenactment, decision: Decision, boxes: list[Box]) -> Sketch:
        if decision.pass_name == "subgraph":
            return graph.sketch([graph.replace(boxes, self._left[decision.nodes[-1].output])])
        if decision.pass_name in _APPENDING:
            return graph.sketch([graph.unite(boxes)])
        return _drop_or_merge(graph, decision, boxes)

    def heirs(self, node: Node) -> Sketch:
        """What stands for a node's operator once the pass is over."""
        heirs = self._by_origin[node.origins[0]]
        return self._final.sketch([self._final.box_of(heir) for heir in heirs])

    def is_long_draft(self, node: Node) -> bool:
        is_long = isinstance(node, Shader) and len(node.kernel.source) > _LONGEST_DRAFT
        return is_long and node not in self._lasting

    def after(self, number: int, box: Box) -> tuple[Node | None, bool]:
        """The first node after a decision that holds a box; and whether it holds more than that."""
        output = box.outputs[0]
        for seen_at, node in self._drafts[output]:
            if seen_at > number:
                return node, self._last_change.get(output, 0) > number
        finished = self._finished.writer_of(output)
        return self._left.get(finished.outputs[0]), finished.taken > box.taken
