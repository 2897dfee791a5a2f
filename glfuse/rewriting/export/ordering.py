"""Orders the operators so that an engine finds one large partition."""

from collections.abc import Collection, Mapping, Sequence

from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, INT32, Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.nodes import has_effect

_NEVER_CLAIMED = ("EXPAND_DIMS", "SQUEEZE")


def with_unpackers(
    nodes: Sequence[Operator], unpackers: Mapping[Tensor, FileOperator]
) -> list[Operator]:
    """Each operator that unpacks stored weights comes right before the first that reads them."""
    waiting, result = dict(unpackers), list[Operator]()

    def add(node: Operator) -> None:
        for tensor in node.inputs:
            if unpacker := waiting.pop(tensor, None):
                add(Stored(unpacker).node())
        result.append(node)

    for node in nodes:
        add(node)
    return result


def heads_first(nodes: Sequence[Operator], on_cpu: Collection[Operator]) -> list[Operator]:
    """Partitions alternate from the first operator's side, so a late head would split the GPU's."""
    head, rest = [], []
    written_later: set[Tensor] = set()
    effect_is_later = False
    for node in nodes:
        is_behind_effect = has_effect(node) and effect_is_later
        must_wait = is_behind_effect or not written_later.isdisjoint(node.inputs)
        if node in on_cpu and not must_wait:
            head.append(node)
        else:
            rest.append(node)
            written_later.update(node.outputs)
            effect_is_later |= has_effect(node)
    first = _first_on_integers(head)
    return [*first, *(node for node in head if node not in first), *rest]


def _first_on_integers(head: Sequence[Operator]) -> list[Operator]:
    """ML Drift claims these. Unless one leads, the lookups and the masks end on different turns."""
    written = {tensor for node in head for tensor in node.outputs}
    read = {tensor for node in head for tensor in node.inputs}
    for node in head:
        if not isinstance(node.op, Stored) or node.op.has_effect:
            continue
        is_claimed = node.origins[0].name not in _NEVER_CLAIMED and all(
            tensor.dtype in (INT32, BOOL) for tensor in (*node.inputs, *node.outputs)
        )
        if is_claimed and written.isdisjoint(node.inputs) and not read.isdisjoint(node.outputs):
            return [node]
    return []
