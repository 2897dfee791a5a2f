"""Sums that pass 65504 or lose their digits lean on means, which every engine adds up in floats."""

import math

import numpy as np

from glfuse.faults.precision import FP16_OVERFLOW, FP16_ROUNDING, OF_RANGE
from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.rewriting.forms import is_quantized
from glfuse.rewriting.rule import Site, rule
from glfuse.rewriting.rules.stable.matching import (
    Mean,
    as_mean,
    operands_of,
    times,
    unrepeated,
    unreshaped,
    without_factors,
)

_AS_MEAN = "took a MEAN in place of the SUM before it"
_SMALL_GAIN = 1024


def _as_mean_and_gain(site: Site, x: Tensor) -> tuple[Tensor, float] | None:
    """If `x` is a SUM, or a multiple of one."""
    node = site.float_source(unreshaped(site, without_factors(site, x)[0]))
    if not (node and isinstance(node.op, ops.Reduce) and node.op.function == "sum"):
        return None
    mean = as_mean(site, x)
    return site.reshape(mean.reduced(site, mean.x), x.shape), mean.gain


@rule(ops.Elementwise, _AS_MEAN, cures=OF_RANGE)
def multiple_of_mean(site: Site, op: ops.Elementwise) -> Tensor | None:
    found = _as_mean_and_gain(site, site.node.output)
    return found and times(site, *found)


@rule(ops.Elementwise, _AS_MEAN, cures=[FP16_OVERFLOW])
def logarithm_of_mean(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "log" or (found := _as_mean_and_gain(site, site.x)) is None:
        return None
    mean, gain = found
    return site.elementwise("add", site.elementwise("log", mean), math.log(gain))


@rule(ops.Elementwise, _AS_MEAN, cures=[FP16_OVERFLOW])
def quotient_of_means(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "div":
        return None
    a, b = site.node.inputs
    above, below = _as_mean_and_gain(site, a), _as_mean_and_gain(site, unrepeated(site, b))
    if below:
        dividend, gain = above or (a, 1)
        quotient = times(site, site.elementwise("div", dividend, below[0]), gain / below[1])
        return site.expand(quotient, site.output.shape)
    if above is None or b.data is not None:
        return None
    mean, gain = above
    if gain <= _SMALL_GAIN:  # a floor of the divisor then stays what it is
        return times(site, site.elementwise("div", mean, b), gain)
    return site.elementwise("div", mean, times(site, b, 1 / gain))


def _is_softmax(site: Site, x: Tensor) -> bool:
    node = site.float_source(unreshaped(site, x))
    if not (node and isinstance(node.op, ops.Softmax)):
        return False
    return not node.op.logarithm and node.output.shape[-1] == x.shape[-1]


def _is_centred(site: Site, x: Tensor) -> bool:
    operands = operands_of(site, x, "subtract")
    return bool(operands and as_mean(site, unrepeated(site, operands[1])).axes)


@rule(ops.MatMul, "took the values' mean off before they are summed", cures=[FP16_ROUNDING])
def centred_attention(site: Site, op: ops.MatMul) -> Tensor | None:
    """A large sum drops its small terms. These weights add up to 1, so it can be kept small."""
    weights, values = site.node.inputs
    if op.transpose_left or not _is_softmax(site, weights):
        return None
    if values.data is not None or values.dtype != weights.dtype or _is_centred(site, values):
        return None
    site.condition = "its values are finite, and masked ones are not far larger than the rest"
    axis = values.rank - (1 if op.transpose_right else 2)
    centre = Mean(values, (axis,), 1).reduced(site, values)
    centred = site.elementwise("subtract", values, centre)
    product = site.again([weights, centred], site.output.shape)
    row = site.reshape(centre, (*values.shape[:-2], 1, product.shape[-1]))
    return site.elementwise("add", product, row)


def cuts_patches(node: Operator) -> bool:
    """Whether it is a convolution of whole tiles, like a vision transformer's first."""
    if not isinstance(op := node.op, ops.Convolution) or node.inputs[0].rank != 4:
        return False
    (_, height, width, channels), (rows, columns) = node.inputs[0].shape, op.window.size
    tiles = (height, width) == (rows * node.output.shape[1], columns * node.output.shape[2])
    is_plain = op.window == ops.Window(op.window.size, op.window.size)
    return tiles and is_plain and op.window.taps > 1 and op.weights.shape[3] == channels


@rule(ops.Convolution, "took each patch's mean off before it is summed", cures=[FP16_ROUNDING])
def centred_patches(site: Site, op: ops.Convolution) -> Tensor | None:
    """A picture varies little within a patch, so the partial sums dwarf the result."""
    x, (batch, rows, columns, _) = site.x, site.output.shape
    if not cuts_patches(site.node) or is_quantized(site.operator) or site.operator.parts[1:]:
        return None
    if _is_pooled_off(site, x):
        return None
    site.needs_finite(x)
    means = site.emit(ops.Pool("mean", op.window), [x], (batch, rows, columns, x.shape[3]))
    spread = site.emit(ops.Resize("nearest", False, False), [means], x.shape)
    detail = site.again([site.elementwise("subtract", x, spread)], site.output.shape)
    totals = np.asarray(op.weights).sum((1, 2), np.float64, keepdims=True).astype(FLOAT32)
    shared = site.emit(ops.Convolution(totals, None), [means], site.output.shape)
    return site.elementwise("add", detail, shared)


def _is_pooled_off(site: Site, x: Tensor) -> bool:
    operands = operands_of(site, x, "subtract")
    return bool(operands and site.produced_by(operands[1], ops.Resize))


RULES = (multiple_of_mean, logarithm_of_mean, quotient_of_means, centred_attention, centred_patches)
