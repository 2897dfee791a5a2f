"""Reads the operators of a partition as ML Drift does."""

from collections.abc import Set

from glfuse.faults.weighted import SPARSE_WEIGHTS_LOST
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.targets.drift.parsing import composites, elementwise, layers, movement  # noqa: F401
from glfuse.targets.drift.parsing.context import PARSERS, Maps, ParseContext
from glfuse.targets.gl.partition import Partition

__all__ = ["PARSERS", "parse"]


def parse(
    part: Partition, sparse: Set[Tensor], trace: Trace
) -> tuple[Graph[Operator], dict[Tensor, Tensor]]:
    """The graph, and the model's tensor for each of the graph's."""
    maps = Maps()
    nodes: list[Operator] = []
    for operator in part.operators:
        context = ParseContext(operator, maps, part.computed, trace)
        PARSERS[operator.origin.name](context)
        if not sparse.isdisjoint(operator.inputs):
            context.hazard(SPARSE_WEIGHTS_LOST, "has sparse weights, which do not reach the GPU")
        nodes += context.nodes
    outputs = (t for t in part.outputs if t.data is None or t in part.computed)
    graph = Graph((maps[t] for t in part.inputs), (maps[t] for t in outputs), nodes)
    return graph, {mapped: tensor for tensor, mapped in maps.items()}
