"""Converters for operators that move elements, or that describe shapes."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from glfuse.importers.tflite.reader import (
    Reader,
    axis_of,
    converts,
    require,
    require_one_dtype,
    supported,
)
from glfuse.ir import ops, xla
from glfuse.ir.gather import Gather
from glfuse.ir.layout import Shape, with_size
from glfuse.ir.tensor import Tensor
from glfuse.module.tables import integers


@converts("SHAPE")
def _shape(reader: Reader) -> Tensor:
    return Tensor.constant(np.array(reader.input().shape, reader.declared[0].dtype))


@converts("RANK")
def _rank(reader: Reader) -> Tensor:
    return Tensor.constant(np.array(reader.input().rank, reader.declared[0].dtype))


@converts("ZEROS_LIKE")
def _zeros_like(reader: Reader) -> Tensor:
    return Tensor.constant(np.zeros(reader.input().shape, reader.input().value_dtype))


@converts("BROADCAST_ARGS")
def _broadcast_args(reader: Reader) -> Tensor:
    shapes = reader.integers(0), reader.integers(1)
    rank = max(map(len, shapes))
    pairs = list(zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True))
    require(all(a == b or 1 in (a, b) for a, b in pairs), f"the shapes {shapes} do not broadcast")
    sizes = [b if a == 1 else a for a, b in pairs]
    return Tensor.constant(np.array(sizes, reader.declared[0].dtype))


@converts("RANGE")
def _range(reader: Reader) -> Tensor:
    start, limit, step = (reader.constant(position).ravel()[:1].sum() for position in range(3))
    require(step and 0 <= (limit - start) / step < 1 << 24, "its range is endless or too long")
    return Tensor.constant(np.arange(start, limit, step).astype(reader.declared[0].dtype))


@converts("RESHAPE")
def _reshape(reader: Reader) -> Tensor:
    x, target = reader.input(), reader.optional(1)
    if target is not None and target.rank == 1 and target.dtype.kind == "i":
        shape = reader.integers(1)
    else:
        shape = integers(getattr(reader.options, "newShape", None))
        shape = () if shape == (0,) else shape  # how old converters spell a scalar
    if shape.count(-1) == 1:
        shape = with_size(shape, shape.index(-1), x.size // max(-math.prod(shape), 1))
    return reader.reshape(x, shape)


@converts("SQUEEZE")
def _squeeze(reader: Reader) -> Tensor:
    x = reader.input()
    named = {axis_of(a, x.rank) for a in integers(getattr(reader.options, "squeezeDims", None))}
    axes = named or {axis for axis, size in enumerate(x.shape) if size == 1}
    return reader.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@converts("EXPAND_DIMS")
def _expand_dims(reader: Reader) -> Tensor:
    return _expanded(reader, reader.input(), reader.integers(1, 1)[0])


def _expanded(reader: Reader, x: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, x.rank + 1)
    return reader.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@converts("TRANSPOSE")
def _transpose(reader: Reader) -> Tensor:
    x = reader.input()
    permutation = tuple(axis_of(axis, x.rank) for axis in reader.integers(1, x.rank))
    require(len(set(permutation)) == x.rank, f"{list(permutation)} is not a permutation")
    return reader.transpose(x, permutation)


@converts("CONCATENATION")
def _concatenation(reader: Reader) -> Tensor:
    return reader.activated(_joined(reader, reader.inputs()))


@converts("PACK")
def _pack(reader: Reader) -> Tensor:
    return _joined(
        reader, [_expanded(reader, x, reader.option("axis", 0)) for x in reader.inputs()]
    )


def _joined(reader: Reader, operands: Sequence[Tensor]) -> Tensor:
    first = operands[0]
    axis = axis_of(reader.option("axis", 0), first.rank)
    require_one_dtype(*operands)
    for x in operands:
        fits = x.rank == first.rank and with_size(x.shape, axis, first.shape[axis]) == first.shape
        require(fits, f"it cannot join {first.describe()} and {x.describe()} along axis {axis}")
    shape = with_size(first.shape, axis, sum(x.shape[axis] for x in operands))
    return reader.emit(ops.Concat(axis), operands, shape)


def _sliced(reader: Reader, x: Tensor, ranges: Sequence[range]) -> Tensor:
    for taken, size in zip(ranges, x.shape, strict=True):
        inside = not taken or (0 <= taken[0] < size and 0 <= taken[-1] < size)
        require(inside, f"its {taken} lies outside {x.describe()}")
    op = ops.Slice(tuple(taken.start for taken in ranges), tuple(taken.step for taken in ranges))
    return reader.emit(op, [x], [len(taken) for taken in ranges])


def _pieces(reader: Reader, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    fits = sum(sizes) == x.shape[axis] and min(sizes, default=-1) >= 0
    require(fits, f"{x.describe()} does not split into {list(sizes)} along axis {axis}")
    whole = [range(size) for size in x.shape]
    return [
        _sliced(reader, x, [*whole[:axis], range(end - size, end), *whole[axis + 1 :]])
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


@converts("SPLIT")
def _split(reader: Reader) -> list[Tensor]:
    x, count = reader.input(1), len(reader.declared)
    axis = axis_of(reader.integers(0, 1)[0], x.rank)
    return _pieces(reader, x, axis, [x.shape[axis] // count] * count)


@converts("SPLIT_V")
def _split_v(reader: Reader) -> list[Tensor]:
    x, sizes = reader.input(), reader.integers(1)
    axis = axis_of(reader.integers(2, 1)[0], x.rank)
    if -1 in sizes:
        sizes = with_size(sizes, sizes.index(-1), x.shape[axis] - sum(sizes) - 1)
    return _pieces(reader, x, axis, sizes)


@converts("UNPACK")
def _unpack(reader: Reader) -> list[Tensor]:
    x = reader.input()
    axis = axis_of(reader.option("axis", 0), x.rank)
    pieces = _pieces(reader, x, axis, [1] * len(reader.declared))
    return [reader.reshape(piece, x.shape[:axis] + x.shape[axis + 1 :]) for piece in pieces]


@converts("SLICE")
def _slice(reader: Reader) -> Tensor:
    x = reader.input()
    if reader.input(1).data is None:
        return _slice_at(reader, x, reader.input(1, rank=1))
    bounds = zip(reader.integers(1, x.rank), reader.integers(2, x.rank), x.shape, strict=True)
    return _sliced(reader, x, [range(a, end if n == -1 else a + n) for a, n, end in bounds])


def _slice_at(reader: Reader, x: Tensor, starts: Tensor) -> Tensor:
    sizes, axes = reader.integers(2, x.rank), tuple(range(x.rank))
    supported(-1 not in sizes, "its size depends on a start that is known only at run time")
    return reader.gather(Gather(axes, (), axes, 0, sizes), x, starts)


@converts("DYNAMIC_UPDATE_SLICE")
def _update_slice(reader: Reader) -> Tensor:
    x = reader.input()
    update, starts = reader.input(1, x.rank), reader.input(2, rank=1)
    require_one_dtype(x, update)
    room = [size - taken for size, taken in zip(x.shape, update.shape, strict=True)]
    require(min(room, default=0) >= 0, f"{update.describe()} does not fit into {x.describe()}")
    fits = starts.dtype.kind == "i" and starts.size == x.rank
    require(fits, f"it needs {x.rank} integer starts, not {starts.describe()}")
    if not update.size or not any(room):
        return update if update.size else x
    if starts.data is None:
        return reader.emit(xla.DynamicUpdateSlice(), [x, update, starts], x.shape)
    return _spliced(reader, x, update, np.clip(reader.integers(2), 0, room).tolist())


def _spliced(reader: Reader, x: Tensor, update: Tensor, starts: list[int], axis: int = 0) -> Tensor:
    """What lies before and after the update along one axis is kept, and so on inside it."""
    if x.shape == update.shape:
        return update
    start, end = starts[axis], starts[axis] + update.shape[axis]
    is_last = x.shape[axis + 1 :] == update.shape[axis + 1 :]
    inside = update
    if not is_last:
        inside = _spliced(
            reader, reader.take(x, axis, start, end - start), update, starts, axis + 1
        )
    before = [reader.take(x, axis, 0, start)] if start else []
    after = [reader.take(x, axis, end, x.shape[axis] - end)] if end < x.shape[axis] else []
    return reader.concat([*before, inside, *after], axis)


@converts("REVERSE_V2")
def _reverse(reader: Reader) -> Tensor:
    x = reader.input()
    axes = {axis_of(axis, x.rank) for axis in reader.integers(1)}
    ranges = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(x.shape)]
    return _sliced(reader, x, ranges)


@converts("STRIDED_SLICE")
def _strided_slice(reader: Reader) -> Tensor:
    x, begins = reader.input(), reader.integers(1)
    ends, steps = reader.integers(2, len(begins)), reader.integers(3, len(begins))
    require(all(steps), "a stride is zero")

    def masked(name: str, entry: int) -> bool:
        return bool(reader.option(f"{name}Mask", 0) >> entry & 1)

    entries = range(len(begins))
    indexed = sum(not (masked("ellipsis", i) or masked("newAxis", i)) for i in entries)
    require(indexed <= x.rank, f"it indexes {indexed} axes of {x.describe()}")
    remaining, skipped = list(x.shape), x.rank - indexed
    ranges: list[range] = []
    shape: list[int] = []
    for i, begin, end, step in zip(entries, begins, ends, steps, strict=True):
        if masked("ellipsis", i):
            ranges += map(range, remaining[:skipped])
            shape += remaining[:skipped]
            remaining, skipped = remaining[skipped:], 0
        elif masked("newAxis", i):
            shape.append(1)
        elif masked("shrinkAxis", i):
            size = remaining.pop(0)
            start = 0 if masked("begin", i) else begin + size * (begin < 0)
            ranges.append(range(start, start + 1))
        else:
            end += begin * reader.option("offset", False)
            bounds = None if masked("begin", i) else begin, None if masked("end", i) else end
            ranges.append(range(remaining.pop(0))[slice(*bounds, step)])
            shape.append(len(ranges[-1]))
    result = _sliced(reader, x, [*ranges, *map(range, remaining)])
    shape += remaining
    return result if tuple(shape) == result.shape else reader.reshape(result, shape)


@converts("PAD", "PADV2", "MIRROR_PAD")
def _pad(reader: Reader) -> Tensor:
    x = reader.input()
    amounts = reader.integers(1, 2 * x.rank)
    op, operands = ops.Pad(amounts[::2]), [x]
    if reader.origin.name == "MIRROR_PAD":
        symmetric = reader.option("mode", 0)
        op = ops.Pad(op.before, "symmetric" if symmetric else "reflect")
        fits = all(n < x.shape[i // 2] + symmetric for i, n in enumerate(amounts))
        require(fits, f"it mirrors more than {x.describe()} has")
    elif fill := reader.optional(2):
        require(fill.size == 1, "its fill value must be one number")
        require_one_dtype(x, fill)
        if fill.data is None:
            operands.append(fill)
        else:
            op = ops.Pad(op.before, value=fill.data.item())
    return reader.emit(op, operands, _padded_shape(x.shape, amounts))


def _padded_shape(shape: Shape, amounts: Shape) -> Shape:
    require(min(amounts, default=0) >= 0, f"its padding {list(amounts)} is negative")
    return tuple(map(sum, zip(shape, amounts[::2], amounts[1::2], strict=True)))


@converts("TILE")
def _tile(reader: Reader) -> Tensor:
    x = reader.input()
    times = reader.integers(1, x.rank)
    return reader.emit(ops.Tile(), [x], [n * k for n, k in zip(x.shape, times, strict=True)])


@converts("BROADCAST_TO", "FILL")
def _broadcast_to(reader: Reader) -> Tensor:
    source, target = (1, 0) if reader.origin.name == "FILL" else (0, 1)
    x, shape = reader.input(source), reader.integers(target)
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    fits = x.rank <= len(shape) and all(old in (1, new) for old, new in pairs)
    require(fits, f"{x.describe()} does not broadcast to {list(shape)}")
    return reader.emit(ops.Tile(), [x], shape)


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _blocks(reader: Reader) -> Tensor:
    x, n = reader.input(rank=4), reader.option("blockSize")
    batch, height, width, channels = x.shape
    complaint = f"blocks of {n} do not divide {x.describe()}"
    if reader.origin.name == "DEPTH_TO_SPACE":
        require(n > 0 and channels % (n * n) == 0, complaint)
        shape = batch, height * n, width * n, channels // (n * n)
        return reader.emit(ops.DepthToSpace((n, n)), [x], shape)
    require(n > 0 and height % n == width % n == 0, complaint)
    shape = batch, height // n, width // n, channels * n * n
    return reader.emit(ops.SpaceToDepth((n, n)), [x], shape)


def _spatial_blocks(reader: Reader) -> tuple[Tensor, Shape, Shape]:
    """The operand, the block, and the padding or crop of every axis."""
    x, block = reader.input(), reader.integers(1)
    require(len(block) < x.rank and min(block, default=0) > 0, f"its block {block} is not usable")
    rest = (0, 0) * (x.rank - 1 - len(block))
    return x, block, (0, 0, *reader.integers(2, 2 * len(block)), *rest)


@converts("SPACE_TO_BATCH_ND")
def _space_to_batch(reader: Reader) -> Tensor:
    x, block, amounts = _spatial_blocks(reader)
    x = reader.emit(ops.Pad(amounts[::2]), [x], _padded_shape(x.shape, amounts))
    count, rest = len(block), x.shape[1 + len(block) :]
    outer = [size // n for size, n in zip(x.shape[1:], block, strict=False)]
    split = [size for pair in zip(outer, block, strict=True) for size in pair]
    x = reader.reshape(x, (x.shape[0], *split, *rest))
    end = 2 * count + 1
    moved = reader.transpose(x, (*range(2, end, 2), 0, *range(1, end, 2), *range(end, x.rank)))
    return reader.reshape(moved, (x.shape[0] * math.prod(block), *outer, *rest))


@converts("BATCH_TO_SPACE_ND")
def _batch_to_space(reader: Reader) -> Tensor:
    x, block, crops = _spatial_blocks(reader)
    count, batch = len(block), x.shape[0] // math.prod(block)
    split = reader.reshape(x, (*block, batch, *x.shape[1:]))
    paired = [axis for i in range(count) for axis in (count + 1 + i, i)]
    moved = reader.transpose(split, (count, *paired, *range(2 * count + 1, split.rank)))
    spatial = [size * n for size, n in zip(x.shape[1:], block, strict=False)]
    whole = reader.reshape(moved, (batch, *spatial, *x.shape[1 + count :]))
    bounds = zip(crops[::2], crops[1::2], whole.shape, strict=True)
    return _sliced(reader, whole, [range(before, size - after) for before, after, size in bounds])
