"""Operators with weights or windows, and reductions."""

from dataclasses import replace

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import LANES, Array, Shape, with_size
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.hazards.wiring import keeps_integers
from glfuse.targets.drift.operations import ComputedWeights, Opaque, Split
from glfuse.targets.drift.parsing.site import Site, parses
from glfuse.targets.gl.parsing import spread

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


def _weighted(site: Site) -> ops.Weighted | None:
    """None if the weights are an operand."""
    found = (part.op for part in site.operator.parts if isinstance(part.op, ops.Weighted))
    return next(found, None) if len(site.runtime_operands) == 1 else None


@parses("CONV_2D")
def _convolution(site: Site) -> None:
    x, op = site.operand(0), _weighted(site)
    if op is None:
        steps = ("strideH", "strideW", "dilationHFactor", "dilationWFactor")
        is_pointwise = site.in_file(1).shape[1:3] == (1, 1) and max(map(site.option, steps)) <= 1
        site.emit("convolution", ComputedWeights(is_pointwise), [x, site.operand(1)])
    elif keeps_integers(site.operator):
        site.emit("fully_connected_int8", None, [x])
    elif op.weights.shape[::3] == (x.shape[3], 1):
        site.emit("depthwise_conv", ops.Depthwise(op.weights, op.bias, op.window), [x])
    else:
        _in_groups(site, ops.Convolution(op.weights, op.bias, op.window), x)
    site.activate()


def _in_groups(site: Site, op: ops.Convolution, x: Tensor) -> None:
    """Groups that are not whole slices get a convolution each."""
    channels, _, _, depth = op.weights.shape
    groups = x.shape[3] // depth
    width = channels // groups
    if groups == 1 or depth % LANES == width % LANES == 0:
        site.emit("convolution", op, [x])
        return
    pieces = [site.scratch(f"group{n}", with_size(x.shape, 3, depth)) for n in range(groups)]
    site.add("split", Split(), [x], pieces)
    part = replace(op, weights=op.weights[:width], bias=None)
    shape = with_size(site.result.shape, 3, width)
    results = [site.emit("convolution", part, [piece], shape) for piece in pieces]
    site.emit("concat", ops.Concat(3), results)


@parses("DEPTHWISE_CONV_2D")
def _depthwise(site: Site) -> None:
    op = _weighted(site)
    site.emit("depthwise_conv", op, [site.operand(0)] if op else site.operands()[:2])
    site.activate()


@parses("TRANSPOSE_CONV", "Convolution2DTransposeBias")
def _transposed(site: Site) -> None:
    op = _weighted(site) or ComputedWeights(is_pointwise=False)
    site.emit("conv_transposed", op, site.runtime_operands[::-1])


@parses("FULLY_CONNECTED")
def _dense(site: Site) -> None:
    x, layer = site.operand(0), _weighted(site)
    if layer and keeps_integers(site.operator):
        site.emit("fully_connected_int8", None, [x])
        site.activate()
        return
    shape = with_size(x.shape, 3, site.in_file(1).shape[0])
    label, operands = "fully_connected", [x]
    op: ops.Op = ComputedWeights(is_pointwise=True)
    if layer is None:
        operands.append(site.operand(1))
    elif x.shape[1:3] == (1, 1):
        op = ops.FullyConnected(_blank_weights(x, shape), None)
    else:
        label, op = "convolution", ops.Convolution(_blank_weights(x, shape), None)
    if shape == site.result.shape:
        site.emit(label, op, operands)
    else:
        site.reshape(site.emit(label, op, operands, shape))
    site.activate(0)


def _blank_weights(x: Tensor, result: Shape) -> Array:
    """A plan needs no values. The file's may not fit, since it ignores flattening and adj_y."""
    return np.broadcast_to(np.float32(0), (result[3], 1, 1, x.shape[3]))


@parses("BATCH_MATMUL")
def _matrix_product(site: Site) -> None:
    matrix = site.in_file(1)
    if site.is_stored(matrix) and matrix.rank == 2:
        x = site.operand(0)
        layer = ops.FullyConnected(_blank_weights(x, site.result.shape), None)
        site.emit("fully_connected", layer, [x])
        return
    operands = [
        x if x.shape[0] == 1 else site.reshape(x, _in_one_batch(site.in_file(n).shape))
        for n, x in enumerate(site.operands())
    ]
    op = ops.MatMul(bool(site.option("adjX")), bool(site.option("adjY")))
    if site.result.shape[0] == 1:
        site.emit("batched_matmul", op, operands)
    else:
        shape = _in_one_batch(site.operator.outputs[0].shape)
        site.reshape(site.emit("batched_matmul", op, operands, shape))


def _in_one_batch(shape: Shape) -> Shape:
    batch, height, width, channels = spread(shape, 1)
    return (1, 1, batch, channels) if len(shape) == 2 else (1, batch * height, width, channels)


@parses("AVERAGE_POOL_2D", "MAX_POOL_2D", "MaxPoolingWithArgmax2D")
def _pool(site: Site) -> None:
    results = [site.maps[tensor] for tensor in site.operator.outputs]
    site.add("pooling_2d", site.op or Opaque(), [site.operand(0)], results)
    site.activate()


@parses(*_REDUCTIONS)
def _reduction(site: Site) -> None:
    x, given, rank = site.operand(0), site.in_file(1).data, site.in_file(0).rank
    assert given is not None
    reduced = {int(axis) % rank for axis in given.ravel()}
    marks = spread(tuple(axis in reduced for axis in range(rank)), False)
    axes = tuple(axis for axis in range(4) if marks[axis])
    label = _REDUCTIONS[site.operator.origin.name]
    op = ops.Reduce("mean", axes) if label == "reduce_mean" else None
    if site.option("keepDims"):
        site.emit(label, op, [x])
    else:
        shape = tuple(1 if marks[axis] else size for axis, size in enumerate(x.shape))
        site.reshape(site.emit(label, op, [x], shape))


@parses("LSTM")
def _lstm(site: Site) -> None:
    """The basic cell. The full one has variable tensors, which it refuses."""
    activation, state, joined, gates = (site.maps[tensor] for tensor in site.operator.outputs)
    site.add("concat", ops.Concat(3), [site.operand(0), site.operand(1)], [joined])
    site.add("fully_connected", Opaque(), [joined], [gates])
    site.add("lstm", Opaque(), [gates, site.operand(4)], [state, activation])
