"""Reductions become pools and convolutions; products go by halving."""

from functools import partial, reduce

import numpy as np

from glfuse.faults.axes import MEAN_MISPLACED
from glfuse.faults.operators import MAX_POOL_FLOOR, TILED_MEAN
from glfuse.ir import ops
from glfuse.ir.layout import divide_up, divisors, with_size
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.rule import Site, rule
from glfuse.rewriting.rules.views import View, are_maps

_LARGEST_WINDOW = 1 << 15  # some drivers cut long loops short
_MOST_TAPS = 256  # of one pool: one thread adds them all, in half floats on a phone
_MOST_TERMS = 32  # of one depthwise sum, each of which takes a weight for every channel


@rule(ops.Reduce, "reshaped it to rank 4, with a first axis of 1")
def reduction_on_maps(site: Site, op: ops.Reduce) -> Tensor | None:
    if (view := _view_of(site.x, op)) is None:
        return None
    x = site.reshape(site.x, view.shape(site.x.shape))
    axes = sorted({view.axis(axis) for axis in op.axes if site.x.shape[axis] > 1})
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return site.again([x], shape, axes=tuple(axes))


@rule(ops.Reduce, "kept its axes, and dropped them with a RESHAPE", cures=[MEAN_MISPLACED])
def keep_reduced_axes(site: Site, op: ops.Reduce) -> Tensor | None:
    kept = tuple(1 if axis in op.axes else size for axis, size in enumerate(site.x.shape))
    if kept == site.output.shape:
        return None
    if site.stored:  # so that a quantized one rounds as before
        return site.emit_stored(site.stored.with_options(keepDims=True), kept)
    return site.again([site.x], kept)


@rule(ops.Pool, "wrote it as the MAXIMUM of slices", cures=[MAX_POOL_FLOOR])
def pool_as_maxima(site: Site, op: ops.Pool) -> Tensor:
    """Along one axis after the other. Where the window overhangs, it takes the edge again."""
    x, window = site.x, op.window
    for side, axis in enumerate((1, 2)):
        size, count, stride = x.shape[axis], site.output.shape[axis], window.stride[side]
        edges = site.take(x, axis, 0, 1), site.take(x, axis, size - 1, 1)
        pieces = [edges[0]] * window.before[side] + [x] + [edges[1]] * window.after[side]
        padded, shape = site.concat(pieces, axis), with_size(x.shape, axis, count)
        steps = with_size((1,) * 4, axis, stride)
        taps = (
            site.emit(ops.Slice(with_size((0,) * 4, axis, tap), steps), [padded], shape)
            for tap in range(window.size[side])
        )
        x = reduce(partial(site.elementwise, "maximum"), taps)
    return x


def _view_of(x: Tensor, op: ops.Reduce) -> View | None:
    roles = [axis in op.axes if size > 1 else None for axis, size in enumerate(x.shape)]
    return View.merging(x.shape, roles)


@rule(ops.Reduce, "wrote it as MULs of slices")
def product_by_halves(site: Site, op: ops.Reduce) -> Tensor | None:
    if op.function != "prod":
        return None
    x = site.x
    for axis in op.axes:
        while (size := x.shape[axis]) > 1:
            half = size // 2
            pairs = site.elementwise("mul", *(site.take(x, axis, n, half) for n in (0, half)))
            x = site.concat([pairs, site.take(x, axis, size - 1, 1)], axis) if size % 2 else pairs
    return x


@rule(ops.Reduce, "wrote it as a pool or a convolution")
def reduction_as_windows(site: Site, op: ops.Reduce) -> Tensor | None:
    x, function = site.x, op.function
    if x.dtype != FLOAT32 or ((function, op.axes) == ("mean", (1, 2)) and are_maps(site)):
        return None
    if function == "min":
        negated = site.again([site.elementwise("neg", x)], site.output.shape, function="max")
        return site.elementwise("neg", negated)
    if (view := _view_of(x, op)) is None:
        *others, last = (axis for axis in op.axes if x.shape[axis] > 1)
        partly = site.again([x], with_size(x.shape, last, 1), axes=(last,))
        return site.again([partly], site.output.shape, axes=tuple(others))
    axes = {view.axis(axis) for axis in op.axes if x.shape[axis] > 1}
    x = site.reshape(x, view.shape(x.shape))
    for axis in sorted(axes - {3}):
        if function == "sum":
            x = _summed(site, x, axis)
        else:
            x = _pooled(site, x, function == "max", axis, x.shape[axis])
    _, height, width, channels = x.shape
    if 3 not in axes:
        return x
    if function == "max":
        return _pooled(site, site.reshape(x, (1, height, width * channels, 1)), True, 2, channels)
    weights = np.full((1, 1, 1, channels), 1 if function == "sum" else 1 / channels, FLOAT32)
    return site.emit(ops.Convolution(weights, None), [x], (1, height, width, 1))


def _window(axis: int, taps: int) -> ops.Window:
    size = (taps, 1) if axis == 1 else (1, taps)
    return ops.Window(size, size)


def _summed(site: Site, x: Tensor, axis: int) -> Tensor:
    """By weights of 1 and not by a mean, so that a count comes out whole."""
    while (count := x.shape[axis]) > 1:
        left = divide_up(count, _MOST_TERMS)
        window = _window(axis, divide_up(count, left))
        x = site.pad_end(x, with_size(x.shape, axis, left * window.taps))
        layer = ops.Depthwise(np.ones((x.shape[3], *window.size, 1), FLOAT32), None, window)
        x = site.emit(layer, [x], with_size(x.shape, axis, left))
    return x


def _pooled(site: Site, x: Tensor, is_max: bool, axis: int, count: int) -> Tensor:
    """The maximum or the mean of every `count` neighbours along the height or the width."""
    while count > 1:
        factors = divisors(count)[1:]
        taps = max((n for n in factors if n <= _MOST_TAPS), default=factors[0])
        pool = ops.Pool("max" if is_max else "mean", _window(axis, taps))
        x = site.emit(pool, [x], with_size(x.shape, axis, x.shape[axis] // taps))
        count //= taps
    return x


@rule(Stored, "replaced it with AVERAGE_POOL_2D", cures=[TILED_MEAN])
def mean_as_pool(site: Site, stored: Stored) -> Tensor:
    x, (batch, height, width, channels) = site.x, site.x.shape
    if x.quantization != site.output.quantization:  # a quantized pool does not rescale
        site.description = "reshaped its input to one row, which is not tiled"
        row = site.reshape(x, (batch, 1, height * width, channels))
        return site.emit_stored(stored.with_operands({0: row}))
    for window in ((8, 8), None) if x.layout.pixels > _LARGEST_WINDOW else (None,):
        rows, columns = window or x.shape[1:3]
        pool = ops.Pool("mean", ops.Window((rows, columns), (rows, columns)))
        x = site.emit_like(x, pool, [x], pool.window.output_shape(x.shape, channels))
    return x


RULES = (product_by_halves, reduction_as_windows)
