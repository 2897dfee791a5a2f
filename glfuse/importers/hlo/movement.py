"""Converters for instructions that make or move elements."""

import math
import re

from glfuse.base.errors import require
from glfuse.importers.hlo.reader import (
    InstructionReader,
    converts,
    require_one_type,
    require_scalar,
    type_of,
)
from glfuse.ir import ops, xla
from glfuse.ir.builder import Builder
from glfuse.ir.gather import Gather
from glfuse.ir.layout import Shape, divide_up, with_size
from glfuse.ir.tensor import Tensor

_NUMBER = r"[0-9]{1,18}"
_RANGE = re.compile(rf"\[({_NUMBER}):({_NUMBER})(?::({_NUMBER}))?\]")
_PADDING = re.compile(rf"(-?{_NUMBER})_(-?{_NUMBER})(?:_({_NUMBER}))?")
_OLD_NAMES = {
    "offset_dims": "output_window_dims",
    "collapsed_slice_dims": "elided_window_dims",
    "start_index_map": "gather_dims_to_operand_dims",
    "slice_sizes": "window_bounds",
}


@converts("iota")
def _iota(reader: InstructionReader) -> Tensor:
    reader.operands(0)
    shape = reader.result.shape
    axis = (
        reader.integer("iota_dimension") if reader.has("iota_dimension") or len(shape) != 1 else 0
    )
    if not 0 <= axis < len(shape):
        raise reader.invalid("iota_dimension", f"a dimension of {reader.result}")
    return reader.builder.emit(xla.Iota(axis), [], shape, reader.result.dtype)


@converts("broadcast")
def _broadcast(reader: InstructionReader) -> Tensor:
    (x,), shape = reader.operands(1), reader.result.shape
    axes = reader.axes("dimensions", len(shape), None if x.rank else "{}")
    pairs = zip(axes, x.shape, strict=False)
    if len(axes) != x.rank or any(size not in (1, shape[axis]) for axis, size in pairs):
        raise reader.invalid("dimensions", f"the places of {type_of(x)} in {reader.result}")
    return reader.builder.emit(xla.Broadcast(axes), [x], shape)


@converts("reshape")
def _reshape(reader: InstructionReader) -> Tensor:
    (x,), shape = reader.operands(1), reader.result.shape
    require(x.size == math.prod(shape), f"{type_of(x)} cannot become {reader.result}")
    return reader.builder.reshape(x, shape)


@converts("bitcast")
def _bitcast(reader: InstructionReader) -> Tensor:
    """Its meaning depends on layouts, except where only one dimension is longer than 1."""
    (x,), result = reader.operands(1), reader.result
    long_sides = [[size for size in shape if size != 1] for shape in (x.shape, result.shape)]
    require(
        len(long_sides[0]) <= 1
        and long_sides[0] == long_sides[1]
        and x.dtype.itemsize == result.dtype.itemsize,
        "its result depends on layouts; give the module as it was before XLA optimised it",
    )
    return reader.builder.reshape(reader.builder.bitcast(x, result.dtype), result.shape)


@converts("transpose")
def _transpose(reader: InstructionReader) -> Tensor:
    (x,) = reader.operands(1)
    if len(permutation := reader.axes("dimensions", x.rank)) != x.rank:
        raise reader.invalid("dimensions", f"a permutation of {x.rank} dimensions")
    return reader.builder.transpose(x, permutation)


@converts("reverse")
def _reverse(reader: InstructionReader) -> Tensor:
    (x,) = reader.operands(1)
    axes = reader.axes("dimensions", x.rank)
    start = tuple(max(size - 1, 0) * (axis in axes) for axis, size in enumerate(x.shape))
    step = tuple(-1 if axis in axes else 1 for axis in range(x.rank))
    return reader.builder.emit(ops.Slice(start, step), [x], x.shape)


@converts("concatenate")
def _concatenate(reader: InstructionReader) -> Tensor:
    operands = reader.operands()
    require_one_type(*operands)
    first, axis = operands[0], reader.axis(operands[0].rank)
    for position, x in enumerate(operands):
        require(
            x.rank == first.rank and with_size(x.shape, axis, 0) == with_size(first.shape, axis, 0),
            f"all dimensions but {axis} must match: operand {position} is {type_of(x)}, "
            f"and operand 0 is {type_of(first)}",
        )
    return reader.builder.concat(operands, axis)


