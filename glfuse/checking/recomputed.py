"""The reference's values of a model whose tensors are too many to hold at once."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from glfuse.base.progress import Progress, during
from glfuse.checking.expectation import Expectation
from glfuse.checking.spilled import Spilled
from glfuse.importers.sample import Sample
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate

_HELD_ELEMENTS = 32 << 20
_KEPT_ELEMENTS = 8 << 20
_RECENT_ELEMENTS = 8 << 20


def elements_of(graph: Graph[Any]) -> int:
    return sum(tensor.size for node in graph for tensor in node.outputs)


def fits_in_memory(graph: Graph[Any]) -> bool:
    """Whether to hold all its tensors at once."""
    return elements_of(graph) <= _HELD_ELEMENTS


def expectation_of(
    model: AnyModel, sample: Sample, most_elements: int, progress: Progress
) -> Expectation:
    assert isinstance(model, Model)
    inputs = sample.arrays_for(model)
    with during(progress, "computing the reference"):
        return Expectation(model, inputs, right_values(model.graph, inputs, most_elements))


def right_values(graph: Graph[Operator], inputs: Sequence[Array], most_elements: int) -> Values:
    if elements_of(graph) > most_elements:
        return Recomputed(graph, inputs)
    if fits_in_memory(graph):
        return evaluate(graph, inputs)
    spilled = Spilled()
    outputs = evaluate(graph, inputs, adjust=spilled.add, keeps=())
    for tensor in graph.outputs:
        if tensor not in spilled:  # a constant
            spilled.add(tensor, outputs[tensor])
    return spilled


def _worth_keeping(graph: Graph[Operator]) -> set[Tensor]:
    """The smallest, and the last forks: from those, what lies near an output is soon computed."""
    written = [tensor for node in graph for tensor in node.outputs]
    forks = [tensor for tensor in reversed(written) if graph.consumer_count(tensor) > 1]
    smallest = sorted(written, key=lambda tensor: tensor.size)
    return {*_first_of(smallest, _KEPT_ELEMENTS), *_first_of(forks, _KEPT_ELEMENTS)}


def _first_of(tensors: Sequence[Tensor], elements: int) -> list[Tensor]:
    totals = zip(tensors, accumulate(tensor.size for tensor in tensors), strict=True)
    return [tensor for tensor, total in totals if total <= elements]


class Recomputed(Mapping[Tensor, Array]):
    """Keeps the model's edges and a few tensors, and computes any other from those.

    The latest results stay too, so reading all of them in order, or from the end back, costs about
    one more run.
    """

    def __init__(self, graph: Graph[Operator], inputs: Sequence[Array]) -> None:
        written = [tensor for node in graph for tensor in node.outputs]
        self._graph, self._tensors = graph, dict.fromkeys((*graph.inputs, *written, *graph.outputs))
        self._kept = evaluate(graph, inputs, keeps=_worth_keeping(graph).union(graph.inputs))
        self._recent: dict[Tensor, Array] = {}

    def __len__(self) -> int:
        return len(self._tensors)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._tensors)

    def __contains__(self, tensor: object) -> bool:
        return tensor in self._tensors

    def __getitem__(self, tensor: Tensor) -> Array:
        if tensor in self._kept:
            return self._kept[tensor]
        if tensor not in self._tensors:
            raise KeyError(tensor)
        if tensor not in self._recent:
            self._recent |= self._computed(tensor)
        values = self._recent.pop(tensor)
        while sum(recent.size for recent in self._recent) > _RECENT_ELEMENTS:
            del self._recent[next(iter(self._recent))]
        self._recent[tensor] = values
        return values

    def _computed(self, tensor: Tensor) -> Values:
        """With the last of the tensors on the way to it."""
        held: dict[Tensor, Array] = {}
        keys, needed = set(), [tensor]
        while needed:
            source = needed.pop()
            if (values := self._kept.get(source, self._recent.get(source))) is not None:
                held[source] = values
            elif (key := self._graph.producer(source)) is not None and key not in keys:
                keys.add(key)
                needed += self._graph[key].inputs
        part = Graph(held, [tensor], (self._graph[key] for key in sorted(keys)))
        # Inputs come in the file's types, which would round them, so they are put back whole.
        given = [source.from_values(values) for source, values in held.items()]
        written = [result for node in part for result in node.outputs]
        modest = [result for result in written[::-1] if result.size <= _RECENT_ELEMENTS / 2]
        return evaluate(
            part, given, adjust=held.get, keeps=set(_first_of(modest, _RECENT_ELEMENTS))
        )
