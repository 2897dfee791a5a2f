"""Layers that the delegate refuses for their groups or their batch."""

from dataclasses import replace

from glfuse.faults.operators import LSTM_UNITS
from glfuse.faults.weighted import DEPTH_MULTIPLIER_GARBLED, GROUPS_IGNORED, IMPLICIT_FLATTEN
from glfuse.ir import ops
from glfuse.ir.groups import ungrouped
from glfuse.ir.layout import divide_up, divisors, with_size
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.rule import Site, rule
from glfuse.rewriting.rules.views import are_maps, rows_as_map
from glfuse.targets.planner.operations import replay

_MOST_CONVOLUTIONS = 32  # for one grouped one; with more groups, some share one, zeros between


@rule(
    ops.FullyConnected,
    "kept its input's axes, and dropped them with a RESHAPE",
    cures=[IMPLICIT_FLATTEN],
)
def keep_leading_axes(site: Site, op: ops.FullyConnected) -> Tensor | None:
    x, depth = site.x, op.weights.shape[3]
    if x.rank != 3 or site.output.rank == 3 or (x.shape[0], x.shape[2]) != (1, depth):
        return None
    return site.again([x], with_size(x.shape, 2, len(op.weights)))


@rule(
    ops.FullyConnected,
    "reshaped its input to rows as wide as its weights",
    cures=[IMPLICIT_FLATTEN],
)
def rows_on_maps(site: Site, op: ops.FullyConnected) -> Tensor | None:
    depth, channels = op.weights.shape[3], len(op.weights)
    if are_maps(site) and site.x.shape[3] == depth:
        return None
    rows = site.x.shape if site.x.shape[-1:] == (depth,) else (site.x.size // depth, depth)
    shape = rows_as_map(rows)
    return site.again([site.reshape(site.x, shape)], with_size(shape, 3, channels))


@rule(ops.Convolution, "gave its groups convolutions of their own", cures=[GROUPS_IGNORED])
def split_groups(site: Site, op: ops.Convolution) -> Tensor | None:
    x, depth, shape = site.x, op.weights.shape[3], site.output.shape
    if (groups := x.shape[3] // depth) == 1:
        return None
    if depth == 1:
        return site.emit(ops.Depthwise(op.weights, op.bias, op.window), [x], shape)
    count = max(n for n in divisors(groups) if n <= _MOST_CONVOLUTIONS)
    if count < groups:  # 0 times an infinity of another group is NaN
        site.needs_finite(x)
    reads, writes = x.shape[3] // count, shape[3] // count
    pieces = []
    for n in range(count):
        channels = slice(n * writes, (n + 1) * writes)
        bias = None if op.bias is None else op.bias[channels]
        layer = ops.Convolution(ungrouped(op.weights[channels], reads), bias, op.window)
        part = site.take(x, 3, n * reads, reads)
        pieces.append(site.emit(layer, [part], with_size(shape, 3, writes)))
    return site.concat(pieces, 3)


@rule(
    ops.Depthwise,
    "repeated its input channels in place of a depth multiplier",
    cures=[DEPTH_MULTIPLIER_GARBLED],
)
def repeat_channels(site: Site, op: ops.Depthwise) -> Tensor | None:
    x, channels = site.x, len(op.weights)
    if x.shape[3] in (1, channels):
        return None
    column = site.reshape(x, (1, x.size // x.shape[3], x.shape[3], 1))
    repeated = site.expand(column, with_size(column.shape, 3, channels // x.shape[3]))
    x = site.reshape(repeated, with_size(x.shape, 3, channels))
    if site.stored:
        return site.emit_stored(site.stored.with_operands({0: x}).with_options(depthMultiplier=1))
    return site.again([x], site.output.shape)


@rule(ops.Op, "stacked the items of its batch into one map")
def stack_batch(site: Site, op: ops.Op) -> Tensor | None:
    """Where no result reads across the border of two items, or those that do can be cut away."""
    slides = isinstance(op, ops.Convolution | ops.Depthwise) or (
        isinstance(op, ops.Pool) and not op.window.is_padded
    )
    if not (slides or isinstance(op, ops.SpaceToDepth | ops.DepthToSpace)) or are_maps(site):
        return None
    (batch, height, width, channels), shape = site.x.shape, site.output.shape
    if not isinstance(op, ops.Weighted | ops.Pool):
        stacked = site.reshape(site.x, (1, batch * height, width, channels))
        return site.again([stacked], (1, batch * shape[1], *shape[2:]))
    window = op.window
    (top, left), (bottom, right), stride = window.before, window.after, window.stride[0]
    pitch = divide_up(top + height + bottom, stride)  # rows of results from one item to the next
    item = pitch * stride, left + width + right, channels
    padded = site.emit(ops.Pad((0, top, left, 0)), [site.x], (batch, *item))
    stacked = site.reshape(padded, (1, batch * item[0], *item[1:]))
    bare = replace(window, before=(0, 0), after=(0, 0))
    result = site.again([stacked], bare.output_shape(stacked.shape, shape[3]), window=bare)
    result = site.pad_end(result, with_size(result.shape, 1, batch * pitch))
    return site.take(site.reshape(result, (batch, pitch, *shape[2:])), 1, 0, shape[1])


@rule(ops.Op, "moved its batch into the channels")
def batch_as_channels(site: Site, op: ops.Op) -> Tensor | None:
    if not isinstance(op, ops.Pool | ops.Resize) or are_maps(site):
        return None
    batch, *sides, channels = site.output.shape
    x = site.reshape(
        site.transpose(site.x, (1, 2, 0, 3)), (1, *site.x.shape[1:3], batch * channels)
    )
    result = site.again([x], (1, *sides, batch * channels))
    return site.transpose(site.reshape(result, (*sides, batch, channels)), (2, 0, 1, 3))


@rule(ops.TransposedConvolution, "gave each item of its batch an operator of its own")
def split_batch(site: Site, op: ops.TransposedConvolution) -> Tensor | None:
    if are_maps(site):
        return None
    batch, shape = site.x.shape[0], with_size(site.output.shape, 0, 1)
    return site.concat([site.again([site.take(site.x, 0, n, 1)], shape) for n in range(batch)])


@rule(Stored, "wrote its cell out with elementwise operators", cures=[LSTM_UNITS])
def write_out_cell(site: Site, stored: Stored) -> list[Tensor]:
    operator = stored.operator
    operands = [x for x in operator.inputs if x]
    return [*replay(operator.parts, operands, operator.outputs)(site, *operands)]


RULES = (rows_on_maps, split_groups, repeat_channels, stack_batch, batch_as_channels, split_batch)
