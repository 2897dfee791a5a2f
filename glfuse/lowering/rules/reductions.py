"""Reductions become pools and convolutions; products and running sums go by halving."""

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import divide_up, divisors, with_size
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.lowering.rewriting import Site, rule
from glfuse.lowering.rules.views import View, are_maps

_MOST_TAPS = 256  # of one pool: one thread adds them all, in half floats on a phone
_MOST_TERMS = 32  # of one depthwise sum, each of which takes a weight for every channel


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
    if (function, op.axes) == ("mean", (1, 2)) and are_maps(site):
        return None
    if function == "min":
        negated = site.again([site.elementwise("neg", x)], site.output.shape, function="max")
        return site.elementwise("neg", negated)
    roles = [axis in op.axes if size > 1 else None for axis, size in enumerate(x.shape)]
    if (view := View.merging(x.shape, roles)) is None:
        *others, last = (axis for axis in op.axes if x.shape[axis] > 1)
        partial = site.again([x], with_size(x.shape, last, 1), axes=(last,))
        return site.again([partial], site.output.shape, axes=tuple(others))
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


@rule(ops.CumulativeSum, "wrote it as ADDs of shifted copies")
def running_sum_by_doubling(site: Site, op: ops.CumulativeSum) -> Tensor | None:
    x, size = site.x, site.x.shape[op.axis]

    def shifted(x: Tensor, distance: int) -> Tensor:
        kept = site.take(x, op.axis, distance if op.reverse else 0, size - distance)
        before = with_size((0,) * x.rank, op.axis, 0 if op.reverse else distance)
        return site.emit(ops.Pad(before), [kept], x.shape)

    if op.exclusive:
        x = shifted(x, 1) if size > 1 else site.clamp(x, 0, 0)
    for doublings in range((size - 1).bit_length()):
        x = site.elementwise("add", x, shifted(x, 1 << doublings))
    return x


RULES = (product_by_halves, reduction_as_windows, running_sum_by_doubling)
