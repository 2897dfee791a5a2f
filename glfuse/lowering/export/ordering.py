"""Orders the operators so that the delegate finds one large partition."""

from collections.abc import Sequence

from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, INT32, Tensor
from glfuse.lowering.export.declining import is_for_cpu
from glfuse.lowering.file_ops import Original

_NEVER_CLAIMED = ("EXPAND_DIMS", "SQUEEZE")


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
    first = _first_on_integers(head)
    return [*first, *(node for node in head if node not in first), *rest]


def _first_on_integers(head: Sequence[Operator]) -> list[Operator]:
    """ML Drift claims these. Unless one leads, the lookups and the masks end on different turns."""
    written = {tensor for node in head for tensor in node.outputs}
    read = {tensor for node in head for tensor in node.inputs}
    for node in head:
        if not isinstance(node.op, Original) or node.op.has_effect:
            continue
        is_claimed = node.origins[0].name not in _NEVER_CLAIMED and all(
            tensor.dtype in (INT32, BOOL) for tensor in (*node.inputs, *node.outputs)
        )
        if is_claimed and written.isdisjoint(node.inputs) and not read.isdisjoint(node.outputs):
            return [node]
    return []
