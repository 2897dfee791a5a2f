"""Reads the operators of a partition onto BHWC maps."""

from collections.abc import Callable, Set

from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.targets.gl.partition import Partition
from glfuse.targets.planner.parsing import elementwise, layers, movement
from glfuse.targets.planner.parsing.context import Maps, ParseContext

COMMON_PARSERS = {**elementwise.PARSERS, **layers.PARSERS, **movement.PARSERS}


def parse(
    part: Partition, sparse: Set[Tensor], parser: Callable[[ParseContext], None], trace: Trace
) -> tuple[Graph[Operator], dict[Tensor, Tensor]]:
    """The graph, and the model's tensor for each of the graph's."""
    maps = Maps()
    nodes: list[Operator] = []
    for operator in part.operators:
        context = ParseContext(operator, maps, part.computed, sparse, trace)
        parser(context)
        if context.faults_undone and not context.faults_kept:
            context.nodes.clear()
            context.emit_as_in_file(operator.origin.name.lower(), with_activation=True)
        nodes += context.nodes
    outputs = (t for t in part.outputs if t.data is None or t in part.computed)
    graph = Graph((maps[t] for t in part.inputs), (maps[t] for t in outputs), nodes)
    return graph, {mapped: tensor for tensor, mapped in maps.items()}
