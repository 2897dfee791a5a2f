"""Groups of operations for which ML Drift has one kernel."""

from glfuse.faults.fusion import ADD_MERGED_INTO_EXTREMUM
from glfuse.ir import ops
from glfuse.ir.layout import LANES, divide_up
from glfuse.ir.ops import Operator
from glfuse.targets.drift.limits import Limits, limits_for
from glfuse.targets.planner.groups import (
    NORMALIZATION,
    REDUCTION_OF_SUM,
    Flaw,
    Group,
    Surroundings,
    centred_normalization,
    has_constant,
    is_mean_of_channels,
    misread,
)

THIN_BLOCK = "thin_block"
_EXTREMA = "reduce_maximum", "reduce_minimum"
_REDUCTIONS = *_EXTREMA, "reduce_mean", "reduce_product", "reduce_sum"
_WITHIN_THIN_BLOCKS = {
    *("abs", "copy", "cos", "elu", "exp", "gelu", "hard_swish", "log", "neg", "prelu", "relu"),
    *("rsqrt", "sigmoid", "sin", "sqrt", "square", "tanh"),
}


def _thin_block(first: Operator, around: Surroundings) -> Group | None:
    """A small convolution, and the pointwise ones that follow it."""
    members: list[Operator] = []
    node: Operator | None = first
    while node and node not in around.done and _fits_thin_block(node, members, around):
        members.append(node)
        node = around.follower(node)
    layers = [member for member in members if isinstance(member.op, ops.Weighted)]
    if len(layers) < 2:
        return None
    del members[members.index(layers[-1]) + 1 :]
    written = {member.output for member in members}
    inputs = [x for member in members for x in member.inputs if x not in written]
    return Group(members, THIN_BLOCK, inputs, is_for_some_gpus=True)


def _fits_thin_block(node: Operator, members: list[Operator], around: Surroundings) -> bool:
    op, limits = node.op, limits_for(around.options)
    if isinstance(op, ops.Depthwise):
        channels = node.inputs[0].shape[3]
        is_small = op.weights.size <= 9 * limits.thin_depthwise_channels
        is_thin = channels == len(op.weights) <= limits.thin_depthwise_channels
        return not members and is_small and is_thin
    if isinstance(op, ops.Convolution):
        return _convolution_fits(node, op, members, limits)
    if members and node.label == "add" and len(node.inputs) == 2:
        carried = members[-1].output
        other = next((x for x in node.inputs if x is not carried), carried)
        writer = around.writer(other)
        is_ready = other.data is None if writer is None else writer in around.done
        return other.shape == carried.shape and is_ready
    return bool(members) and node.label in _WITHIN_THIN_BLOCKS


def _convolution_fits(
    node: Operator, op: ops.Convolution, members: list[Operator], limits: Limits
) -> bool:
    channels, _, _, depth = op.weights.shape
    if depth != node.inputs[0].shape[3] or (members and not op.window.is_pointwise):
        return False
    layers = [*(member.op for member in members if isinstance(member.op, ops.Weighted)), op]
    return (
        sum(isinstance(layer, ops.Convolution) for layer in layers) <= limits.thin_convolutions
        and sum(map(_stored_weights, layers)) * limits.weight_bytes <= limits.thin_bytes
        and channels <= limits.thin_channels
        and op.weights.size <= limits.thin_weights
    )


def _stored_weights(op: ops.Weighted) -> int:
    """With the bias, in whole slices."""
    channels, depth = (LANES * divide_up(size, LANES) for size in op.weights.shape[::3])
    return channels * (1 + op.window.taps * (1 if isinstance(op, ops.Depthwise) else depth))


def _normalization_by_moments(first: Operator, around: Surroundings) -> Group | None:
    """(x - mean(x)) * (rsqrt(mean(square(x)) - square(mean(x)) + epsilon) * ones)."""
    if first.label not in ("reduce_mean", "square"):
        return None
    readers = {node.label: node for node in around.readers(first.inputs[0])}
    mean, square, centre = map(readers.get, ("reduce_mean", "square", "subtract"))
    if not (mean and square and centre) or mean in around.done or square in around.done:
        return None
    of_mean = around.readers(mean.output)
    if not is_mean_of_channels(mean) or len(of_mean) != 2 or centre not in of_mean:
        return None
    squared = next(node for node in of_mean if node is not centre)
    power = around.chain(square, "square reduce_mean subtract")
    scale = around.chain(squared, "square subtract add rsqrt mul mul")
    if not (power and scale) or (power[2], around.follower(centre)) != (scale[1], scale[5]):
        return None
    gain = scale[4].op
    is_ones = isinstance(gain, ops.WithConstant) and bool((gain.constant == 1).all())
    if not (has_constant(scale[2], "scalar") and has_constant(scale[4], "per-channel") and is_ones):
        return None
    minuends = {centre: mean.inputs[0], power[2]: power[1].output}
    flaws = (misread(mean, node) for node, x in minuends.items() if node.inputs[0] is not x)
    members = [mean, centre, *power[:2], *scale]
    return Group(members, NORMALIZATION, mean.inputs, flaw=next(flaws, None))


def _mish(first: Operator, around: Surroundings) -> Group | None:
    members = around.chain(first, "exp add log tanh mul")
    if not members or first.inputs[0] not in members[-1].inputs:
        return None
    one = members[1].op
    if not isinstance(one, ops.WithConstant) or one.constant.ravel().tolist() != [1]:
        return None
    return Group(members, "mish", first.inputs, ops.Elementwise("mish"))


def _reduced_sum(add: Operator, around: Surroundings) -> Group | None:
    if add.label != "add" or len(add.inputs) != 2 or add.inputs[0].shape != add.inputs[1].shape:
        return None
    reduction = around.follower(add)
    if reduction is None or reduction.label not in _REDUCTIONS:
        return None
    flaw = None
    if reduction.label in _EXTREMA:
        flaw = Flaw(ADD_MERGED_INTO_EXTREMUM, reduction, "starts from one operand alone")
    return Group([add, reduction], REDUCTION_OF_SUM, add.inputs, flaw=flaw)


FINDERS = (_thin_block, centred_normalization, _normalization_by_moments, _mish, _reduced_sum)
