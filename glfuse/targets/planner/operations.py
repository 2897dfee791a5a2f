"""The planner's operations, where glfuse's own do not say what it looks at.

Every tensor is BHWC. A node's label is the engine's name for its operation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.layout import Shape
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor

ROUNDING = "quantize_and_dequantize"

# Takes a builder and a node's operands. Its results may have any shape of the right size.
Arithmetic = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True, eq=False)
class Opaque(ops.Op):
    """No pass looks further than its label. An engine that is emulated gives it arithmetic."""

    arithmetic: Arithmetic | None = None
    is_linkable: bool = False


@dataclass(frozen=True, eq=False)
class ComputedWeights(Opaque):
    """A layer whose weights are its second operand."""

    is_pointwise: bool = field(kw_only=True)


class WithRepackedWeights(ops.Op):
    """A product whose second operand an earlier kernel has laid out as weights."""


@dataclass(frozen=True)
class Split(ops.Op):
    axis: int


@dataclass(frozen=True)
class UnmergedPad(ops.Op):
    """A pad below rank 4. The planner takes its batch for padded, so no rewrite merges it."""

    pad: ops.Pad


def pad_of(op: ops.Op) -> ops.Pad | None:
    op = op.pad if isinstance(op, UnmergedPad) else op
    return op if isinstance(op, ops.Pad) else None


class FlooredPool(ops.Pool):
    """Its maximum starts from a finite number, and so never gives less."""


@dataclass(frozen=True)
class Attention(ops.Op):
    """Of queries, keys, values and perhaps a mask."""

    is_scaled: bool


def replay(
    parts: Sequence[Operator], operands: Sequence[Tensor], results: Sequence[Tensor]
) -> Arithmetic:
    """What these nodes of the model compute, in floats, on other tensors than its `operands`."""

    def arithmetic(builder: Builder, *given: Tensor) -> list[Tensor]:
        pairs = zip(operands, given, strict=True)
        known = {old: builder.reshape(new, old.shape) for old, new in pairs if old.data is None}
        for part in parts:
            op = in_floats(part.op)
            types = [(tensor.shape, tensor.value_dtype) for tensor in part.outputs]
            written = builder.emit_several(op, [known.get(x, x) for x in part.inputs], types)
            known.update(zip(part.outputs, written, strict=True))
        return [known.get(tensor, tensor) for tensor in results]

    return arithmetic


def in_floats(op: ops.Op) -> ops.Op:
    return replace(op, integer_sum=None) if isinstance(op, ops.Weighted) else op


def fitted(builder: Builder, x: Tensor, shape: Shape) -> Tensor:
    """What a kernel reads that takes `x` for a tensor of this shape. Past its edge lie zeros."""
    for axis, size in enumerate(shape):
        x = builder.take(x, axis, 0, min(size, x.shape[axis]))
    return builder.pad_end(x, shape)


def padded(builder: Builder, x: Tensor, pad: ops.Pad, shape: Shape) -> Tensor:
    """A faulty pad may shift some of `x` out of its result."""
    sizes = zip(x.shape, pad.before, shape, strict=True)
    whole = [max(before + old, new) for old, before, new in sizes]
    return fitted(builder, builder.emit(pad, [x], whole), shape)
