"""Converters for elementwise functions, products and reductions."""

import math
import re
from typing import Literal

from glfuse.base.errors import require
from glfuse.importers import xla_functions
from glfuse.importers.hlo.reader import (
    InstructionReader,
    Value,
    converts,
    one_or_tuple,
    require_one_type,
    require_scalar,
    type_of,
)
from glfuse.ir import ops, xla
from glfuse.ir.builder import Builder, needed
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Shape
from glfuse.ir.tensor import BOOL, FLOAT32, Tensor, is_float

_ACCUMULATIONS: dict[str, Literal["sum", "prod"]] = {"add": "sum", "mul": "prod"}


def _operands(reader: InstructionReader, count: int, scalars: Shape = ()) -> list[Tensor]:
    """Of one shape, but for those that may be `scalars`. A broadcast constant becomes a literal."""
    operands = reader.operands(count)
    whole = [x for position, x in enumerate(operands) if x.rank or position not in scalars]
    xla.require_equal_dimensions(whole)
    sources = [_unbroadcast(reader, x) for x in operands]
    return sources if any(x.shape == whole[0].shape for x in sources) else operands


def _unbroadcast(reader: InstructionReader, x: Tensor) -> Tensor:
    node = reader.scope.producer(x)
    is_splat = node and node.op == xla.Broadcast(()) and node.inputs[0].data is not None
    return node.inputs[0] if node and is_splat else x


@converts(*xla_functions.OPCODES)
def _function(reader: InstructionReader) -> Tensor:
    opcode = reader.instruction.opcode
    operands = _operands(reader, xla_functions.OPCODES[opcode][1])
    require_one_type(*operands)
    return xla_functions.apply_opcode(reader.builder, opcode, *operands)


@converts("compare")
def _compare(reader: InstructionReader) -> Tensor:
    a, b = _operands(reader, 2)
    require_one_type(a, b)
    kind = reader.choice("type", ("FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"), "FLOAT")
    direction = reader.choice("direction", xla_functions.DIRECTIONS)
    return xla_functions.compare(reader.builder, direction, a, b, kind == "TOTALORDER")


@converts("select")
def _select(reader: InstructionReader) -> Tensor:
    condition, chosen, other = _operands(reader, 3, scalars=(0,))
    require(condition.dtype == BOOL, f"its condition must be pred, not {type_of(condition)}")
    require_one_type(chosen, other)
    return reader.builder.apply("select", condition, chosen, other)


@converts("clamp")
def _clamp(reader: InstructionReader) -> Tensor:
    low, x, high = _operands(reader, 3, scalars=(0, 2))
    require_one_type(low, x, high)
    return reader.builder.apply("minimum", reader.builder.apply("maximum", x, low), high)


@converts("convert")
def _convert(reader: InstructionReader) -> Tensor:
    return reader.builder.cast(reader.operands(1)[0], reader.result.dtype)


@converts("bitcast-convert")
def _bitcast_convert(reader: InstructionReader) -> Tensor:
    (x,), dtype = reader.operands(1), reader.result.dtype
    require(x.dtype == dtype or BOOL not in (x.dtype, dtype), "pred has no bits to convert")
    return reader.builder.bitcast(x, dtype)


@converts("dot")
def _dot(reader: InstructionReader) -> Tensor:
    builder, dtype, operands = reader.builder, reader.result.dtype, reader.operands(2)
    require(dtype != BOOL, "it does not take pred")
    matrices, sizes = [], []
    for side, x in zip(("lhs", "rhs"), operands, strict=True):
        batch, summed = (
            reader.axes(f"{side}_{k}_dims", x.rank, "{}") for k in ("batch", "contracting")
        )
        require(
            {*batch}.isdisjoint(summed), f"{side}_batch_dims and {side}_contracting_dims overlap"
        )
        free = tuple(axis for axis in range(x.rank) if axis not in batch + summed)
        sizes.append([[x.shape[axis] for axis in axes] for axes in (batch, summed, free)])
        wide = builder.cast(x, FLOAT32 if is_float(dtype) else dtype)
        matrices.append(
            _matrix(builder, wide, batch, *(free, summed)[:: 1 if side == "lhs" else -1])
        )
    for kind, ours, theirs in zip(("batch", "contracting"), *sizes, strict=False):
        require(ours == theirs, f"its {kind} dimensions must match: {ours} and {theirs}")
    left, right = matrices
    shape = (*left.shape[:-1], right.shape[-1])
    if is_float(dtype):
        product = builder.emit(ops.MatMul(), matrices, shape)
    else:
        columns = builder.reshape(left, (*left.shape, 1))
        rows = builder.reshape(right, (*right.shape[:-2], 1, *right.shape[-2:]))
        terms = builder.apply("mul", columns, rows)
        product = _wrapped(
            builder, builder.emit(ops.Reduce("sum", (left.rank - 1,)), [terms], shape)
        )
    return builder.cast(builder.reshape(product, sizes[0][0] + sizes[0][2] + sizes[1][2]), dtype)


