"""Functions of single elements."""

from dataclasses import replace

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Shape
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.targets.drift.parsing.context import ParseContext, parses
from glfuse.targets.gl.support import COMPARISONS

ROUNDING = "quantize_and_dequantize"
_RELUS = "LEAKY_RELU", "RELU", "RELU6", "RELU_N1_TO_1"
_UNARY = (
    "ABS CAST CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGICAL_NOT LOGISTIC NEG PRELU ROUND "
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
    context.emit(label, ops.Elementwise(label), [context.operand(0)])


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
    x, constant = context.operand(int(is_first)), context.in_file(int(not is_first))
    assert constant.data is not None
    is_real = constant.data.dtype.kind == "f"
    if not is_real and constant.size > 1:
        context.emit(label, ops.Elementwise(label), [x, context.operand(int(not is_first))])
        return
    values = constant.data.astype(FLOAT32).reshape(1, -1, _aligned(constant.shape)[3])
    if constant.size == 1:
        op = ops.WithConstant(label, values, "scalar", is_first)
    elif constant.size == values.shape[2]:
        op = ops.WithConstant(label, values, "per-channel", is_first)
    else:
        op = ops.WithConstant(label, values, "full", is_first)
    context.emit(label, op, [x])


def _aligned(shape: Shape) -> Shape:
    """As broadcasting lines it up with four axes."""
    return (1, 1, 1, 1, *shape)[-4:]


@parses("SELECT", "SELECT_V2")
def _select(context: ParseContext) -> None:
    context.emit("select_v2", None, context.operands())
