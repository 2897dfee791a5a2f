"""The layers and products that ML Drift reads in a way of its own."""

import numpy as np

from glfuse.faults import weighted
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.layout import Array, Shape, with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.parsing import spread
from glfuse.targets.planner.operations import ComputedWeights
from glfuse.targets.planner.parsing import layers
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()


def _keeps_integers(context: ParseContext) -> bool:
    """Whether it runs as a dense layer on int8 weights; other weights become floats on loading."""
    x, weights = context.in_file(0), context.in_file(1)
    if weights.scales is None:
        return False
    return weights.rank == 2 or (x.dtype != "uint8" and weights.shape[1:3] == (1, 1))


def misshapen_operand(context: ParseContext) -> Tensor | None:
    """A DEQUANTIZE lays a constant out by its last axes, and its reader expects a batch first."""
    for x in filter(None, context.operator.inputs):
        held = None if context.is_stored(x) else context.maps.get(x)
        if held and held.data is not None and held.shape != spread(x.shape, 1):
            return x
    return None


def _note_bias(context: ParseContext) -> None:
    _, weights, bias, *_ = *context.operator.inputs, None
    if not (weights and bias) or weights in context.sparse or misshapen_operand(context):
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
    op = layers.stored_layer(context)
    if op and _keeps_integers(context):
        _as_dense_layer(context, op, context.operand(0))
        context.activate()
    else:
        layers.convolution(context)
    _note_bias(context)


def _as_dense_layer(context: ParseContext, op: ops.Weighted, x: Tensor) -> None:
    result = context.emit("fully_connected_int8", None, [x])
    words = "has int8 weights of 1x1, so it runs as a dense layer"
    if any(step > 1 < side for step, side in zip(op.window.stride, result.shape[1:3], strict=True)):
        context.hazard(weighted.STRIDE_IGNORED, f"{words}, without its stride")
    if x.shape[3] != op.weights.shape[3]:
        context.hazard(weighted.GROUPS_IGNORED, f"{words}, without its groups")


@parses("DEPTHWISE_CONV_2D")
def _depthwise(context: ParseContext) -> None:
    layers.depthwise(context)
    _note_bias(context)


@parses("FULLY_CONNECTED")
def _dense(context: ParseContext) -> None:
    x, layer = context.operand(0), layers.stored_layer(context)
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


@parses("ARG_MAX", "REDUCE_ALL", "REDUCE_ANY")
def _reduction(context: ParseContext) -> None:
    name = context.origin.name
    layers.reduce(context, "max_index" if name == "ARG_MAX" else name.lower(), None)
