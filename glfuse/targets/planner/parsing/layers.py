"""Operators with weights or windows, and reductions."""

from dataclasses import replace
from functools import partial
from typing import Literal

from glfuse.faults import weighted
from glfuse.faults.padding import TRANSPOSE_CONV_PADDING
from glfuse.importers.tflite import runtime_weights
from glfuse.importers.tflite.windows import transposed_window
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.layout import LANES, Shape, with_size
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.parsing import spread
from glfuse.targets.gl.parsing.weighted import has_same_padding, same_padding
from glfuse.targets.planner.operations import ComputedWeights, Opaque, Split, replay
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()

_Reduction = Literal["sum", "mean", "max", "min", "prod"]
REDUCTIONS: dict[str, tuple[str, _Reduction]] = {
    "MEAN": ("reduce_mean", "mean"),
    "REDUCE_MAX": ("reduce_maximum", "max"),
    "REDUCE_MIN": ("reduce_minimum", "min"),
    "REDUCE_PROD": ("reduce_product", "prod"),
    "SUM": ("reduce_sum", "sum"),
}


def stored_layer(context: ParseContext) -> ops.Weighted | None:
    """None if the weights are an operand."""
    found = (part.op for part in context.operator.parts if isinstance(part.op, ops.Weighted))
    return next(found, None) if len(context.runtime_operands) == 1 else None


def computed_weights(context: ParseContext, data: int, is_pointwise: bool) -> ComputedWeights:
    """`data` is the position of the operand that the weights, at position 1, are applied to."""
    arithmetic = context.as_in_file([context.in_file(data), context.in_file(1)])
    return ComputedWeights(arithmetic, is_pointwise=is_pointwise)


@parses("CONV_2D")
def convolution(context: ParseContext) -> None:
    x, op = context.operand(0), stored_layer(context)
    if op is None:
        steps = ("strideH", "strideW", "dilationHFactor", "dilationWFactor")
        is_pointwise = (
            context.in_file(1).shape[1:3] == (1, 1) and max(map(context.option, steps)) <= 1
        )
        layer = computed_weights(context, 0, is_pointwise)
        context.emit("convolution", layer, [x, context.operand(1)])
    elif op.weights.shape[::3] == (x.shape[3], 1):
        context.emit("depthwise_conv", ops.Depthwise(op.weights, op.bias, op.window), [x])
    else:
        _in_groups(context, ops.Convolution(op.weights, op.bias, op.window), x)
    context.activate()


def _in_groups(context: ParseContext, op: ops.Convolution, x: Tensor) -> None:
    """Groups that are not whole slices get a convolution each."""
    channels, _, _, depth = op.weights.shape
    groups = x.shape[3] // depth
    width = channels // groups
    if groups == 1 or depth % LANES == width % LANES == 0:
        context.emit("convolution", op, [x])
        return
    pieces = [context.scratch(f"group{n}", with_size(x.shape, 3, depth)) for n in range(groups)]
    context.add("split", Split(3), [x], pieces)
    shape, results = with_size(context.result.shape, 3, width), []
    for number, piece in enumerate(pieces):
        members = slice(number * width, (number + 1) * width)
        bias = None if op.bias is None else op.bias[members]
        part = replace(op, weights=op.weights[members], bias=bias)
        results.append(context.emit("convolution", part, [piece], shape))
    context.emit("concat", ops.Concat(3), results)


@parses("DEPTHWISE_CONV_2D")
def depthwise(context: ParseContext) -> None:
    if op := stored_layer(context):
        context.emit("depthwise_conv", op, [context.operand(0)])
    else:
        arithmetic = context.as_in_file([context.in_file(0), context.in_file(1)])
        context.emit("depthwise_conv", Opaque(arithmetic), context.operands()[:2])
    context.activate()


@parses("TRANSPOSE_CONV", "Convolution2DTransposeBias")
def _transposed(context: ParseContext) -> None:
    data = 2 if context.origin.name == "TRANSPOSE_CONV" else 0
    right = taken = transposed_window(context.operator) if context.op else ops.Window((1, 1))
    if has_same_padding(context.operator):
        # Quirk: it takes SAME padding from the input's size, as a forward convolution would.
        top, left = (total // 2 for total in same_padding(right, context.in_file(data).shape[1:3]))
        taken = replace(right, before=(top, left))
    if stored := stored_layer(context):
        context.emit("conv_transposed", replace(stored, window=taken), context.runtime_operands)
    else:
        op = computed_weights(context, data, is_pointwise=False)
        if taken != right:
            op = replace(op, arithmetic=partial(_transposed_by, taken, context.operator))
        context.emit("conv_transposed", op, context.runtime_operands[::-1])
    if taken != right:
        words = f"pads its top and left by {taken.before}, not {right.before}"
        context.hazard(TRANSPOSE_CONV_PADDING, words)
    if context.option("fusedActivationFunction"):
        context.hazard(weighted.ACTIVATION_IGNORED, "drops its activation")


def _transposed_by(
    window: ops.Window, operator: FileOperator, builder: Builder, x: Tensor, weights: Tensor
) -> list[Tensor]:
    result = runtime_weights.transposed(builder, x, weights, window, operator.outputs[0].shape)
    for bias in filter(None, operator.inputs[3:]):
        result = builder.elementwise("add", result, bias)
    return [result]


@parses("AVERAGE_POOL_2D", "MAX_POOL_2D", "MaxPoolingWithArgmax2D")
def pool(context: ParseContext) -> None:
    results = [context.maps[tensor] for tensor in context.operator.outputs]
    context.add("pooling_2d", context.op or Opaque(), [context.operand(0)], results)
    context.activate()


def reduced_axes(context: ParseContext) -> tuple[int, ...]:
    rank = context.in_file(0).rank
    reduced = {axis % max(rank, 1) for axis in context.integers(1)}
    marks = spread(tuple(axis in reduced for axis in range(rank)), False)
    return tuple(axis for axis in range(4) if marks[axis])


def with_kept_axes(context: ParseContext) -> Shape:
    axes = reduced_axes(context)
    return tuple(1 if axis in axes else size for axis, size in enumerate(context.operand(0).shape))


@parses(*REDUCTIONS)
def _reduction(context: ParseContext) -> None:
    label, function = REDUCTIONS[context.origin.name]
    reduce(context, label, ops.Reduce(function, reduced_axes(context)))


def reduce(context: ParseContext, label: str, op: ops.Op | None) -> None:
    if context.option("keepDims"):
        context.emit(label, op, [context.operand(0)])
    else:
        context.reshape(context.emit(label, op, [context.operand(0)], with_kept_axes(context)))


@parses("LSTM")
def basic_lstm(context: ParseContext) -> None:
    results, parts = context.operator.outputs, context.operator.parts
    activation, state, joined, gates = (context.maps[tensor] for tensor in results)
    layer = Opaque(replay(parts[1:2], results[2:3], results[3:]))
    cell = Opaque(replay(parts[2:], [results[3], context.in_file(4)], results[1::-1]))
    context.add("concat", ops.Concat(3), [context.operand(0), context.operand(1)], [joined])
    context.add("fully_connected", layer, [joined], [gates])
    context.add("lstm", cell, [gates, context.operand(4)], [state, activation])
