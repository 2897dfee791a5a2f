"""Converters for elementwise functions, reductions and matrix products."""

from functools import reduce
from typing import Literal

import numpy as np

from glfuse.base.errors import InputError
from glfuse.importers.tflite.reader import (
    ACTIVATIONS,
    Reader,
    axis_of,
    converts,
    require,
    require_bools,
    require_floats,
    require_one_dtype,
    supported,
)
from glfuse.ir import ops
from glfuse.ir.deferred import converted
from glfuse.ir.tensor import FLOAT32, Tensor, is_bfloat16, is_float

_FLOAT_UNARY = (
    *("CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LOG"),
    *("LOGISTIC", "ROUND", "RSQRT", "SIN", "SQRT", "TANH"),
)
_BINARY = (
    *("ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM"),
    *("MINIMUM", "MUL", "SQUARED_DIFFERENCE", "SUB"),
)
_RENAMED = {"LOGISTIC": "sigmoid", "SQUARED_DIFFERENCE": "squared_diff", "SUB": "subtract"}
_REDUCTIONS: dict[str, Literal["sum", "mean", "max", "min", "prod"]] = {
    "MEAN": "mean",
    "SUM": "sum",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "prod",
    "REDUCE_ANY": "max",
    "REDUCE_ALL": "min",
}


def _function(reader: Reader) -> str:
    return _RENAMED.get(reader.origin.name, reader.origin.name.lower())


def _floats(reader: Reader, count: int = 1) -> list[Tensor]:
    operands = [reader.input(position) for position in range(count)]
    require_floats(*operands)
    return operands


@converts(*_FLOAT_UNARY)
def _float_unary(reader: Reader) -> Tensor:
    return reader.elementwise(_function(reader), *_floats(reader))


@converts("ABS", "NEG", "SIGN", "SQUARE")
def _unary(reader: Reader) -> Tensor:
    return reader.elementwise(_function(reader), reader.input())


