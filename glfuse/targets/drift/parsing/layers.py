"""Operators with weights or windows, and reductions."""

from dataclasses import replace
from typing import Literal

import numpy as np

from glfuse.faults import weighted
from glfuse.faults.padding import TRANSPOSE_CONV_PADDING
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.layout import LANES, Array, Shape, with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.operations import ComputedWeights, Opaque, Split
from glfuse.targets.drift.parsing.context import ParseContext, parses
from glfuse.targets.gl.parsing import spread
from glfuse.targets.gl.parsing.weighted import has_same_padding, same_padding

_REDUCTIONS = {
    "ARG_MAX": "max_index",
    "MEAN": "reduce_mean",
    "REDUCE_ALL": "reduce_all",
    "REDUCE_ANY": "reduce_any",
    "REDUCE_MAX": "reduce_maximum",
    "REDUCE_MIN": "reduce_minimum",
    "REDUCE_PROD": "reduce_product",
    "SUM": "reduce_sum",
}
_SUMS: dict[str, Literal["mean", "prod", "sum"]] = {
    "reduce_mean": "mean",
    "reduce_product": "prod",
    "reduce_sum": "sum",
}


def _weighted(context: ParseContext) -> ops.Weighted | None:
    """None if the weights are an operand."""
    found = (part.op for part in context.operator.parts if isinstance(part.op, ops.Weighted))
    return next(found, None) if len(context.runtime_operands) == 1 else None


def _keeps_integers(context: ParseContext) -> bool:
    """Whether it runs as a dense layer on int8 weights; other weights become floats on loading."""
    x, weights = context.in_file(0), context.in_file(1)
    if weights.scales is None:
        return False
    return weights.rank == 2 or (x.dtype != "uint8" and weights.shape[1:3] == (1, 1))


def _note_bias(context: ParseContext) -> None:
    _, weights, bias, *_ = *context.operator.inputs, None
    if not (weights and bias):
        return
    # A convolution takes the weights that a DEQUANTIZE unpacks; a dense layer does not.
    is_unpacked = context.maps[weights].data is not None
    is_convolution = context.operator.origin.name != "FULLY_CONNECTED"
    has_bias = context.is_stored(bias)
    if has_bias != (context.is_stored(weights) or (is_unpacked and is_convolution)):
        which = "weights are" if has_bias else "bias is"
        effect = Effect.WRONG_NUMBERS if has_bias else Effect.FAILED
        words = f"has a bias, and its {which} not constant"
        context.hazard(weighted.RUNTIME_OPERAND_BIAS, words, effect)


@parses("CONV_2D")
def _convolution(context: ParseContext) -> None:
    x, op = context.operand(0), _weighted(context)
    if op is None:
        steps = ("strideH", "strideW", "dilationHFactor", "dilationWFactor")
        is_pointwise = (
            context.in_file(1).shape[1:3] == (1, 1) and max(map(context.option, steps)) <= 1
        )
        context.emit("convolution", ComputedWeights(is_pointwise), [x, context.operand(1)])
    elif _keeps_integers(context):
        _as_dense_layer(context, op, x)
    elif op.weights.shape[::3] == (x.shape[3], 1):
        context.emit("depthwise_conv", ops.Depthwise(op.weights, op.bias, op.window), [x])
    else:
        _in_groups(context, ops.Convolution(op.weights, op.bias, op.window), x)
    context.activate()
    _note_bias(context)


def _as_dense_layer(context: ParseContext, op: ops.Weighted, x: Tensor) -> None:
    result = context.emit("fully_connected_int8", None, [x])
    words = "has int8 weights of 1x1, so it runs as a dense layer"
    if any(step > 1 < side for step, side in zip(op.window.stride, result.shape[1:3], strict=True)):
        context.hazard(weighted.STRIDE_IGNORED, f"{words}, without its stride")
    if x.shape[3] != op.weights.shape[3]:
        context.hazard(weighted.GROUPS_IGNORED, f"{words}, without its groups")


def _in_groups(context: ParseContext, op: ops.Convolution, x: Tensor) -> None:
    """Groups that are not whole slices get a convolution each."""
    channels, _, _, depth = op.weights.shape
    groups = x.shape[3] // depth
    width = channels // groups
    if groups == 1 or depth % LANES == width % LANES == 0:
        context.emit("convolution", op, [x])
        return
    pieces = [context.scratch(f"group{n}", with_size(x.shape, 3, depth)) for n in range(groups)]
    context.add("split", Split(), [x], pieces)
    part = replace(op, weights=op.weights[:width], bias=None)
    shape = with_size(context.result.shape, 3, width)
    results = [context.emit("convolution", part, [piece], shape) for piece in pieces]
    context.emit("concat", ops.Concat(3), results)


@parses("DEPTHWISE_CONV_2D")
def _depthwise(context: ParseContext) -> None:
    op = _weighted(context)
    context.emit("depthwise_conv", op, [context.operand(0)] if op else context.operands()[:2])
    context.activate()
    _note_bias(context)


@parses("TRANSPOSE_CONV", "Convolution2DTransposeBias")
def _transposed(context: ParseContext) -> None:
    op = _weighted(context) or ComputedWeights(is_pointwise=False)
    context.emit("conv_transposed", op, context.runtime_operands[::-1])
    if isinstance(layer := context.op, ops.TransposedConvolution):
        _note_transposed_padding(context, layer.window)
    if context.option("fusedActivationFunction"):
        context.hazard(weighted.ACTIVATION_IGNORED, "drops its activation")