def _matrix(builder: Builder, x: Tensor, batch: Shape, rows: Shape, columns: Shape) -> Tensor:
    groups = (batch, rows, columns) if batch else (rows, columns)
    shape = [math.prod(x.shape[axis] for axis in axes) for axes in groups]
    return builder.reshape(builder.transpose(x, batch + rows + columns), shape)


def _wrapped(builder: Builder, total: Tensor) -> Tensor:
    """A sum is taken in 32 bits at least; adding zero wraps it to a narrower type."""
    return builder.apply("add", total, 0) if total.dtype.itemsize < 4 else total


def _accumulation(reducer: Graph[ops.Operator]) -> str | None:
    """The function of a reducer that only adds or multiplies its two parameters."""
    nodes = list(needed(reducer))
    if len(nodes) != 1 or len(reducer.inputs) != 2 or {*nodes[0].inputs} != {*reducer.inputs}:
        return None
    return nodes[0].label if nodes[0].label in _ACCUMULATIONS else None


def _reduction(reader: InstructionReader) -> tuple[list[Tensor], list[Tensor], Graph[ops.Operator]]:
    operands = reader.operands()
    require(len(operands) % 2 == 0, "it takes arrays, and then as many initial values")
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    xla.require_equal_dimensions(arrays)
    for x, value in zip(arrays, initial, strict=True):
        require_scalar(value, "initial value", x)
    reducer, dtypes = reader.region(), [x.dtype for x in arrays]
    xla.require_scalar_function(reducer, "reducer", dtypes * 2, dtypes)
    return arrays, initial, reducer


def _widened(builder: Builder, x: Tensor) -> Tensor:
    return builder.cast(x, FLOAT32) if is_float(x.dtype) else x


@converts("reduce")
def _reduce(reader: InstructionReader) -> Value:
    builder, (arrays, initial, reducer) = reader.builder, _reduction(reader)
    x = arrays[0]
    axes = tuple(sorted(reader.axes("dimensions", x.rank)))
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    if function := _accumulation(reducer):
        total = builder.emit(
            ops.Reduce(_ACCUMULATIONS[function], axes), [_widened(builder, x)], shape
        )
        return builder.cast(builder.apply(function, total, _widened(builder, initial[0])), x.dtype)
    types = [(shape, array.dtype) for array in arrays]
    return one_or_tuple(
        builder.emit_several(xla.Fold(axes, needed(reducer)), arrays + initial, types)
    )


@converts("reduce-window")
def _reduce_window(reader: InstructionReader) -> Tensor:
    """Only the window that jax prints for a cumulative sum."""
    builder, ((x, *_), (initial, *_), reducer) = reader.builder, _reduction(reader)
    given = {
        "pad": "x".join(["0_0"] * x.rank),
        **dict(re.findall(r"(\w+)=([^\s}]+)", reader.text("window"))),
    }
    for axis, size in enumerate(x.shape):
        for reverse, pad in enumerate((f"{size - 1}_0", f"0_{size - 1}")):
            window = {
                "size": "x".join(str(size) if a == axis else "1" for a in range(x.rank)),
                "pad": "x".join(pad if a == axis else "0_0" for a in range(x.rank)),
            }
            if given == window and _accumulation(reducer) == "add" and initial.data == 0:
                op = ops.CumulativeSum(axis, False, bool(reverse))
                return builder.cast(builder.emit(op, [_widened(builder, x)], x.shape), x.dtype)
    raise reader.invalid("window", "that of a cumulative sum from zero; no other is supported")
