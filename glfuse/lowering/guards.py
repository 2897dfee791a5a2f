"""Keeps finite what a SELECT does not choose.

A blend multiplies that side by 0, which does not clear a NaN; and a SELECT is often there to
hide a division by zero.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.lowering.file_ops import Original

# The operands that can make each function infinite or NaN. A 1 is safe for all.
_RISKY = {"div": (1,), "exp": (0,), "log": (0,), "pow": (0, 1), "rsqrt": (0,), "sqrt": (0,)}
_SMALLEST_HALF = 2.0**-14
_MOST_CHOICES = 8  # of nested selects that are followed


class _Choice(NamedTuple):
    condition: Tensor
    when: bool


# The choices under which a tensor is used; none if they differ, or do not line up with it.
_Use = tuple[_Choice, ...]


def guarded(nodes: Sequence[Operator], outputs: Collection[Tensor]) -> list[Operator]:
    uses = _conditional_uses(nodes, outputs)
    result: list[Operator] = []
    waiting: list[Operator] = []  # until their conditions have been computed
    for node in nodes:
        if _is_conditional(node, uses):
            waiting.append(node)
            continue
        if not uses.keys().isdisjoint(node.inputs):
            ready, waiting = _split(waiting, node)
            result += (part for own in ready for part in _safe(own, uses[own.output]))
        result.append(node)
    return result


def _is_conditional(node: Operator, uses: dict[Tensor, _Use]) -> bool:
    return not isinstance(node.op, Original) and node.output in uses


def _split(waiting: list[Operator], reader: Operator) -> tuple[list[Operator], list[Operator]]:
    """Those that the reader depends on, and the others."""
    wanted = set(reader.inputs)
    for node in reversed(waiting):
        if node.output in wanted:
            wanted.update(node.inputs)
    ready = [node for node in waiting if node.output in wanted]
    return ready, [node for node in waiting if node.output not in wanted]


def _conditional_uses(nodes: Sequence[Operator], outputs: Collection[Tensor]) -> dict[Tensor, _Use]:
    """The float tensors that reach the outputs only as a side of some select."""
    uses: dict[Tensor, _Use] = {}
    always = set(outputs)
    for node in reversed(nodes):
        own = uses[node.output] if _is_conditional(node, uses) else None
        for slot, x in enumerate(node.inputs):
            use = _use_by(node, slot, own)
            if use is None or x.dtype != FLOAT32 or x in always:
                always.add(x)
                uses.pop(x, None)
            elif x.data is None:
                uses[x] = use if uses.get(x, use) == use else ()
    return uses


def _use_by(node: Operator, slot: int, own: _Use | None) -> _Use | None:
    if node.label == "select" and slot:
        use = _Choice(node.inputs[0], slot == 1), *(own or ())
        return use if own != () and len(use) <= _MOST_CHOICES else ()
    if own is None:
        return None
    keeps_places = isinstance(node.op, ops.Elementwise)
    shape = node.inputs[slot].shape if keeps_places else ()
    return own if all(_fits(choice.condition, shape) for choice in own) else ()


def _fits(condition: Tensor, shape: tuple[int, ...]) -> bool:
    if condition.size == 1:
        return True
    pairs = zip(reversed(condition.shape), reversed(shape), strict=False)
    return condition.rank <= len(shape) and all(own in (1, size) for own, size in pairs)


def _safe(node: Operator, use: _Use) -> list[Operator]:
    op = node.op
    if not isinstance(op, ops.Elementwise) or op.function not in _RISKY:
        return [node]
    builder, operands = Builder.replacing(node), list(node.inputs)
    for slot in _RISKY[op.function]:
        if (x := operands[slot]).data is not None:
            continue
        if use and all(_fits(choice.condition, x.shape) for choice in use):
            operands[slot] = _one_unless_chosen(builder, x, use)
        else:
            operands[slot] = _within_domain(builder, x, op.function)
    return builder.finish([builder.elementwise(op, *operands)], node.outputs)


def _one_unless_chosen(builder: Builder, x: Tensor, use: _Use) -> Tensor:
    one = Tensor.constant(np.ones((), FLOAT32))
    for condition, when in use:
        if condition.size == 1:
            condition = builder.reshape(condition, ())
        x = builder.elementwise("select", condition, *((x, one) if when else (one, x)))
    return x


def _within_domain(builder: Builder, x: Tensor, function: str) -> Tensor:
    """Changes only values that would give NaN or infinity. An overflow is clamped by the blend."""
    if function in ("log", "rsqrt", "sqrt"):
        x = builder.elementwise(ops.Elementwise("clamp", {"low": 0, "high": math.inf}), x)
    if function not in ("div", "log", "rsqrt"):
        return x
    is_zero = builder.elementwise("cast", builder.elementwise("equal", x, 0.0), dtype=FLOAT32)
    return builder.elementwise("add", x, builder.elementwise("mul", is_zero, _SMALLEST_HALF))