@converts("slice")
def _slice(reader: InstructionReader) -> Tensor:
    (x,), text = reader.operands(1), "".join(reader.text("slice").split())
    ranges = [(int(a), int(b), int(step or 1)) for a, b, step in _RANGE.findall(text)]
    fits = all(a <= b <= n and step for (a, b, step), n in zip(ranges, x.shape, strict=False))
    if _RANGE.sub("", text) != "{" + "," * (x.rank - 1) + "}" or len(ranges) != x.rank or not fits:
        raise reader.invalid(
            "slice", f"a [start:limit:stride] within each dimension of {type_of(x)}"
        )
    shape = [divide_up(limit - start, step) for start, limit, step in ranges]
    steps = tuple(min(step, size + 1) for (*_, step), size in zip(ranges, x.shape, strict=True))
    return reader.builder.emit(ops.Slice(tuple(start for start, *_ in ranges), steps), [x], shape)


@converts("pad")
def _pad(reader: InstructionReader) -> Tensor:
    builder, (x, value) = reader.builder, reader.operands(2)
    require_scalar(value, "padding value", x)
    amounts = [_PADDING.fullmatch(word) for word in reader.text("padding").split("x")]
    if len(amounts) != x.rank or not all(amounts):
        raise reader.invalid("padding", f"low_high_interior for each dimension of {type_of(x)}")
    lows, highs, gaps = zip(
        *(map(int, found.groups("0")) for found in filter(None, amounts)), strict=True
    )
    for axis, gap in enumerate(gaps):
        x = _spread(builder, x, value, axis, gap) if gap and x.shape[axis] > 1 else x
    edges = list(zip(lows, x.shape, highs, strict=True))
    if any(sum(edge) < 0 for edge in edges):
        raise reader.invalid("padding", "such that no size becomes negative")
    grown = [max(low, 0) + size + max(high, 0) for low, size, high in edges]
    x = builder.emit(ops.Pad(tuple(max(low, 0) for low in lows)), [x, value], grown)
    for axis, edge in enumerate(edges):
        x = builder.take(x, axis, max(-edge[0], 0), sum(edge))
    return x


def _spread(builder: Builder, x: Tensor, value: Tensor, axis: int, gap: int) -> Tensor:
    """Put `gap` values between each two elements along an axis."""
    before, after, size = x.shape[: axis + 1], x.shape[axis + 1 :], x.shape[axis] * (gap + 1)
    column = builder.reshape(x, (*before, 1, *after))
    padded = builder.emit(ops.Pad((0,) * column.rank), [column, value], (*before, gap + 1, *after))
    return builder.take(
        builder.reshape(padded, with_size(x.shape, axis, size)), axis, 0, size - gap
    )


def _starts(reader: InstructionReader, rank: int, starts: list[Tensor]) -> Tensor:
    """One vector, from a scalar for each dimension, or as old text gives it."""
    require(
        [x.shape for x in starts] in ([()] * rank, [(rank,)]) and rank,
        f"it needs a scalar start for each of {rank} dimensions",
    )
    require_one_type(*starts)
    require(starts[0].dtype.kind in "iu", f"its starts must be integers, not {type_of(starts[0])}")
    return reader.builder.concat([reader.builder.reshape(x, (x.size,)) for x in starts])


def _fits(sizes: Shape, x: Tensor) -> bool:
    return len(sizes) == x.rank and all(0 <= a <= b for a, b in zip(sizes, x.shape, strict=True))


@converts("dynamic-slice")
def _dynamic_slice(reader: InstructionReader) -> Tensor:
    x, *starts = reader.operands()
    if not _fits(sizes := reader.integers("dynamic_slice_sizes"), x):
        raise reader.invalid("dynamic_slice_sizes", f"a size within each dimension of {type_of(x)}")
    if not x.rank:
        return x
    every = tuple(range(x.rank))
    return reader.builder.gather(
        Gather(every, (), every, 0, sizes), x, _starts(reader, x.rank, starts)
    )


@converts("dynamic-update-slice")
def _dynamic_update_slice(reader: InstructionReader) -> Tensor:
    require(len(reader.values) >= 2, "it takes an array, an update and the starts")
    x, update, *starts = reader.operands()
    require_one_type(x, update)
    require(_fits(update.shape, x), f"the update {type_of(update)} does not fit {type_of(x)}")
    if not x.rank:
        return update
    operands = [x, update, _starts(reader, x.rank, starts)]
    return reader.builder.emit(xla.DynamicUpdateSlice(), operands, x.shape)


@converts("gather")
def _gather(reader: InstructionReader) -> Tensor:
    x, indices = reader.operands(2)
    offsets, collapsed, start_map, sizes = (
        reader.integers(old if reader.has(old) else name) for name, old in _OLD_NAMES.items()
    )
    batching = (reader.integers(f"{s}_batching_dims", "{}") for s in ("operand", "start_indices"))
    op = Gather(offsets, collapsed, start_map, reader.integer("index_vector_dim"), sizes, *batching)
    return reader.builder.gather(op, x, indices)
