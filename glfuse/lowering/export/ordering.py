"""Orders the operators so that the delegate finds one large partition."""

from collections.abc import Sequence

from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.lowering.export.declining import is_for_cpu
from glfuse.lowering.file_ops import Original


def heads_first(nodes: Sequence[Operator]) -> list[Operator]:
    """Partitions alternate from the first operator's side, so a late head would split the GPU's."""
    head, rest = [], []
    written_later: set[Tensor] = set()
    effect_is_later = False
    for node in nodes:
        has_effect = isinstance(node.op, Original) and node.op.has_effect
        must_wait = not written_later.isdisjoint(node.inputs) or (has_effect and effect_is_later)
        if is_for_cpu(node) and not must_wait:
            head.append(node)
        else:
            rest.append(node)
            written_later.update(node.outputs)
            effect_is_later |= has_effect
    return head + rest
