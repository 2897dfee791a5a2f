"""Convolutions whose weights are known only at run time, as products with each window's pixels."""

import math

from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.layout import Shape, with_size
from glfuse.ir.tensor import Tensor


def convolution(builder: Builder, x: Tensor, weights: Tensor, window: ops.Window) -> Tensor:
    """`weights` are (output channel, height, width, input channel of a group)."""
    channels, depth = weights.shape[::3]
    groups, shape = x.shape[3] // depth, window.output_shape(x.shape, channels)
    pixels, patches = math.prod(shape[:3]), _patches(builder, x, window)
    if groups > 1:
        split = builder.reshape(patches, (pixels, window.taps, groups, depth))
        patches = builder.transpose(split, (2, 0, 1, 3))
    left = builder.reshape(patches, (groups, pixels, window.taps * depth))
    right = builder.reshape(weights, (groups, channels // groups, window.taps * depth))
    product = builder.emit(ops.MatMul(False, True), [left, right], (groups, pixels, right.shape[1]))
    return builder.reshape(builder.transpose(product, (1, 0, 2)) if groups > 1 else product, shape)


def depthwise(builder: Builder, x: Tensor, weights: Tensor, window: ops.Window) -> Tensor:
    """`weights` are (1, height, width, output channel)."""
    channels, depth = weights.shape[3], x.shape[3]
    shape = window.output_shape(x.shape, channels)
    pixels, spread = math.prod(shape[:3]), (1,) * (channels > depth)
    patches = builder.reshape(_patches(builder, x, window), (pixels, window.taps, depth, *spread))
    taps = builder.reshape(weights, (window.taps, depth, *(channels // depth for _ in spread)))
    products = builder.elementwise("mul", patches, taps)
    sums = builder.emit(ops.Reduce("sum", (1,)), [products], (pixels, *products.shape[2:]))
    return builder.reshape(sums, shape)


def transposed(
    builder: Builder, x: Tensor, weights: Tensor, window: ops.Window, shape: Shape
) -> Tensor:
    """A plain convolution with reversed weights, over the input with zeros between its pixels."""
    (batch, height, width, depth), (down, across) = x.shape, window.stride
    single = builder.reshape(x, (batch, height, 1, width, 1, depth))
    spaced = builder.pad_end(single, (batch, height, down, width, across, depth))
    x = builder.reshape(spaced, (batch, height * down, width * across, depth))
    reach = [taps - 1 for taps in window.size]
    spans = [shape[1 + axis] + reach[axis] for axis in range(2)]
    sides = (reach[a] + max(x.shape[1 + a], window.before[a] + shape[1 + a]) for a in range(2))
    x = builder.emit(ops.Pad((0, *reach, 0)), [x], (batch, *sides, depth))
    x = builder.emit(ops.Slice((0, *window.before, 0), (1,) * 4), [x], (batch, *spans, depth))
    mirrored = builder.emit(ops.Slice((0, *reach, 0), (1, -1, -1, 1)), [weights], weights.shape)
    return convolution(builder, x, mirrored, ops.Window(window.size))


def _patches(builder: Builder, x: Tensor, window: ops.Window) -> Tensor:
    """The output's map, with each window's rows, columns and channels along the last axis."""
    target = window.output_shape(x.shape, 0)
    if window.is_padded:
        sides = (x.shape[1 + a] + window.before[a] + window.after[a] for a in range(2))
        x = builder.emit(ops.Pad((0, *window.before, 0)), [x], (x.shape[0], *sides, x.shape[3]))
    for axis in (2, 1):
        step, shape = with_size((1,) * 4, axis, window.stride[axis - 1]), x.shape
        starts = range(0, window.reach(axis - 1), window.dilation[axis - 1])
        slices = (ops.Slice(with_size((0,) * 4, axis, start), step) for start in starts)
        taps = [builder.emit(op, [x], with_size(shape, axis, target[axis])) for op in slices]
        x = builder.concat(taps, 3)
    return x
