"""Functions of single elements."""

from dataclasses import replace

import numpy as np

from glfuse.faults.axes import FIRST_AXIS_AS_BATCH
from glfuse.faults.operators import LEAKY_RELU_SLOPE, POW_NEGATIVE_BASE
from glfuse.ir import ops
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.targets.drift.operations import ROUNDING
from glfuse.targets.drift.parsing.context import ParseContext, parses
from glfuse.targets.gl.support import COMPARISONS

_RELUS = "LEAKY_RELU", "RELU", "RELU6", "RELU_N1_TO_1"
_UNARY = (
    "ABS CAST CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGICAL_NOT LOGISTIC NEG ROUND "
    "RSQRT SIGN SIN SQRT SQUARE TANH QUANTIZE"
)
_ARITHMETIC = (
    "ADD ADD_N ATAN2 BITWISE_XOR DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM "
    "MUL POW RIGHT_SHIFT SQUARED_DIFFERENCE SUB"
)
BINARY = {*_ARITHMETIC.split(), *COMPARISONS}
_LABELS = {
    **dict.fromkeys(_RELUS, "relu"),
    "ADD_N": "add",
    "BITWISE_XOR": "logical_xor",
    "DEQUANTIZE": ROUNDING,
    "LOGISTIC": "sigmoid",
    "QUANTIZE": ROUNDING,
    "RIGHT_SHIFT": "shift_right",
    "SQUARED_DIFFERENCE": "squared_diff",
    "SUB": "subtract",
}


def _label(context: ParseContext) -> str:
    name = context.operator.origin.name
    return "gelu_tanh_approx" if context.option("approximate") else _LABELS.get(name, name.lower())


@parses(*_UNARY.split(), *_RELUS)
def _unary(context: ParseContext) -> None:
    label = _label(context)
    context.emit(label, context.function(label), [context.operand(0)])
    if not 0 <= (slope := context.option("alpha")) <= 1:
        context.hazard(
            LEAKY_RELU_SLOPE, f"is right only for a slope from 0 to 1, and has {slope:g}"
        )


@parses("PRELU")
def _prelu(context: ParseContext) -> None:
    context.emit("prelu", _holding("prelu", context.in_file(1)), [context.operand(0)])


@parses("DEQUANTIZE")
def _dequantize(context: ParseContext) -> None:
    """Unpacked weights are a constant that needs no kernel, but readers take it for computed."""
    if context.runtime_operands:
        _unary(context)
        return
    result = context.operator.outputs[0]
    assert result.data is not None
    shape = _aligned(result.shape)
    context.maps[result] = replace(result, shape=shape, data=result.data.reshape(shape))


@parses(*BINARY)
def _binary(context: ParseContext) -> None:
    label, a, b = _label(context), context.in_file(0), context.in_file(1)
    if context.is_stored(a) or context.is_stored(b):
        _with_constant(context, label, is_first=context.is_stored(a))
    elif a is b and label == "mul":
        context.emit("square", ops.Elementwise("square"), [context.operand(0)])
    elif a is b:
        twice = ops.WithConstant("mul", np.full((1, 1, 1), 2, FLOAT32), "scalar")
        context.emit("mul", twice, [context.operand(0)])
    else:
        _of_two_tensors(context, label, *((b, a) if _goes_second(label, a, b) else (a, b)))
    context.activate()
    if label == "pow" and b.data is not None:
        _note_exponent(context, b.data)


def _goes_second(label: str, a: Tensor, b: Tensor) -> bool:
    """The larger operand of a sum or a product comes first; of two alike, the file's second."""
    (*sides, channels), (*other_sides, other_channels) = _aligned(a.shape), _aligned(b.shape)
    fits_within = all(x <= y for x, y in zip(sides, other_sides, strict=True))
    return label in ("add", "mul") and fits_within and channels == other_channels


def _of_two_tensors(context: ParseContext, label: str, a: Tensor, b: Tensor) -> None:
    op = ops.Elementwise(label)
    if a.rank == b.rank:
        context.emit(label, op, [context.maps[a], context.maps[b]])
        return
    operands = [context.reshape(context.maps[x], _aligned(x.shape)) for x in (a, b)]
    context.reshape(context.emit(label, op, operands, _aligned(context.operator.outputs[0].shape)))


def _with_constant(context: ParseContext, label: str, is_first: bool) -> None:
    position, constant_position = int(is_first), int(not is_first)
    x, constant = context.operand(position), context.in_file(constant_position)
    assert constant.data is not None
    if constant.data.dtype.kind != "f" and constant.size > 1:
        context.emit(label, ops.Elementwise(label), [x, context.operand(constant_position)])
    else:
        context.emit(label, _holding(label, constant, is_first), [x])
    _note_alignment(context, context.in_file(position), constant)


def _holding(function: str, constant: Tensor, is_first: bool = False) -> ops.WithConstant:
    assert constant.data is not None
    values = constant.data.astype(FLOAT32).reshape(1, -1, _aligned(constant.shape)[3])
    if constant.size == 1:
        return ops.WithConstant(function, values, "scalar", is_first)
    if constant.size == values.shape[2]:
        return ops.WithConstant(function, values, "per-channel", is_first)
    return ops.WithConstant(function, values, "full", is_first)


def _note_alignment(context: ParseContext, x: Tensor, constant: Tensor) -> None:
    """The first axis of a computed tensor is always the batch; that of a constant, at rank 4."""
    shape = context.operator.outputs[0].shape
    if constant.size == 1:
        return
    is_taken_for_batch = x.rank < len(shape) and x.shape[:1] > (1,)
    spans_first_axis = constant.rank == len(shape) and constant.shape[0] > 1
    if is_taken_for_batch or (spans_first_axis and (len(shape) < 4 or x.shape[:1] != shape[:1])):
        words = f"does not line up its constant {list(constant.shape)} with {list(x.shape)}"
        context.hazard(FIRST_AXIS_AS_BATCH, words)


def _note_exponent(context: ParseContext, exponent: Array) -> None:
    """It multiplies out the second and third power; a fraction has no real result anywhere."""
    is_multiplied = exponent.size == 1 and exponent.item() in (2, 3)
    if not is_multiplied and (exponent % 1 == 0).any():
        context.hazard(POW_NEGATIVE_BASE, "has no result for a base below 0")


def _aligned(shape: Shape) -> Shape:
    """As broadcasting lines it up with four axes."""
    return (1, 1, 1, 1, *shape)[-4:]


@parses("SELECT", "SELECT_V2")
def _select(context: ParseContext) -> None:
    context.emit("select_v2", None, context.operands()[:3])
