"""Refuses inputs that point outside a table, as a token id of another vocabulary does."""

from collections.abc import Iterator, Sequence

import numpy as np

from glfuse.ir import ops
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.ops import Operator
from glfuse.reference import evaluate

# LiteRT's kernels for these fail on such an index. XLA's gather clamps it.
_LOOKUPS = ("EMBEDDING_LOOKUP", "GATHER", "GATHER_ND")
_LAYERS = ops.Weighted, ops.MatMul, ops.Foreign


def index_complaint(model: AnyModel, inputs: Sequence[Array]) -> str | None:
    """About the first lookup that these inputs send out of bounds."""
    lookups = list(_lookups(model)) if isinstance(model, Model) else []
    if not (lookups and isinstance(model, Model)):
        return None
    graph, indices = model.graph, [node.inputs[1] for node in lookups]
    keys = sorted(key for key in graph.upstream_of(indices) if isinstance(key, int))
    values = evaluate(Graph(graph.inputs, indices, (graph[key] for key in keys)), inputs, keeps=())
    for node in lookups:
        table, picks = node.inputs
        if outside := _first_outside(node, values[picks]):
            sources = graph.upstream_of([picks])
            names = " and ".join(repr(tensor.name) for tensor in graph.inputs if tensor in sources)
            return (
                f"input {names} gives {node.origins[0]} the index {outside[0]}, but its table "
                f"{table.describe()} has only the entries 0 to {outside[1] - 1}"
            )
    return None


def _lookups(model: Model) -> Iterator[Operator]:
    """Those whose indices come from the inputs, and not from what the model's layers find."""
    graph = model.graph
    for node in graph:
        if isinstance(node.op, Gather) and node.origins[0].name in _LOOKUPS:
            sources = graph.upstream_of([node.inputs[1]])
            steps = (graph[key].op for key in sources if isinstance(key, int))
            is_given = not sources.isdisjoint(graph.inputs)
            if is_given and not any(isinstance(step, _LAYERS) for step in steps):
                yield node


def _first_outside(node: Operator, indices: Array) -> tuple[int, int] | None:
    """The index, and the size of its axis."""
    op = node.op
    assert isinstance(op, Gather)
    vectors = indices[..., None] if op.index_vector_dim == indices.ndim else indices
    components = np.moveaxis(vectors, op.index_vector_dim, 0)
    for component, axis in zip(components, op.start_index_map, strict=True):
        size = node.inputs[0].shape[axis]
        outside = np.extract((component < 0) | (component >= size), component)
        if outside.size:
            return int(outside[0]), size
    return None
