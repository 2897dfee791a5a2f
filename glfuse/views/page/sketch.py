"""The graph between two decisions. A trace keeps it only between passes, so this re-enacts them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glfuse.ir.graph import Node
from glfuse.ir.tensor import Tensor

_MOST_NEIGHBOURS = 3


@dataclass(eq=False)
class Box:
    """A node, together with those that it has taken in so far."""

    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    taken: int = 0
    last_taken: str = ""

    @property
    def caption(self) -> str:
        if self.taken > 1:
            return f"+ {self.taken} nodes"
        return f"+ {self.last_taken}" if self.taken else ""


class Sketch(NamedTuple):
    """A few boxes and their neighbours."""

    boxes: list[tuple[str, str, str]]  # a role, a name and a caption
    arrows: list[tuple[int, int]]


class Reenactment:
    """Holds a graph of boxes, and changes it as the decisions of one pass say."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._writers: dict[Tensor, Box] = {}
        self._readers: dict[Tensor, dict[Box, None]] = defaultdict(dict)
        self._taken_by: dict[Box, Box] = {}
        for node in nodes:
            self.box_of(node)

    def box_of(self, node: Node) -> Box:
        if node.output not in self._writers:
            self._writers |= dict.fromkeys(node.outputs, Box("", (), node.outputs))
        box = self.writer_of(node.output)
        if not box.taken:  # it may be new, or have been lowered without a decision
            box.name = str(node)
            self._rewire(box, node.inputs)
        return box

    def writer_of(self, tensor: Tensor) -> Box:
        """The box that computes a tensor, whether or not it still stores it."""
        box, passed = self._writers[tensor], []
        while box in self._taken_by:
            passed.append(box)
            box = self._taken_by[box]
        self._taken_by |= dict.fromkeys(passed, box)
        return box

    def readers_of(self, box: Box) -> list[Box]:
        return list({reader: None for t in box.outputs for reader in self._readers[t]})

    def merge(self, producer: Box, readers: Sequence[Box]) -> list[Box]:
        """Each reader takes the producer in. Returns the boxes that then stand in their place."""
        for reader in readers:
            self._substitute(reader, producer, producer.inputs)
            reader.taken += producer.taken + 1
            reader.last_taken = producer.name
        if self.readers_of(producer):
            return [producer, *readers]
        self._rewire(producer, ())
        self._taken_by[producer] = readers[0]
        return list(readers)

    def unite(self, boxes: Sequence[Box]) -> Box:
        """The last one stands for them all from now on, under the name of the first."""
        first, *_, last = boxes
        inner = {tensor for box in boxes for tensor in box.outputs}
        inputs = tuple(dict.fromkeys(t for box in boxes for t in box.inputs if t not in inner))
        for box in boxes[:-1]:
            self._rewire(box, ())
            self._taken_by[box] = last
        self._rewire(last, inputs)
        last.outputs += first.outputs[1:]
        self._writers |= dict.fromkeys(last.outputs, last)
        last.name, last.last_taken = first.name, last.name
        last.taken = sum(box.taken + 1 for box in boxes) - 1
        return last

    def replace(self, boxes: Sequence[Box], node: Node) -> Box:
        """A node of another kind takes their place. It may not read all that they did."""
        self.unite(boxes).taken = 0
        return self.box_of(node)

    def drop(self, box: Box) -> list[Box]:
        """Its readers read its input instead. Returns the boxes that were next to it."""
        readers = self.readers_of(box)
        for reader in readers:
            self._substitute(reader, box, box.inputs[:1])
        feeders = [self._writers[t] for t in box.inputs if t in self._writers]
        self._rewire(box, ())
        return readers or feeders

    def sketch(self, focus: Sequence[Box], role: str = "focus", is_whole: bool = False) -> Sketch:
        focus = list(dict.fromkeys(focus))[: None if is_whole else _MOST_NEIGHBOURS + 1]
        places: dict[object, int] = {box: place for place, box in enumerate(focus)}
        boxes = [(role, box.name, box.caption) for box in focus]
        arrows: dict[tuple[int, int], None] = {}

        def neighbours(found: Sequence[Box | Tensor]) -> list[int]:
            strangers = [item for item in dict.fromkeys(found) if item not in places]
            kept = _MOST_NEIGHBOURS - (len(strangers) > _MOST_NEIGHBOURS)
            for item in strangers[:kept]:
                places[item] = len(boxes)
                is_box = isinstance(item, Box)
                boxes.append(("other" if is_box else "tensor", item.name, _caption(item)))
            linked = [places[item] for item in found if item in places]
            if strangers[kept:]:
                boxes.append(("tensor", f"{len(strangers) - kept} more", ""))
                linked.append(len(boxes) - 1)
            return linked

        for place, box in enumerate(focus):
            sources = [self._writers.get(t, t) for t in box.inputs if t.data is None]
            arrows |= {(source, place): None for source in neighbours(sources)}
            arrows |= {(place, target): None for target in neighbours(self.readers_of(box))}
        return Sketch(boxes, list(arrows))

    def _substitute(self, reader: Box, producer: Box, instead: tuple[Tensor, ...]) -> None:
        groups = (instead if t in producer.outputs else (t,) for t in reader.inputs)
        self._rewire(reader, tuple(dict.fromkeys(t for group in groups for t in group)))

    def _rewire(self, box: Box, inputs: tuple[Tensor, ...]) -> None:
        for tensor in box.inputs:
            self._readers[tensor].pop(box, None)
        for tensor in inputs:
            self._readers[tensor][box] = None
        box.inputs = inputs


def _caption(item: Box | Tensor) -> str:
    return item.caption if isinstance(item, Box) else ""
