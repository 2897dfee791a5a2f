"""Lets the operator that computes a model's output write it, where a copy would otherwise."""

from collections.abc import Sequence

from glfuse.ir import ops
from glfuse.ir.builder import substituted
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.lowering.rewriting import is_plain_copy


def without_final_copies(nodes: Sequence[Operator], edges: Graph[Operator]) -> list[Operator]:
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
