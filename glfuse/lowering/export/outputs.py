"""Decides which operator writes each of the model's outputs."""

from collections.abc import Sequence
from dataclasses import replace

from glfuse.ir import ops
from glfuse.ir.builder import substituted
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.lowering.export.declining import is_for_cpu
from glfuse.lowering.rewriting import is_plain_copy


def with_outputs_apart(nodes: Sequence[Operator], edges: Graph[Operator]) -> list[Operator]:
    """Nothing on the GPU reads an output: engines lose such a one, or hand it out last."""
    nodes = _without_final_copies(nodes, edges)
    on_gpu = [node for node in nodes if not is_for_cpu(node)]
    shared = {t for node in on_gpu for t in node.inputs} & {t for n in on_gpu for t in n.outputs}
    inner = {t: replace(t, name=f"{t.name}/read") for t in edges.outputs if t in shared}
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
