"""Finds the output from which a language model's token is chosen."""

from collections.abc import Sequence

from glfuse.ir import ops
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.reference.kinds import function_of

_FEWEST_TOKENS = 10_000  # tables of positions and layers of features are seldom so large
_SHIFTS = "add", "copy"


def logits_of(
    graph: Graph[Operator], inputs: Sequence[str | None], outputs: Sequence[str | None]
) -> Tensor | None:
    """By its signature's names, or else by having a score for each row of the token embeddings."""
    if "input_pos" in inputs and "logits" in outputs:
        return graph.outputs[outputs.index("logits")]
    sizes = _vocabulary_sizes(graph)
    fitting = (x for x in graph.outputs if x.rank and x.shape[-1] in sizes)
    return next((x for x in fitting if _is_linear(graph, x)), None)


def _vocabulary_sizes(graph: Graph[Operator]) -> set[int]:
    lookups = (node.inputs for node in graph if isinstance(node.op, Gather))
    tables = [
        x for x, picks in lookups if x.rank == 2 and x.data is not None and picks.data is None
    ]
    heights = {table.shape[0] for table in tables if table.shape[0] >= _FEWEST_TOKENS}
    return heights - {table.shape[1] for table in tables}


def _is_linear(graph: Graph[Operator], x: Tensor) -> bool:
    """Whether its last axis holds a layer's results, and not probabilities or the like."""
    while (key := graph.producer(x)) is not None:
        node = graph[key]
        if isinstance(node.op, ops.Weighted | ops.MatMul):
            return True
        source = max(
            node.inputs, key=lambda operand: (operand.data is None, operand.size), default=x
        )
        is_plain = isinstance(node.op, ops.Reshape | ops.Slice) or function_of(node.op) in _SHIFTS
        keeps_axis = is_plain and source.shape[-1:] == x.shape[-1:]
        if not (keeps_axis or isinstance(node.op, ops.Concat)):  # `fix` may split the layer
            return False
        x = source
    return False
