"""Arranges weights in the order in which kernels fetch them."""

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import LANES, Array
from glfuse.ir.tensor import FLOAT32, Tensor


def padded_to(values: Array, multiple: int, axis: int = 0) -> Array:
    widths = [(0, 0)] * values.ndim
    widths[axis] = 0, -values.shape[axis] % multiple
    return np.pad(values, widths)


def grouped_by_output(op: ops.Weighted, slices: int, with_bias: bool) -> Tensor:
    """For each group of output slices: its biases, then by tap, input slice, output slice and
    input lane, the weights of four output channels. Input lanes past the last are left out.
    """
    channels, _, _, depth = op.weights.shape
    weights = padded_to(op.weights.reshape(channels, -1, depth), slices * LANES)
    groups, taps = len(weights) // (slices * LANES), weights.shape[1]
    weights = weights.reshape(groups, slices, LANES, taps, depth).transpose(0, 3, 1, 4, 2)
    whole = depth - depth % LANES
    body = weights[:, :, :, :whole].reshape(groups, taps, slices, whole // LANES, LANES * LANES)
    pieces = body.swapaxes(2, 3), weights[:, :, :, whole:]
    blocks = np.concatenate([piece.reshape(groups, taps, -1) for piece in pieces], 2)
    blocks = blocks.reshape(groups, -1)
    if with_bias:
        bias = np.zeros(channels, FLOAT32) if op.bias is None else op.bias
        blocks = np.hstack([padded_to(bias, slices * LANES).reshape(groups, -1), blocks])
    return Tensor.constant(blocks.astype(FLOAT32, copy=False).ravel(), "weights")
