"""Questions about a list of nodes in execution order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored


def has_effect(node: Operator) -> bool:
    return isinstance(node.op, Stored) and node.op.has_effect


def is_plain_copy(node: Operator) -> bool:
    """A copy that neither quantizes nor dequantizes."""
    if not (isinstance(node.op, ops.Elementwise) and node.op.function == "copy"):
        return False
    return node.inputs[0].quantization == node.output.quantization


def alive(nodes: Sequence[Operator], outputs: Collection[Tensor]) -> list[Operator]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if has_effect(node) or not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def ends_of(nodes: Sequence[Operator], outputs: Iterable[Tensor]) -> set[Tensor]:
    """What an edit must keep, so that an operator goes only if the edit takes its readers away."""
    read = {tensor for node in nodes for tensor in node.inputs}
    written = ((node, tensor) for node in nodes for tensor in node.outputs)
    return {*outputs, *(x for node, x in written if x not in read or has_effect(node))}


def readers_of(nodes: Iterable[Operator]) -> dict[Tensor, list[Operator]]:
    """A tensor that nothing reads has an empty list."""
    readers: dict[Tensor, list[Operator]] = defaultdict(list)
    for node in nodes:
        for tensor in dict.fromkeys(node.inputs):
            readers[tensor].append(node)
    return readers
