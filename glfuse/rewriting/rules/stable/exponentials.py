"""A half float ends at exp(11.1), so exponentials are taken of values that are at most 0."""

import math

from glfuse.faults.precision import OF_RANGE
from glfuse.ir import ops
from glfuse.ir.tensor import Tensor
from glfuse.rewriting.rule import Site, rule
from glfuse.rewriting.rules.functions import logarithms_of_softmax
from glfuse.rewriting.rules.stable.matching import (
    Mean,
    as_mean,
    is_same,
    operands_of,
    times,
    unrepeated,
    unreshaped,
    with_scalar,
)

_SHIFTED = "took the largest value off before the exponential"
_IN_RANGE = "the original's exponentials fit a float32; beyond that only the new form is finite"


def _shifted(site: Site, mean: Mean, x: Tensor) -> tuple[Tensor, Tensor]:
    """`x` less its maximum, and that maximum."""
    x = site.reshape(x, mean.x.shape)
    site.condition = _IN_RANGE
    largest = mean.reduced(site, x, is_max=True)
    return site.elementwise("subtract", x, largest), largest


def _sum(site: Site, mean: Mean, x: Tensor) -> Tensor:
    return site.emit(ops.Reduce("sum", mean.axes), [x], mean.shape)


def _exponents(site: Site, mean: Mean) -> Tensor | None:
    """Of a sum of exponentials that is not in its stable form yet."""
    operands = operands_of(site, mean.x, "exp") if mean.axes else ()
    difference = operands_of(site, operands[0], "subtract") if operands else ()
    shift = difference and site.float_source(unreshaped(site, unrepeated(site, difference[1])))
    is_stable = shift and isinstance(shift.op, ops.Reduce) and shift.op.function == "max"
    return operands[0] if operands and not is_stable else None


def _weight(mean: Mean) -> float:
    """Of each term."""
    return mean.gain * math.prod(mean.shape) / mean.x.size


@rule(ops.Elementwise, _SHIFTED, cures=OF_RANGE)
def shifted_softmax(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "div":
        return None
    total = unrepeated(site, site.node.inputs[1])
    mean = as_mean(site, total)
    if (x := _exponents(site, mean)) is None or not is_same(site, site.x, mean.x):
        return None
    if not mean.broadcasts_as(total, site.output.shape):
        return None
    terms = site.elementwise("exp", _shifted(site, mean, x)[0])
    return times(site, site.elementwise("div", terms, _sum(site, mean, terms)), 1 / _weight(mean))


@rule(ops.Elementwise, _SHIFTED, cures=OF_RANGE)
def shifted_log_sum(site: Site, op: ops.Elementwise) -> Tensor | None:
    mean = as_mean(site, site.x)
    if op.function != "log" or (x := _exponents(site, mean)) is None:
        return None
    shifted, largest = _shifted(site, mean, x)
    total = times(site, _sum(site, mean, site.elementwise("exp", shifted)), _weight(mean))
    return site.elementwise("add", site.elementwise("log", total), largest)


@rule(ops.Elementwise, "took the logarithm of the softmax from its logits", cures=OF_RANGE)
def logarithm_from_logits(site: Site, op: ops.Elementwise) -> Tensor | None:
    node = site.float_source(unreshaped(site, site.x)) if op.function == "log" else None
    if not (node and isinstance(node.op, ops.Softmax)) or node.op.logarithm:
        return None
    site.condition = _IN_RANGE
    return logarithms_of_softmax(site, times(site, node.inputs[0], node.op.beta))


@rule(ops.Elementwise, "wrote log(1 + exp(x)) with an exponent of at most 0", cures=OF_RANGE)
def softplus(site: Site, op: ops.Elementwise) -> Tensor | None:
    addend = with_scalar(site, site.x, "add") if op.function == "log" else None
    operands = operands_of(site, addend[0], "exp") if addend and addend[1] == 1 else ()
    if not operands or operands_of(site, operands[0], "neg"):
        return None
    site.condition = _IN_RANGE
    negative = site.elementwise("neg", site.elementwise("abs", *operands))
    rest = site.elementwise("log", site.elementwise("add", site.elementwise("exp", negative), 1.0))
    return site.elementwise("add", rest, site.clamp(operands[0], 0, math.inf))


RULES = (shifted_softmax, shifted_log_sum, logarithm_from_logits, softplus)
