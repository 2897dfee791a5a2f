"""Layers, products, pools and means, as the OpenCL back end reads them."""

from dataclasses import replace
from functools import partial

import numpy as np

from glfuse.faults import axes, weighted
from glfuse.faults.broadcasting import OPERAND_NOT_REPEATED
from glfuse.faults.operators import LSTM_UNITS, MAX_POOL_FLOOR, POOL_FLOOR
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.deferred import zero_padded
from glfuse.ir.fault import Effect
from glfuse.ir.layout import LANES, Shape, with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.planner.operations import FlooredPool, Opaque, fitted
from glfuse.targets.planner.parsing import layers
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()


def _emit_unreshaped(context: ParseContext, label: str, op: ops.Op, shape: Shape) -> bool:
    """A kernel computes `shape`, and stores at the same coordinates. Says whether that is right."""
    grid = context.result.shape

    def misplaced(builder: Builder, x: Tensor) -> list[Tensor]:
        return [fitted(builder, builder.emit(op, [x], shape), grid)]

    context.emit(label, op if shape == grid else Opaque(misplaced), [context.operand(0)])
    return shape == grid


def _effect_of_misfit(context: ParseContext) -> Effect:
    """A convolution has a batch only if its input has, and without one cannot store to a batch."""
    lacks_batch = context.operand(0).shape[0] == 1 < context.result.shape[0]
    return Effect.NO_START if lacks_batch else Effect.BROKEN_MEMORY


@parses("DEPTHWISE_CONV_2D")
def _depthwise(context: ParseContext) -> None:
    layers.depthwise(context)
    node, layer = context.nodes[0], layers.stored_layer(context)
    if layer and 1 < node.inputs[0].shape[3] < len(layer.weights):
        context.nodes[0] = replace(node, op=Opaque(partial(_garbled, layer, node.output.shape)))
        words = "reads only its first channel, and with the wrong weights"
        context.hazard(weighted.DEPTH_MULTIPLIER_GARBLED, words)


def _garbled(layer: ops.Weighted, shape: Shape, builder: Builder, x: Tensor) -> list[Tensor]:
    """It takes all the output channels for the multiplier, and lays out too few weights for it."""
    weights, depth = layer.weights, x.shape[3]
    taken = np.pad(weights.ravel(), (0, weights.size * (depth - 1)))[::depth]
    op = ops.Depthwise(taken.reshape(weights.shape), layer.bias, layer.window)
    return [builder.emit(op, [builder.take(x, 3, 0, 1)], shape)]


@parses("FULLY_CONNECTED")
def _dense(context: ParseContext) -> None:
    x, layer = context.operand(0), layers.stored_layer(context)
    shape = with_size(x.shape, 3, context.in_file(1).shape[0])
    if layer is None:
        op, operands = layers.computed_weights(context, 0, True), [x, context.operand(1)]
        if shape == context.result.shape:
            context.emit("convolution", op, operands)
        else:
            context.reshape(context.emit("convolution", op, operands, shape))
        context.activate(0)
        return
    kind = ops.FullyConnected if x.shape[1:3] == (1, 1) else ops.Convolution
    pointwise = kind(layer.weights, layer.bias)
    if not _emit_unreshaped(context, pointwise.label, pointwise, shape):
        words = f"does not flatten {list(context.in_file(0).shape)} to rows of {x.shape[3]}"
        context.hazard(weighted.IMPLICIT_FLATTEN, words, _effect_of_misfit(context))
    context.activate()


@parses("BATCH_MATMUL")
def _matrix_product(context: ParseContext) -> None:
    is_transposed = context.option("adjX") or context.option("adjY")
    fits = _by_constant(context) if context.is_stored(context.in_file(1)) else _of_two(context)
    effect = Effect.WRONG_NUMBERS if fits else _effect_of_misfit(context)
    left, right = (list(context.in_file(position).shape) for position in (0, 1))
    if is_transposed:
        context.hazard(weighted.MATMUL_TRANSPOSE_IGNORED, "ignores adj_x and adj_y", effect)
    elif not fits and len(left) == len(right) > 2:
        words = f"does not repeat {left} and {right} to one batch"
        context.hazard(OPERAND_NOT_REPEATED, words, effect)
    elif not fits:
        words = f"takes the first axes of {left} and {right} for batches"
        context.hazard(axes.FIRST_AXIS_AS_BATCH, words, effect)


def _by_constant(context: ParseContext) -> bool:
    x, matrix, channels = context.operand(0), context.in_file(1).data, context.result.shape[3]
    assert matrix is not None
    depth = x.shape[3]
    weights = zero_padded(matrix[:depth, :channels], (depth, channels))
    layer = ops.Convolution(weights.T[:, None, None], None)
    is_placed = _emit_unreshaped(context, layer.label, layer, with_size(x.shape, 3, channels))
    return is_placed and matrix.shape == (depth, channels)


def _of_two(context: ParseContext) -> bool:
    left, right = operands = context.operands()
    *batch, height, width = context.result.shape
    shapes = (*batch, height, left.shape[3]), (*batch, left.shape[3], width)
    fits = (left.shape, right.shape) == shapes
    op = ops.MatMul() if fits else Opaque(partial(_misread_product, shapes))
    context.emit("batched_matmul", op, operands)
    return fits


def _misread_product(shapes: tuple[Shape, Shape], builder: Builder, *given: Tensor) -> list[Tensor]:
    left, right = (fitted(builder, x, shape) for x, shape in zip(given, shapes, strict=True))
    return [builder.emit(ops.MatMul(), [left, right], with_size(left.shape, 3, right.shape[3]))]


@parses("MEAN")
def _mean(context: ParseContext) -> None:
    """Quirk: unlike the other reductions, it gets no reshape for the axes that it drops."""
    op = ops.Reduce("mean", layers.reduced_axes(context))
    if not _emit_unreshaped(context, "reduce_mean", op, layers.with_kept_axes(context)):
        shape = list(context.operator.outputs[0].shape)
        words = f"stores its result as if its axes were kept, and not as {shape}"
        context.hazard(axes.MEAN_MISPLACED, words, Effect.BROKEN_MEMORY)


@parses("MAX_POOL_2D")
def _max_pool(context: ParseContext) -> None:
    layers.pool(context)
    pool = context.nodes[0]
    op, message = pool.op, f"{context.origin} gives nothing below {POOL_FLOOR}"
    if isinstance(op, ops.Pool) and context.trace.hazard(MAX_POOL_FLOOR, pool, message):
        context.nodes[0] = replace(pool, op=FlooredPool(op.function, op.window))


@parses("LSTM")
def _lstm(context: ParseContext) -> None:
    layers.basic_lstm(context)
    if (units := context.result.shape[3]) % LANES:
        words = f"takes each gate of {units} units to start on a group of {LANES}"
        context.hazard(LSTM_UNITS, words, Effect.BROKEN_MEMORY)
