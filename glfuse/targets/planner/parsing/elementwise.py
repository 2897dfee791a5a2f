"""Functions of single elements."""

from dataclasses import replace

import numpy as np

from glfuse.faults.operators import LEAKY_RELU_SLOPE
from glfuse.ir import ops
from glfuse.ir.layout import Shape
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.targets.gl.support import COMPARISONS
from glfuse.targets.planner.operations import ROUNDING
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()

_RELUS = "LEAKY_RELU", "RELU", "RELU6", "RELU_N1_TO_1"
_UNARY = (
    "ABS CAST COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGISTIC NEG QUANTIZE RSQRT SIGN SIN SQRT "
    "SQUARE TANH"
)
_ARITHMETIC = (
    "ADD ADD_N ATAN2 BITWISE_XOR DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM "
    "MUL POW RIGHT_SHIFT SQUARED_DIFFERENCE SUB"
)
BINARY = {*_ARITHMETIC.split(), *COMPARISONS}
_LABELS = {
    **dict.fromkeys(_RELUS, "relu"),
    "RELU_0_TO_1": "relu",
    "ADD_N": "add",
    "BITWISE_XOR": "logical_xor",
    "DEQUANTIZE": ROUNDING,
    "LOGISTIC": "sigmoid",
    "QUANTIZE": ROUNDING,
    "RIGHT_SHIFT": "shift_right",
    "SQUARED_DIFFERENCE": "squared_diff",
    "SUB": "subtract",
}


def is_elementwise(name: str) -> bool:
    return name in (*_UNARY.split(), *_RELUS, *BINARY)


def label_of(context: ParseContext) -> str:
    name = context.operator.origin.name
    return "gelu_tanh_approx" if context.option("approximate") else _LABELS.get(name, name.lower())


@parses(*_UNARY.split(), *_RELUS)
def unary(context: ParseContext) -> None:
    label = label_of(context)
    context.emit(label, context.function(label), [context.operand(0)])
    note_slope(context)


def note_slope(context: ParseContext) -> None:
    if not 0 <= (slope := context.option("alpha")) <= 1:
        words = f"is right only for a slope from 0 to 1, and has {slope:g}"
        context.hazard(LEAKY_RELU_SLOPE, words)


@parses("PRELU")
def _prelu(context: ParseContext) -> None:
    context.emit("prelu", holding("prelu", context.in_file(1)), [context.operand(0)])


@parses("DEQUANTIZE")
def _dequantize(context: ParseContext) -> None:
    """Unpacked weights are a constant that needs no kernel, but readers take it for computed."""
    if context.runtime_operands:
        unary(context)
        return
    result = context.operator.outputs[0]
    assert result.data is not None
    shape = aligned(result.shape)
    context.maps[result] = replace(result, shape=shape, data=result.data.reshape(shape))


def with_itself(context: ParseContext, label: str) -> None:
    """A sum or a product of one tensor twice."""
    if label == "mul":
        context.emit("square", ops.Elementwise("square"), [context.operand(0)])
    else:
        twice = ops.WithConstant("mul", np.full((1, 1, 1), 2, FLOAT32), "scalar")
        context.emit("mul", twice, [context.operand(0)])


def holding(function: str, constant: Tensor, is_first: bool = False) -> ops.WithConstant:
    assert constant.data is not None
    values = constant.data.astype(FLOAT32).reshape(-1, *aligned(constant.shape)[2:])
    if constant.size == 1:
        return ops.WithConstant(function, values, "scalar", is_first)
    if constant.size == values.shape[2]:
        return ops.WithConstant(function, values, "per-channel", is_first)
    return ops.WithConstant(function, values, "full", is_first)


def aligned(shape: Shape) -> Shape:
    """As broadcasting lines it up with four axes."""
    return (1, 1, 1, 1, *shape)[-4:]
