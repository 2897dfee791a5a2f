"""The TFLite operator for each layer with weights. Those that were 8-bit integers stay so."""

from dataclasses import replace

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.tensor import INT32, Tensor
from glfuse.module.operators import Builtin
from glfuse.module.tables import options
from glfuse.rewriting.export.builtins import Call, whole_numbers, window_fields
from glfuse.rewriting.rule import floats

_INT8 = np.dtype(np.int8)
_LARGEST_STEP = 127


def as_steps(weights: Array, scales: Array) -> Array | None:
    """The weights as 8-bit multiples of their output channels' scales, if they are that."""
    if len(scales) not in (1, len(weights)) or not scales.all():
        return None
    steps = weights / scales[:, None, None, None]
    whole = np.rint(steps)
    fits = np.abs(steps - whole).max() < 1e-3 and np.abs(whole).max() <= _LARGEST_STEP
    return whole.astype(_INT8) if fits else None


def _stored(steps: Array, scales: Array) -> Tensor:
    return replace(Tensor.constant(steps, "weights"), scales=scales)


def float_layer(op: ops.Weighted, x: Tensor, output: Tensor) -> Call:
    bias = np.zeros(len(op.weights)) if op.bias is None else op.bias
    return _layer(op, x, output, floats(op.weights), floats(bias))


def integer_layer(op: ops.Weighted, x: Tensor, output: Tensor, scales: Array) -> Call | None:
    """From a quantized tensor to another."""
    steps = as_steps(op.weights, scales)
    is_dense = isinstance(op, ops.FullyConnected)
    if steps is None or not x.quantization or not x.dtype == output.dtype == _INT8:
        return None
    if is_dense and len(scales) > 1:  # only a convolution may have a scale for each channel
        op = ops.Convolution(op.weights, op.bias)
    units = x.quantization.scale * scales
    bias = np.rint((np.zeros(len(steps)) if op.bias is None else op.bias) / units)
    weights = _stored(steps, scales)
    return _layer(op, x, output, weights, _stored(bias.astype(INT32), units))


def dynamic_range_layer(op: ops.Weighted, x: Tensor, output: Tensor, scale: Array) -> Call | None:
    """A fully connected layer in floats, with 8-bit weights of one scale."""
    if not isinstance(op, ops.FullyConnected) or (steps := as_steps(op.weights, scale)) is None:
        return None
    builtin, (_, _, bias) = float_layer(op, x, output)
    builtin.options.asymmetricQuantizeInputs = True
    return builtin, [x, _stored(steps[:, 0, 0], scale), bias]


def _layer(op: ops.Weighted, x: Tensor, output: Tensor, weights: Tensor, bias: Tensor) -> Call:
    def arranged(values: Array) -> Tensor:
        return replace(weights, shape=values.shape, data=values)

    assert weights.data is not None
    if isinstance(op, ops.FullyConnected):
        keeps_axes = output.shape[:-1] == x.shape[:-1] and x.rank != 2
        builtin = Builtin("FULLY_CONNECTED", options("FullyConnected", keepNumDims=keeps_axes))
        return builtin, [x, arranged(weights.data[:, 0, 0]), bias]
    fields = window_fields(op.window)
    if isinstance(op, ops.TransposedConvolution):
        builtin = Builtin("TRANSPOSE_CONV", options("TransposeConv", **fields))
        return builtin, [whole_numbers(output.shape), weights, x, bias]
    fields["dilationHFactor"], fields["dilationWFactor"] = op.window.dilation
    if isinstance(op, ops.Depthwise):
        multiplier = output.shape[3] // x.shape[3]
        table = options("DepthwiseConv2D", depthMultiplier=multiplier, **fields)
        builtin = Builtin("DEPTHWISE_CONV_2D", table)
        return builtin, [x, arranged(weights.data.swapaxes(0, 3)), bias]
    return Builtin("CONV_2D", options("Conv2D", **fields)), [x, weights, bias]
