"""Finds the output from which a language model's token is chosen."""

from collections.abc import Sequence

from glfuse.ir import ops
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.reference.kinds import function_of, only_moves

_FEWEST_TOKENS = 4096  # a table of positions seldom has so many rows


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
    """Whether it is a layer's result, and not a probability or a weight that is made from that."""
    while (key := graph.producer(x)) is not None:
        node = graph[key]
        if isinstance(node.op, ops.Weighted | ops.MatMul):
            return True
        if not (only_moves(node.op) or function_of(node.op) in ("add", "copy")):
            return False
        x = max(node.inputs, key=lambda operand: (operand.data is None, operand.size))
    return False
