"""Lays the blocks of a counter-based generator out as a tensor, and advances its counter."""

import math
from collections.abc import Sequence

from glfuse.base.errors import require
from glfuse.ir import xla
from glfuse.ir.builder import Builder
from glfuse.ir.layout import Shape, divide_up, with_size
from glfuse.ir.tensor import INT64, UINT32, UINT64, DType, Tensor

_BLOCK_WORDS = {"philox": 4, "threefry": 2}  # of 32 bits


def random_bits(
    builder: Builder,
    algorithm: xla.Algorithm,
    state: Tensor,
    shape: Shape,
    dtype: DType,
    like_litert: bool = False,
) -> tuple[Tensor, int]:
    """The bits, and how many blocks they use. `state` is the uint64 counter, then the key.

    XLA spreads a Threefry block along one axis. LiteRT fills the rows with its words instead, and
    never carries into the high half of a Philox counter.
    """
    require(dtype.kind in "iu", f"random bits must be integers, not {dtype}")
    width, is_wide = _BLOCK_WORDS[algorithm], dtype.itemsize == 8
    op = xla.RandomBlocks(algorithm, carries=not like_litert)
    if algorithm == "philox" or is_wide or like_litert:
        words = math.prod(shape) * (1 + is_wide)
        count = divide_up(words, width)
        flat = builder.reshape(builder.emit(op, [state], (count, width), UINT32), (count * width,))
        bits = builder.reshape(builder.take(flat, 0, 0, words), (*shape, 2) if is_wide else shape)
        return (builder.bitcast if is_wide else builder.cast)(bits, dtype), count
    sizes = shape or (1,)
    axis = next((a for a, size in enumerate(sizes) if size % 2 == 0), sizes.index(max(sizes)))
    half = with_size(sizes, axis, divide_up(sizes[axis], 2))
    count, rank = math.prod(half), len(half)
    pairs = builder.reshape(builder.emit(op, [state], (count, 2), UINT32), (*half, 2))
    pairs = builder.transpose(pairs, (*range(axis + 1), rank, *range(axis + 1, rank)))
    bits = builder.reshape(pairs, with_size(half, axis, 2 * half[axis]))
    return builder.cast(
        builder.reshape(builder.take(bits, axis, 0, sizes[axis]), shape), dtype
    ), count


def words_of(builder: Builder, state: Tensor) -> list[Tensor]:
    return [builder.take(state, 0, position, 1) for position in range(state.size)]


def advanced(builder: Builder, counter: Sequence[Tensor], step: Tensor | int) -> list[Tensor]:
    """Add a uint64 step to a counter's words, low word first. The last carry is dropped."""
    sums = []
    for position, word in enumerate(counter, 1):
        old = builder.cast(word, UINT64)
        total = builder.apply("add", old, step)
        sums.append(builder.cast(total, word.dtype))
        if position < len(counter):
            step = builder.cast(builder.apply("less", total, old), UINT64)
    return sums


def bit_generator(
    builder: Builder,
    algorithm: xla.Algorithm,
    state: Tensor,
    shape: Shape,
    dtype: DType,
    like_litert: bool = False,
) -> tuple[Tensor, Tensor]:
    """XLA's rng-bit-generator: the new state and the bits. Here the key comes first."""
    require(
        state.dtype in (UINT64, INT64) and state.shape in ((2,), (3,)),
        f"its state must be uint64[2] or uint64[3], not {state.describe()}",
    )
    key, *words = words_of(builder, builder.cast(state, UINT64))
    length = xla.COUNTER_WORDS[algorithm]
    # In a Philox state of two words, the key also serves as the counter's high word.
    start = builder.concat([*[*words, key][:length], key])
    bits, count = random_bits(builder, algorithm, start, shape, dtype, like_litert)
    moving = 1 if like_litert else length
    moved = builder.concat([key, *advanced(builder, words[:moving], count), *words[moving:]])
    return builder.cast(moved, state.dtype), bits
