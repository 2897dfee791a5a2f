"""Expresses every operator through those that have a portable kernel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce, singledispatch

import numpy as np

from glfuse.faults.precision import FINER_STEPS, QUANTIZATION_ROUNDING
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.deferred import zero_padded
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import MAX_ITERATIONS
from glfuse.ir.layout import LANES, divide_up, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.ir.trace import Trace
from glfuse.native.lowering.xla import parts_of
from glfuse.reference import evaluate_operator

_MOST_CONCAT_OPERANDS = 8
_MOST_REDUCTION_STEPS = 1024  # in one invocation, before a reduction is done in stages
_STEPS_PER_PART = 256
_MOST_SOFTMAX_SLICES = 8  # of a row that one invocation holds; a longer one is reduced in steps
_MOST_PRODUCT_STEPS = MAX_ITERATIONS // 2


def lower(graph: Graph[Operator], trace: Trace) -> Graph[Operator]:
    return graph.with_nodes(part for node in graph for part in _lowered(node, trace))


def _lowered(node: Operator, trace: Trace) -> Iterator[Operator]:
    if not any(tensor.size for tensor in node.outputs):
        return
    if isinstance(node.op, ops.Foreign | ops.Unrunnable):
        yield node
        return
    if not node.output.quantization and (replacement := parts_of(node)) is not None:
        for part in replacement:
            yield from _lowered(part, trace)
        return
    parts = Builder.replacing(node)  # the last of them writes the node's output
    rounds = trace.emulates(QUANTIZATION_ROUNDING, node)
    if node.output.quantization and node.label != "quantize":
        _quantized(parts, node, 1 if rounds else FINER_STEPS)
    elif isinstance(node.op, ops.Weighted) and node.op.integer_sum and rounds:
        _integer_sum(node.op, node.op.integer_sum, parts, node)
    elif node.inputs and not any(tensor.size for tensor in node.inputs):
        (values,) = evaluate_operator(node, [np.zeros(t.shape, t.dtype) for t in node.inputs])
        parts.elementwise("copy", Tensor.constant(values.astype(node.output.value_dtype)))
    else:
        expand(node.op, parts, node, *node.inputs)
    if not parts.nodes:
        yield node
        return
    parts.nodes[-1] = replace(parts.nodes[-1], outputs=node.outputs)
    for part in parts.nodes:
        yield from _lowered(part, trace)


def _total(parts: Builder, terms: Sequence[Tensor]) -> Tensor:
    return reduce(lambda a, b: parts.elementwise("add", a, b), terms)


def _quantized(parts: Builder, node: Operator, finer: int) -> None:
    grid = node.output.quantization
    assert grid
    limits = np.iinfo(node.output.dtype)
    low, high = (finer * (end - grid.zero_point) for end in (limits.min, limits.max))
    steps = {"scale": grid.scale / finer, "low": low, "high": high}
    real = parts.emit(node.op, node.inputs, node.output.shape, FLOAT32)
    parts.elementwise(ops.Elementwise("quantize", steps), real)


def _integer_sum(op: ops.Weighted, exact: ops.IntegerSum, parts: Builder, node: Operator) -> None:
    """Recover the integer before rounding it, so that the order of a sum cannot tip a tie.

    One tipped tie spreads through a deep network, and changes its outputs by many steps.
    """
    total = parts.emit(replace(op, integer_sum=None), node.inputs, node.output.shape)
    for factor in (1 / exact.units, exact.units / exact.scale):
        total = parts.elementwise(
            "round", parts.elementwise("mul", total, Tensor.constant(factor.astype(FLOAT32)))
        )
    parts.elementwise("mul", total, exact.scale)


@singledispatch
def expand(op: ops.Op, parts: Builder, node: Operator, *inputs: Tensor) -> None:
    """Emit the parts of `op`; none, if it has a kernel as it is."""


@expand.register
def _read_variable(op: ops.ReadVariable, parts: Builder, node: Operator, initial: Tensor) -> None:
    parts.elementwise("copy", initial)


@expand.register
def _reduce(op: ops.Reduce, parts: Builder, node: Operator, x: Tensor) -> None:
    steps = math.prod(op.extents(x.shape))
    if not op.axes:
        parts.elementwise("copy", x)
    elif op.function == "mean":
        total = parts.emit(replace(op, function="sum"), [x], node.output.shape)
        parts.elementwise("div", total, math.prod(x.shape[axis] for axis in op.axes))
    elif op.parts == 1 and steps > _MOST_REDUCTION_STEPS:
        count = divide_up(steps, _STEPS_PER_PART)
        partial = parts.emit(replace(op, parts=count), [x], (count, *node.output.shape))
        parts.emit(ops.Reduce(op.function, (0,)), [partial], node.output.shape)


@expand.register
def _softmax(op: ops.Softmax, parts: Builder, node: Operator, x: Tensor) -> None:
    if x.layout.slices <= _MOST_SOFTMAX_SLICES:
        return
    last, kept = (x.rank - 1,), (*x.shape[:-1], 1)
    logits = x if op.beta == 1 else parts.elementwise("mul", x, op.beta)
    shifted = parts.elementwise(
        "subtract", logits, parts.emit(ops.Reduce("max", last), [logits], kept)
    )
    powers = parts.elementwise("exp", shifted)
    total = parts.emit(ops.Reduce("sum", last), [powers], kept)
    if op.logarithm:
        parts.elementwise("subtract", shifted, parts.elementwise("log", total))
    else:
        parts.elementwise("div", powers, total)


@expand.register
def _cumulative_sum(op: ops.CumulativeSum, parts: Builder, node: Operator, x: Tensor) -> None:
    """Each round adds a copy shifted twice as far as the last."""
    size = x.shape[op.axis]

    def shifted(y: Tensor, distance: int) -> Tensor:
        kept = parts.take(y, op.axis, distance * op.reverse, size - distance)
        before = with_size((0,) * x.rank, op.axis, distance * (not op.reverse))
        return parts.emit(ops.Pad(before), [kept], x.shape)

    sums = shifted(x, 1) if op.exclusive else parts.elementwise("copy", x)
    for round_number in range((size - 1).bit_length()):
        sums = parts.elementwise("add", sums, shifted(sums, 1 << round_number))


@expand.register
def _concat(op: ops.Concat, parts: Builder, node: Operator, *inputs: Tensor) -> None:
    if len(inputs) > _MOST_CONCAT_OPERANDS:
        runs = [
            inputs[i:][:_MOST_CONCAT_OPERANDS] for i in range(0, len(inputs), _MOST_CONCAT_OPERANDS)
        ]
        parts.concat([parts.concat(run, op.axis) for run in runs], op.axis)


@expand.register
def _pool(op: ops.Pool, parts: Builder, node: Operator, x: Tensor) -> None:
    is_global = op.window.size == x.shape[1:3] and not op.window.is_padded
    if is_global and len(node.outputs) == 1:
        parts.emit(ops.Reduce(op.function, (1, 2)), [x], node.output.shape)


@expand.register
def _matmul(op: ops.MatMul, parts: Builder, node: Operator, left: Tensor, right: Tensor) -> None:
    def swapped(x: Tensor) -> Tensor:
        if x.data is not None:
            return Tensor.constant(x.data.mT, x.name)
        return parts.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))

    if op != ops.MatMul():
        left = swapped(left) if op.transpose_left else left
        parts.emit(
            ops.MatMul(), [left, swapped(right) if op.transpose_right else right], node.output.shape
        )
    elif right.data is not None and right.rank == 2:
        parts.emit(ops.FullyConnected(right.data.T[:, None, None], None), [left], node.output.shape)
    elif left.layout.slices > _MOST_PRODUCT_STEPS:
        pairs = [
            [parts.take(left, left.rank - 1, *half), parts.take(right, right.rank - 2, *half)]
            for half in _halves(left.shape[-1])
        ]
        _total(parts, [parts.emit(op, pair, node.output.shape) for pair in pairs])


def _halves(depth: int) -> list[tuple[int, int]]:
    """The start and size of two runs of whole slices."""
    first = divide_up(depth, 2 * LANES) * LANES
    return [(0, first), (first, depth - first)]


def _split_if_too_deep(op: ops.Weighted, parts: Builder, node: Operator, x: Tensor) -> None:
    if x.layout.slices > 1 and op.window.taps * x.layout.slices > _MOST_PRODUCT_STEPS:
        terms = []
        for start, size in _halves(x.shape[-1]):
            weights = op.weights[..., start : start + size]
            half = replace(op, weights=weights, bias=None if start else op.bias)
            terms.append(
                parts.emit(half, [parts.take(x, x.rank - 1, start, size)], node.output.shape)
            )
        _total(parts, terms)


@expand.register
def _fully_connected(op: ops.FullyConnected, parts: Builder, node: Operator, x: Tensor) -> None:
    rows = (*node.output.shape[:-1], op.weights.shape[3])
    if x.shape != rows:
        parts.emit(op, [parts.reshape(x, rows)], node.output.shape)
    else:
        _split_if_too_deep(op, parts, node, x)


@expand.register
def _convolution(op: ops.Convolution, parts: Builder, node: Operator, x: Tensor) -> None:
    channels, _, _, depth = op.weights.shape
    if x.shape[3] == depth:
        _split_if_too_deep(op, parts, node, x)
    elif depth == 1:
        parts.emit(ops.Depthwise(op.weights, op.bias, op.window), [x], node.output.shape)
    else:
        groups, results = x.shape[3] // depth, []
        for group, members in enumerate(np.arange(channels).reshape(groups, -1)):
            single = replace(
                op, weights=op.weights[members], bias=None if op.bias is None else op.bias[members]
            )
            source = parts.take(x, 3, group * depth, depth)
            results.append(parts.emit(single, [source], (*node.output.shape[:3], len(members))))
        parts.emit(ops.Concat(3), results, node.output.shape)


@expand.register
def _depthwise(op: ops.Depthwise, parts: Builder, node: Operator, x: Tensor) -> None:
    channels = len(op.weights)
    if channels > x.shape[3]:
        column = parts.reshape(x, (*x.shape, 1))
        repeated = parts.emit(ops.Tile(), [column], (*x.shape, channels // x.shape[3]))
        parts.emit(op, [parts.reshape(repeated, (*x.shape[:3], channels))], node.output.shape)


@expand.register
def _transposed(op: ops.TransposedConvolution, parts: Builder, node: Operator, x: Tensor) -> None:
    """A plain convolution computes each stride-sized block of the output as channels."""
    channels, height, width, depth = op.weights.shape
    (down, across), (top, left) = op.window.stride, op.window.before
    rows, columns = divide_up(height, down), divide_up(width, across)
    taps = zero_padded(op.weights, (channels, rows * down, columns * across, depth))
    taps = taps.reshape(channels, rows, down, columns, across, depth)[:, ::-1, :, ::-1]
    weights = taps.transpose(2, 4, 0, 1, 3, 5).reshape(-1, rows, columns, depth)
    batch, *size, _ = node.output.shape
    tall = max(divide_up(size[0] + top, down), x.shape[1])
    wide = max(divide_up(size[1] + left, across), x.shape[2])
    after = tall - x.shape[1], wide - x.shape[2]
    window = ops.Window((rows, columns), before=(rows - 1, columns - 1), after=after)
    bias = None if op.bias is None else np.tile(op.bias, down * across)
    blocks = parts.emit(
        ops.Convolution(weights, bias, window), [x], (batch, tall, wide, len(weights))
    )
    spread = ops.DepthToSpace((down, across))
    whole = parts.emit(spread, [blocks], (batch, tall * down, wide * across, channels))
    if whole.shape != node.output.shape:
        parts.emit(ops.Slice((0, top, left, 0), (1,) * 4), [whole], node.output.shape)
