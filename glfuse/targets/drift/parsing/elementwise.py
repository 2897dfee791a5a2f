"""Functions of single elements."""

from dataclasses import replace

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Shape
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.targets.drift.parsing.site import Site, parses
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


def _label(site: Site) -> str:
    name = site.operator.origin.name
    return "gelu_tanh_approx" if site.option("approximate") else _LABELS.get(name, name.lower())


@parses(*_UNARY.split(), *_RELUS)
def _unary(site: Site) -> None:
    label = _label(site)
    site.emit(label, ops.Elementwise(label), [site.operand(0)])


@parses("DEQUANTIZE")
def _dequantize(site: Site) -> None:
    """Unpacked weights are a constant that needs no kernel, but readers take it for computed."""
    if site.runtime_operands:
        _unary(site)
        return
    result = site.operator.outputs[0]
    assert result.data is not None
    shape = _aligned(result.shape)
    site.maps[result] = replace(result, shape=shape, data=result.data.reshape(shape))


@parses(*BINARY)
def _binary(site: Site) -> None:
    label, a, b = _label(site), site.in_file(0), site.in_file(1)
    if site.is_stored(a) or site.is_stored(b):
        _with_constant(site, label, is_first=site.is_stored(a))
    elif a is b and label == "mul":
        site.emit("square", ops.Elementwise("square"), [site.operand(0)])
    elif a is b:
        twice = ops.WithConstant("mul", np.full((1, 1, 1), 2, FLOAT32), "scalar")
        site.emit("mul", twice, [site.operand(0)])
    else:
        _of_two_tensors(site, label, *((b, a) if _goes_second(label, a, b) else (a, b)))
    site.activate()


def _goes_second(label: str, a: Tensor, b: Tensor) -> bool:
    """The larger operand of a sum or a product comes first; of two alike, the file's second."""
    (*sides, channels), (*other_sides, other_channels) = _aligned(a.shape), _aligned(b.shape)
    fits_within = all(x <= y for x, y in zip(sides, other_sides, strict=True))
    return label in ("add", "mul") and fits_within and channels == other_channels


def _of_two_tensors(site: Site, label: str, a: Tensor, b: Tensor) -> None:
    op = ops.Elementwise(label)
    if a.rank == b.rank:
        site.emit(label, op, [site.maps[a], site.maps[b]])
        return
    operands = [site.reshape(site.maps[x], _aligned(x.shape)) for x in (a, b)]
    site.reshape(site.emit(label, op, operands, _aligned(site.operator.outputs[0].shape)))


def _with_constant(site: Site, label: str, is_first: bool) -> None:
    x, constant = site.operand(int(is_first)), site.in_file(int(not is_first))
    assert constant.data is not None
    is_real = constant.data.dtype.kind == "f"
    if not is_real and constant.size > 1:
        site.emit(label, ops.Elementwise(label), [x, site.operand(int(not is_first))])
        return
    values = constant.data.astype(FLOAT32).reshape(1, -1, _aligned(constant.shape)[3])
    if constant.size == 1:
        op = ops.WithConstant(label, values, "scalar", is_first)
    elif constant.size == values.shape[2]:
        op = ops.WithConstant(label, values, "per-channel", is_first)
    else:
        op = ops.WithConstant(label, values, "full", is_first)
    site.emit(label, op, [x])


def _aligned(shape: Shape) -> Shape:
    """As broadcasting lines it up with four axes."""
    return (1, 1, 1, 1, *shape)[-4:]


@parses("SELECT", "SELECT_V2")
def _select(site: Site) -> None:
    site.emit("select_v2", None, site.operands())
