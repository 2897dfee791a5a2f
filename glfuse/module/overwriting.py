"""Keeps LiteRT's own CPU kernels from overwriting a tensor that is still needed.

They work in place on an operand with no other reader. If that operand lies in the memory of earlier
tensors, only the readers of the first of those are counted, and not of the ones between.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Builtin, Stored

_VIEWS = ("BITCAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE")
# With the number of leading operands that each may overwrite.
_IN_PLACE = {"ADD": 2, "DIV": 2, "MUL": 2, "SUB": 2, "DYNAMIC_UPDATE_SLICE": 1, "SOFTMAX": 1}
_NEGATABLE = ("float32", "int32", "int64")


def with_safe_operands(nodes: Sequence[Operator], outputs: Sequence[Tensor]) -> Iterator[Operator]:
    """An operand that must not be overwritten is copied first."""
    readers = Counter((*outputs, *(x for node in nodes for x in node.inputs)))
    last_read = {x: place for place, node in enumerate(nodes) for x in node.inputs}
    last_read |= dict.fromkeys(outputs, len(nodes))
    sharing: dict[Tensor, list[Tensor]] = {}  # for each result, all in its memory, the owner first
    for place, node in enumerate(nodes):
        x = None if node.outputs and node.output in outputs else _reused(node, sharing, readers)
        group = sharing[x] if x else []
        if x and _name(node) in _IN_PLACE:
            if readers[group[0]] > 1:
                group = []
            elif any(last_read.get(other, 0) > place for other in group):
                *copying, node = _with_copy(node, x)
                yield from copying
                group = []
        group += node.outputs[:1]
        sharing |= {result: [result] for result in node.outputs[1:]}
        sharing |= dict.fromkeys(node.outputs[:1], group)
        yield node


def _name(node: Operator) -> str:
    op = node.op
    assert isinstance(op, Builtin | Stored)
    return op.name if isinstance(op, Builtin) else op.operator.origin.name


def _reused(
    node: Operator, results: dict[Tensor, list[Tensor]], readers: Counter[Tensor]
) -> Tensor | None:
    """The operand whose memory would hold the result."""
    if (name := _name(node)) in _VIEWS:
        return node.inputs[0] if node.inputs[0] in results else None
    operands = (x for x in node.inputs[: _IN_PLACE.get(name, 0)] if x in results)
    return next((x for x in operands if readers[x] == 1 and x.size == node.output.size > 1), None)


def _with_copy(node: Operator, x: Tensor) -> tuple[Operator, ...]:
    """NEG and MAXIMUM are exact, and never work in place. GPU engines fuse NEG best."""
    negated, copy = (replace(x, index=None, data=None) for _ in range(2))
    copying = [Operator("maximum", (x, x), (copy,), node.origins, Builtin("MAXIMUM"))]
    if x.dtype.name in _NEGATABLE:
        pairs = (x, negated), (negated, copy)
        copying = [Operator("neg", (a,), (b,), node.origins, Builtin("NEG")) for a, b in pairs]
    operands = tuple(copy if operand is x else operand for operand in node.inputs)
    return *copying, replace(node, inputs=operands)
