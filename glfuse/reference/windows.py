"""Convolutions and pools."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Array, Shape
from glfuse.reference.registry import Operands, compute

Selection = tuple[slice, slice, slice]

_BAND_ELEMENTS = 1 << 16


def _taps(window: ops.Window, shape: Shape) -> Iterator[tuple[int, int, Selection]]:
    """For each tap, the pixels of the padded map that it meets at the positions of `shape`."""
    for row, column in np.ndindex(*window.size):
        rows, columns = (
            slice(tap * gap, tap * gap + count * stride, stride)
            for tap, gap, count, stride in zip(
                (row, column), window.dilation, shape[1:3], window.stride, strict=True
            )
        )
        yield row, column, (slice(None), rows, columns)


def _padded(x: Array, window: ops.Window, fill: float = 0) -> Array:
    if not any((*window.before, *window.after)):
        return x
    widths = [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)]
    return np.pad(x, widths, constant_values=fill)


def _with_bias(op: ops.Weighted, total: Array) -> Array:
    if op.bias is not None:
        total += op.bias
    return total


def _bands(total: Array) -> Iterator[Selection]:
    """A few rows at a time, so that the sum over the taps stays in the cache."""
    rows = max(_BAND_ELEMENTS // max(total[:, :1].size, 1), 1)
    for start in range(0, total.shape[1], rows):
        yield slice(None), slice(start, start + rows), slice(None)


def _canvas(window: ops.Window, source: Shape, shape: Shape) -> tuple[Array, Array]:
    """Zeros large enough to scatter every window of `source` into, and the output within them."""
    top, left = window.before
    height, width = (
        source[1 + axis] * window.stride[axis] + window.reach(axis) + shape[1 + axis]
        for axis in (0, 1)
    )
    canvas = np.zeros((shape[0], top + height, left + width, shape[3]))
    return canvas, canvas[:, top : top + shape[1], left : left + shape[2]]


@compute.register
def _convolution(op: ops.Convolution, operands: Operands, shape: Shape) -> Array:
    x, total = _padded(operands[0], op.window), np.zeros(shape)
    filters = np.asarray(op.weights)
    groups = x.shape[3] // filters.shape[3]
    parts = np.split(x, groups, 3), np.split(filters, groups), np.split(total, groups, 3)
    for source, weights, target in zip(*parts, strict=True):
        taps = [
            (source[met], weights[:, row, column].astype(float).T)
            for row, column, met in _taps(op.window, shape)
        ]
        for band, (pixels, matrix) in product(_bands(target), taps):
            rows = pixels[band].reshape(target[band][..., 0].size, len(matrix))
            target[band] += (rows @ matrix).reshape(target[band].shape)
    return _with_bias(op, total)


@compute.register
def _depthwise(op: ops.Depthwise, operands: Operands, shape: Shape) -> Array:
    x, total = _padded(operands[0], op.window), np.zeros(shape)
    if shape[3] != x.shape[3]:
        x = x.repeat(shape[3] // x.shape[3], 3)
    weights = np.asarray(op.weights)
    taps = [
        (x[met], weights[:, row, column, 0].astype(float))
        for row, column, met in _taps(op.window, shape)
    ]
    for band, (pixels, factors) in product(_bands(total), taps):
        total[band] += pixels[band] * factors
    return _with_bias(op, total)


@compute.register
def _transposed(op: ops.TransposedConvolution, operands: Operands, shape: Shape) -> Array:
    x, weights = operands[0], np.asarray(op.weights)
    canvas, result = _canvas(op.window, x.shape, shape)
    for row, column, met in _taps(op.window, x.shape):
        canvas[met] += np.tensordot(x, weights[:, row, column].astype(float), (3, 1))
    return _with_bias(op, result)


@compute.register
def _fully_connected(op: ops.FullyConnected, operands: Operands, shape: Shape) -> Array:
    matrix = np.asarray(op.weights)[:, 0, 0].astype(float)
    return _with_bias(op, operands[0].reshape(-1, matrix.shape[1]) @ matrix.T)


@compute.register
def _pool(op: ops.Pool, operands: Operands, shape: Shape) -> list[Array]:
    taps = [met for _, _, met in _taps(op.window, shape)]
    if op.function == "mean":
        x = _padded(operands[0], op.window)
        inside = _padded(np.ones_like(operands[0][..., :1]), op.window)
        return [np.asarray(sum(x[met] for met in taps) / sum(inside[met] for met in taps))]
    x = _padded(operands[0], op.window, -np.inf)
    largest, places = np.full(shape, -np.inf), np.zeros(shape)
    for place, met in enumerate(taps):
        places[x[met] > largest] = place
        largest = np.maximum(largest, x[met])
    return [largest, places]


@compute.register
def _max_unpool(op: ops.MaxUnpool, operands: Operands, shape: Shape) -> Array:
    values, places = operands
    canvas, result = _canvas(op.window, values.shape, shape)
    # Where windows overlap, the later input pixel wins; it meets a place with an earlier tap.
    for place, (_, _, met) in reversed(list(enumerate(_taps(op.window, values.shape)))):
        canvas[met] = np.where(np.trunc(places) == place, values, canvas[met])
    return result
