"""The TFLite operator for each layer with weights. Those that were 8-bit integers stay so."""

from dataclasses import replace

import numpy as np

from glfuse.editing.editor import options
from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.tensor import INT32, Tensor
from glfuse.lowering.export.builtins import Call, whole_numbers, window_fields
from glfuse.lowering.file_ops import Builtin
from glfuse.lowering.rewriting import floats

_INT8 = np.dtype(np.int8)
_LARGEST_STEP = 127
# The oldest version of each operator that has the feature; the delegate takes them all.
_KEEPS_AXES, _DILATED_DEPTHWISE, _PER_CHANNEL_INT8, _BIASED_TRANSPOSED = 5, 2, 3, 3
_DYNAMIC_RANGE = 9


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
    builtin, operands = _layer(op, x, output, weights, _stored(bias.astype(INT32), units))
    return replace(builtin, version=max(builtin.version, _PER_CHANNEL_INT8)), operands


def dynamic_range_layer(op: ops.Weighted, x: Tensor, output: Tensor, scale: Array) -> Call | None:
    """A fully connected layer in floats, with 8-bit weights of one scale."""
    if not isinstance(op, ops.FullyConnected) or (steps := as_steps(op.weights, scale)) is None:
        return None
    builtin, (_, _, bias) = float_layer(op, x, output)
    builtin.options.asymmetricQuantizeInputs = True
    return replace(builtin, version=_DYNAMIC_RANGE), [x, _stored(steps[:, 0, 0], scale), bias]


def _layer(op: ops.Weighted, x: Tensor, output: Tensor, weights: Tensor, bias: Tensor) -> Call:
    def arranged(values: Array) -> Tensor:
        return replace(weights, shape=values.shape, data=values)

    assert weights.data is not None
    if isinstance(op, ops.FullyConnected):
        builtin = Builtin(
            "FULLY_CONNECTED", options("FullyConnected", keepNumDims=True), _KEEPS_AXES
        )
        return builtin, [x, arranged(weights.data[:, 0, 0]), bias]
    fields = window_fields(op.window)
    if isinstance(op, ops.TransposedConvolution):
        builtin = Builtin("TRANSPOSE_CONV", options("TransposeConv", **fields), _BIASED_TRANSPOSED)
        return builtin, [whole_numbers(output.shape), weights, x, bias]
    fields["dilationHFactor"], fields["dilationWFactor"] = op.window.dilation
    if isinstance(op, ops.Depthwise):
        multiplier = output.shape[3] // x.shape[3]
        table = options("DepthwiseConv2D", depthMultiplier=multiplier, **fields)
        version = _DILATED_DEPTHWISE if max(op.window.dilation) > 1 else 1
        builtin = Builtin("DEPTHWISE_CONV_2D", table, version)
        return builtin, [x, arranged(weights.data.swapaxes(0, 3)), bias]
    return Builtin("CONV_2D", options("Conv2D", **fields)), [x, weights, bias]