@converts("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def _relu(reader: Reader) -> Tensor:
    return reader.elementwise(ACTIVATIONS[reader.origin.name], reader.input())


@converts("LEAKY_RELU")
def _leaky_relu(reader: Reader) -> Tensor:
    op = ops.Elementwise("leaky_relu", {"alpha": reader.option("alpha", 0.0)})
    return reader.elementwise(op, *_floats(reader))


@converts("GELU")
def _gelu(reader: Reader) -> Tensor:
    function = "gelu_tanh" if reader.option("approximate", False) else "gelu"
    return reader.elementwise(function, *_floats(reader))


@converts(*_BINARY, "POW")
def _binary(reader: Reader) -> Tensor:
    operands = reader.input(0), reader.input(1)
    require_one_dtype(*operands)
    return reader.activated(reader.elementwise(_function(reader), *operands))


@converts("ATAN2", "PRELU")
def _float_binary(reader: Reader) -> Tensor:
    return reader.elementwise(_function(reader), *_floats(reader, 2))


@converts("ADD_N")
def _add_n(reader: Reader) -> Tensor:
    operands = reader.inputs()
    require(len(operands) > 1, "it needs two operands or more")
    require_one_dtype(*operands)
    return reduce(lambda total, term: reader.elementwise("add", total, term), operands)


@converts("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
def _comparison(reader: Reader) -> Tensor:
    operands = reader.input(0), reader.input(1)
    require_one_dtype(*operands)
    return reader.elementwise(_function(reader), *operands)


@converts("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def _logical(reader: Reader) -> Tensor:
    operands = [reader.input(i) for i in range(1 if reader.origin.name == "LOGICAL_NOT" else 2)]
    require_bools(*operands)
    return reader.elementwise(_function(reader), *operands)


@converts("SELECT", "SELECT_V2")
def _select(reader: Reader) -> Tensor:
    condition, chosen, other = (reader.input(position) for position in range(3))
    require_bools(condition)
    require_one_dtype(chosen, other)
    if reader.origin.name == "SELECT" and condition.rank == 1 < chosen.rank:
        condition = reader.reshape(condition, condition.shape + (1,) * (chosen.rank - 1))
    return reader.elementwise("select", condition, chosen, other)


@converts("CAST")
def _cast(reader: Reader) -> Tensor:
    x = reader.input()
    if grid := x.quantization:  # a cast sees the stored integers
        steps = reader.elementwise("round", reader.elementwise("div", x, grid.scale))
        x = reader.elementwise("add", steps, grid.zero_point)
    result = reader.elementwise("cast", x, dtype=reader.declared[0].dtype)
    if grid := reader.declared[0].quantization:
        steps = reader.elementwise("cast", result, dtype=FLOAT32)
        steps = reader.elementwise("subtract", steps, grid.zero_point)
        return reader.elementwise("mul", steps, grid.scale)
    return result


@converts("QUANTIZE", "DEQUANTIZE")
def _requantize(reader: Reader) -> Tensor:
    x, result, apply = reader.input(), reader.declared[0], reader.elementwise
    if x.is_per_axis:
        scales, zero_points = _per_axis(reader, reader.table.inputs[0], x)
        x = apply("mul", apply("subtract", apply("cast", x, dtype=FLOAT32), zero_points), scales)
    elif is_bfloat16(x.dtype):
        x = apply("cast", x, dtype=FLOAT32)
    require_floats(x)
    if x.data is not None and result.dtype == FLOAT32:  # it only unpacks weights
        return Tensor.constant(converted(x.data, FLOAT32))
    if not result.is_per_axis:
        return apply("copy", x, dtype=FLOAT32)
    scales, zero_points = _per_axis(reader, reader.table.outputs[0], x)
    limits = np.iinfo(result.dtype)
    steps = apply("add", reader.apply("round_away", apply("div", x, scales)), zero_points)
    clamped = apply(ops.Elementwise("clamp", {"low": limits.min, "high": limits.max}), steps)
    return apply("cast", clamped, dtype=result.dtype)


def _per_axis(reader: Reader, index: int, x: Tensor) -> list[Tensor]:
    """The scales and the zero points of a tensor of the file, which has the shape of `x`."""
    return [Tensor.constant(values.astype(FLOAT32)) for values in reader.file.grid(index, x.rank)]


@converts("DENSIFY")
def _densify(reader: Reader) -> Tensor:
    return Tensor.constant(reader.constant(0))


@converts("ONE_HOT")
def _one_hot(reader: Reader) -> Tensor:
    indices, (depth,) = reader.input(0), reader.integers(1, 1)
    require(0 <= depth <= 1 << 24, f"its depth {depth} is out of range")
    require_one_dtype(reader.input(2), reader.input(3))
    axis = axis_of(reader.option("axis", -1), indices.rank + 1)
    spread = reader.reshape(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    classes = np.arange(depth, dtype=indices.dtype).reshape(depth, *[1] * (indices.rank - axis))
    hot = reader.elementwise("equal", spread, Tensor.constant(classes))
    on, off = reader.input(2), reader.input(3)
    return reader.elementwise("select", hot, on, off)


@converts(*_REDUCTIONS)
def _reduction(reader: Reader) -> Tensor:
    x = reader.input()
    axes = tuple(sorted({axis_of(axis, x.rank) for axis in reader.integers(1) if x.rank}))
    keep = reader.option("keepDims", False)
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keep or axis not in axes]
    return reader.emit(ops.Reduce(_REDUCTIONS[reader.origin.name], axes), [x], shape)


@converts("CUMSUM")
def _cumulative_sum(reader: Reader) -> Tensor:
    x = reader.input()
    axis = axis_of(reader.integers(1, 1)[0], x.rank)
    op = ops.CumulativeSum(axis, reader.option("exclusive", False), reader.option("reverse", False))
    return reader.emit(op, [x], x.shape)


@converts("SOFTMAX", "LOG_SOFTMAX")
def _softmax(reader: Reader) -> Tensor:
    (x,) = _floats(reader)
    require(x.rank, "it needs an axis, but its operand is a scalar")
    logarithm = reader.origin.name == "LOG_SOFTMAX"
    beta = 1.0 if logarithm else reader.option("beta", 0.0)
    return reader.emit(ops.Softmax(beta, logarithm), [x], x.shape)


@converts("L2_NORMALIZATION")
def _l2_normalization(reader: Reader) -> Tensor:
    (x,) = _floats(reader)
    last = ops.Reduce("sum", (axis_of(-1, x.rank),))
    total = reader.emit(last, [reader.elementwise("square", x)], (*x.shape[:-1], 1))
    norm = reader.elementwise("maximum", reader.elementwise("sqrt", total), 1e-6)
    return reader.elementwise("div", x, norm)


@converts("BATCH_MATMUL")
def _batch_matmul(reader: Reader) -> Tensor:
    left, right = _floats(reader, 2)
    is_real = is_float(reader.declared[0].value_dtype)
    supported(is_real or not left.quantization, "its result is the integer sum itself")
    op = ops.MatMul(reader.option("adjX", False), reader.option("adjY", False))
    mismatch = InputError(f"it cannot multiply {left.describe()} by {right.describe()}")
    try:
        rows, depth = left.shape[-2:][:: -1 if op.transpose_left else 1]
        other_depth, columns = right.shape[-2:][:: -1 if op.transpose_right else 1]
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise mismatch from None
    if depth != other_depth:
        raise mismatch
    return reader.emit(op, [left, right], (*batch, rows, columns))