def _note_transposed_padding(context: ParseContext, window: ops.Window) -> None:
    if not has_same_padding(context.operator):
        return
    sides = context.operator.parts[0].inputs[0].shape[1:3]
    before = tuple(total // 2 for total in same_padding(window, sides))
    if before != window.before:
        words = f"pads its top and left by {before}, not {window.before}"
        context.hazard(TRANSPOSE_CONV_PADDING, words)


@parses("FULLY_CONNECTED")
def _dense(context: ParseContext) -> None:
    x, layer = context.operand(0), _weighted(context)
    if layer and _keeps_integers(context):
        context.emit("fully_connected_int8", None, [x])
    else:
        _dense_of_floats(context, x, layer)
    context.activate(0)
    _note_bias(context)
    _note_flattening(context)


def _note_flattening(context: ParseContext) -> None:
    x, weights = context.in_file(0), context.in_file(1)
    depth, result = weights.shape[1], context.operator.outputs[0]
    drops_axes = result.rank < x.rank and x.size > x.shape[0] * x.shape[-1]
    if x.rank < 2 or x.shape[-1] != depth or (_keeps_integers(context) and drops_axes):
        words = f"does not flatten {list(x.shape)} to rows of {depth}"
        context.hazard(weighted.IMPLICIT_FLATTEN, words)


def _dense_of_floats(context: ParseContext, x: Tensor, layer: ops.Weighted | None) -> None:
    shape = with_size(x.shape, 3, context.in_file(1).shape[0])
    label, operands = "fully_connected", [x]
    op: ops.Op = ComputedWeights(is_pointwise=True)
    if layer is None:
        operands.append(context.operand(1))
    elif x.shape[1:3] == (1, 1):
        op = ops.FullyConnected(_blank_weights(x, shape), layer.bias)
    else:
        label, op = "convolution", ops.Convolution(_blank_weights(x, shape), layer.bias)
    if shape == context.result.shape:
        context.emit(label, op, operands)
    else:
        context.reshape(context.emit(label, op, operands, shape))


def _blank_weights(x: Tensor, result: Shape) -> Array:
    """A plan needs no values. The file's may not fit, since it ignores flattening and adj_y."""
    return np.broadcast_to(np.float32(0), (result[3], 1, 1, x.shape[3]))


@parses("BATCH_MATMUL")
def _matrix_product(context: ParseContext) -> None:
    matrix = context.in_file(1)
    if context.is_stored(matrix) and matrix.rank == 2:
        x = context.operand(0)
        layer = ops.FullyConnected(_blank_weights(x, context.result.shape), None)
        context.emit("fully_connected", layer, [x])
        return
    operands = [
        x if x.shape[0] == 1 else context.reshape(x, _in_one_batch(context.in_file(n).shape))
        for n, x in enumerate(context.operands())
    ]
    op = ops.MatMul(bool(context.option("adjX")), bool(context.option("adjY")))
    if context.result.shape[0] == 1:
        context.emit("batched_matmul", op, operands)
    else:
        shape = _in_one_batch(context.operator.outputs[0].shape)
        context.reshape(context.emit("batched_matmul", op, operands, shape))
    if operands[0] is operands[1]:
        words = "multiplies a tensor with itself"
        context.hazard(weighted.MATMUL_SAME_OPERAND, words, Effect.FAILED)


def _in_one_batch(shape: Shape) -> Shape:
    batch, height, width, channels = spread(shape, 1)
    return (1, 1, batch, channels) if len(shape) == 2 else (1, batch * height, width, channels)


@parses("AVERAGE_POOL_2D", "MAX_POOL_2D", "MaxPoolingWithArgmax2D")
def _pool(context: ParseContext) -> None:
    results = [context.maps[tensor] for tensor in context.operator.outputs]
    context.add("pooling_2d", context.op or Opaque(), [context.operand(0)], results)
    context.activate()


@parses(*_REDUCTIONS)
def _reduction(context: ParseContext) -> None:
    x, rank = context.operand(0), context.in_file(0).rank
    reduced = {axis % max(rank, 1) for axis in context.integers(1)}
    marks = spread(tuple(axis in reduced for axis in range(rank)), False)
    axes = tuple(axis for axis in range(4) if marks[axis])
    label = _REDUCTIONS[context.operator.origin.name]
    op = ops.Reduce(_SUMS[label], axes) if label in _SUMS else None
    if context.option("keepDims"):
        context.emit(label, op, [x])
    else:
        shape = tuple(1 if marks[axis] else size for axis, size in enumerate(x.shape))
        context.reshape(context.emit(label, op, [x], shape))


@parses("LSTM")
def _lstm(context: ParseContext) -> None:
    """The basic cell. The full one has variable tensors, which it refuses."""
    activation, state, joined, gates = (context.maps[tensor] for tensor in context.operator.outputs)
    context.add("concat", ops.Concat(3), [context.operand(0), context.operand(1)], [joined])
    context.add("fully_connected", Opaque(), [joined], [gates])
    context.add("lstm", Opaque(), [gates, context.operand(4)], [state, activation])
