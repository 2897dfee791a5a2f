"""Arranges weights in the order in which kernels fetch them. Large ones wait for their upload."""

import numpy as np

from glfuse.ir import ops
from glfuse.ir.deferred import deferred, zero_padded
from glfuse.ir.layout import LANES, Array, divide_up, with_size
from glfuse.ir.tensor import FLOAT32, Tensor


def padded_to(values: Array, multiple: int, axis: int = 0) -> Array:
    size = divide_up(values.shape[axis], multiple) * multiple
    return zero_padded(values, with_size(values.shape, axis, size))


def grouped_by_output(op: ops.Weighted, slices: int, with_bias: bool) -> Tensor:
    """For each group of output slices: its biases, then by tap, input slice, output slice and
    input lane, the weights of four output channels. Input lanes past the last are left out.
    """
    weights, bias = padded_to(op.weights, slices * LANES), None
    if with_bias:
        bias = np.zeros(len(op.weights), FLOAT32) if op.bias is None else op.bias
        bias = padded_to(bias, slices * LANES)
    size = weights.size + (0 if bias is None else bias.size)
    return Tensor.constant(deferred((size,), FLOAT32, _grouped, weights, bias, slices), "weights")


def _grouped(weights: Array, bias: Array | None, slices: int) -> Array:
    channels, height, width, depth = weights.shape
    groups, taps = channels // (slices * LANES), height * width
    weights = weights.reshape(groups, slices, LANES, taps, depth).transpose(0, 3, 1, 4, 2)
    whole = depth - depth % LANES
    body = weights[:, :, :, :whole].reshape(groups, taps, slices, whole // LANES, LANES * LANES)
    pieces = body.swapaxes(2, 3), weights[:, :, :, whole:]
    blocks = np.concatenate([piece.reshape(groups, taps, -1) for piece in pieces], 2)
    blocks = blocks.reshape(groups, -1)
    if bias is not None:
        blocks = np.hstack([bias.reshape(groups, -1), blocks])
    return blocks.astype(FLOAT32, copy=False).ravel()
