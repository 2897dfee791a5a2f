"""Decides which operator writes each of the model's outputs."""

from collections.abc import Sequence
from dataclasses import replace

from glfuse.ir import ops
from glfuse.ir.builder import substituted
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.legality import Legality
from glfuse.rewriting.nodes import is_plain_copy


def with_outputs_apart(
    nodes: Sequence[Operator], edges: Graph[Operator], legality: Legality
) -> list[Operator]:
    """No new node reads an output on the GPU: engines lose such a one, or hand it out last."""
    nodes = _without_final_copies(nodes, edges)
    writers = {x: node for node in nodes for x in node.outputs if edges.is_output(x)}
    pairs = ((x, (writers[x], node)) for node in nodes for x in node.inputs if x in writers)
    shared = {
        tensor
        for tensor, pair in pairs
        if not all(isinstance(node.op, Stored) for node in pair) and all(map(legality.takes, pair))
    }
    inner = {t: replace(t, name=f"{t.name}/read", index=None) for t in edges.outputs if t in shared}
    result = []
    for node in nodes:
        result.append(substituted(node, inner))
        copied = (tensor for tensor in node.outputs if tensor in inner)
        result += (Operator.of(ops.Reshape(), [inner[t]], t, node) for t in copied)
    return result


def _without_final_copies(nodes: Sequence[Operator], edges: Graph[Operator]) -> list[Operator]:
    taken = {*edges.inputs, *edges.outputs}
    renamed: dict[Tensor, Tensor] = {}
    kept = []
    for node in nodes:
        if not is_plain_copy(node):
            kept.append(node)
        elif (source := node.inputs[0]) in taken or source.data is not None:
            kept.append(Operator.of(ops.Reshape(), node.inputs, node.output, node))
        else:
            renamed[source] = node.output
            taken.add(source)
    return [substituted(node, renamed) for node in kept]
