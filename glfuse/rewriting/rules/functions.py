"""Writes the functions that the delegate lacks in terms of those that it has."""

import math
from typing import Literal

import numpy as np

from glfuse.faults import operators
from glfuse.faults.lanes import SOFTMAX_SPARE_LANES
from glfuse.ir import ops
from glfuse.ir.layout import with_size
from glfuse.ir.tensor import FLOAT32, INT32, Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.export.builtins import RELUS
from glfuse.rewriting.rule import FINITE, Site, floats, rule
from glfuse.rewriting.rules.masks import below, opposite

_HIGHEST_POWER = 8
_NO_CLOSE_QUOTIENT = "no quotient lies within float32's rounding of a whole number"
_ALL_WHOLE = 2.0**23
_GELU_CUBIC = 0.044715
# Of atan(t) / t in powers of t squared, for t up to tan(pi / 8), where eight terms give 2e-8.
_ATAN_SERIES = [(-1) ** n / (2 * n + 1) for n in range(8)]


@rule(ops.Elementwise, "wrote it as MAXIMUM and MINIMUM")
def clamp_as_extremes(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "clamp" or (op.parameters["low"], op.parameters["high"]) in RELUS:
        return None
    result = site.x
    for function, bound in (("maximum", op.parameters["low"]), ("minimum", op.parameters["high"])):
        if math.isfinite(bound):
            result = site.elementwise(function, result, bound)
    return result


@rule(ops.Elementwise, "wrote it with FLOOR")
def rounding_as_floor(site: Site, op: ops.Elementwise) -> Tensor | None:
    apply, x = site.elementwise, site.x
    match op.function:
        case "ceil":
            return apply("neg", apply("floor", apply("neg", x)))
        case "sign":
            return apply("subtract", below(site, 0.0, x), below(site, x, 0.0))
        case "round":  # a tie goes to the even side
            site.needs_finite(x)
            whole = apply("floor", x)
            fraction = apply("subtract", x, whole)
            half = apply("mul", whole, 0.5)
            is_odd = below(site, apply("floor", half), half)
            reaches_half = opposite(site, below(site, fraction, 0.5))
            up = apply("maximum", below(site, 0.5, fraction), apply("mul", reaches_half, is_odd))
            return apply("add", whole, up)
    return None


@rule(ops.Elementwise, "rounded down by way of a CAST to integers")
def floor_by_cast(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "floor" or not site.around.abilities.comparisons:
        return None
    apply, x = site.elementwise, site.x
    # Beyond these every float is whole, and within them a cast does not overflow.
    inner = apply("minimum", apply("maximum", x, -_ALL_WHOLE), _ALL_WHOLE)
    whole = apply("cast", apply("cast", inner, dtype=INT32), dtype=FLOAT32)
    beyond = apply("subtract", x, inner)
    return apply("add", apply("subtract", whole, below(site, inner, whole)), beyond)


@rule(ops.Elementwise, "wrote it with DIV and FLOOR")
def floor_division(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function not in ("floor_div", "floor_mod") or site.output.dtype != FLOAT32:
        return None
    a, b = site.node.inputs
    quotient = site.elementwise("floor", site.elementwise("div", a, b))
    # The CPU divides in float64, and float32 can round a quotient up to a whole number.
    if b.data is None or (np.frexp(np.abs(b.data))[0] != 0.5).any():
        site.condition = _NO_CLOSE_QUOTIENT
    if op.function == "floor_div":
        return quotient
    site.condition = f"{FINITE}, and {_NO_CLOSE_QUOTIENT}"
    return site.elementwise("subtract", a, site.elementwise("mul", quotient, b))


@rule(ops.Elementwise, "wrote it out with TANH", cures=[operators.GELU_APPROXIMATION_IGNORED])
def gelu_by_tanh(site: Site, op: ops.Elementwise) -> Tensor:
    apply, x, scale = site.elementwise, site.x, math.sqrt(2 / math.pi)
    factor = apply("add", apply("mul", apply("square", x), scale * _GELU_CUBIC), scale)
    share = apply("add", apply("mul", apply("tanh", apply("mul", factor, x)), 0.5), 0.5)
    return apply("mul", share, x)


@rule(ops.Elementwise, "wrote it as a series")
def atan2_as_series(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "atan2":
        return None
    apply, (y, x) = site.elementwise, site.node.inputs
    site.condition = f"{FINITE}, and none is -0"

    def mirrored(angle: Tensor, mask: Tensor, turn: float) -> Tensor:
        """`turn - angle` where the mask is 1."""
        return apply("abs", apply("subtract", angle, apply("mul", mask, turn)))

    rise, run = apply("abs", y), apply("abs", x)
    longer = apply("maximum", rise, run)
    is_origin = opposite(site, below(site, 0.0, longer))
    slope = apply("div", apply("minimum", rise, run), apply("add", longer, is_origin))
    secant = apply("sqrt", apply("add", apply("square", slope), 1.0))
    halved = apply("div", slope, apply("add", secant, 1.0))  # the tangent of half the angle
    square = apply("square", halved)
    series = apply("mul", square, _ATAN_SERIES[-1])
    for term in reversed(_ATAN_SERIES[1:-1]):
        series = apply("mul", apply("add", series, term), square)
    angle = apply("mul", apply("mul", apply("add", series, 1.0), halved), 2.0)
    angle = mirrored(angle, below(site, run, rise), math.pi / 2)
    angle = mirrored(angle, below(site, x, 0.0), math.pi)
    return apply("mul", angle, apply("subtract", 1.0, apply("mul", below(site, y, 0.0), 2.0)))


@rule(ops.Elementwise, "wrote it as RELU, MINIMUM and MUL")
def prelu_as_product(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "prelu":
        return None
    x, slopes = site.node.inputs
    is_per_channel = slopes.data is not None and slopes.size == (slopes.shape or (1,))[-1]
    if is_per_channel and x.shape == site.output.shape:
        return None
    negative = site.elementwise("mul", site.elementwise("minimum", x, 0.0), slopes)
    return site.elementwise("add", site.clamp(x, 0, math.inf), negative)


@rule(ops.Elementwise)
def drop_float_cast(site: Site, op: ops.Elementwise) -> Tensor | None:
    is_same = site.x.dtype == site.output.dtype == FLOAT32
    return site.x if op.function == "cast" and is_same else None


@rule(ops.Softmax, "moved its beta into a MUL")
def scale_logits(site: Site, op: ops.Softmax) -> Tensor | None:
    if op.beta == 1:
        return None
    return site.again([site.elementwise("mul", site.x, op.beta)], site.x.shape, beta=1.0)


@rule(ops.Softmax, "wrote it as x - max - log(sum(exp(x - max)))")
def log_softmax(site: Site, op: ops.Softmax) -> Tensor | None:
    return logarithms_of_softmax(site, site.x) if op.logarithm else None


def logarithms_of_softmax(site: Site, x: Tensor) -> Tensor:
    shifted = _below_maximum(site, x)
    total = _along_rows(site, "sum", site.elementwise("exp", shifted))
    return site.elementwise("subtract", shifted, site.elementwise("log", total))


def _along_rows(site: Site, function: Literal["max", "sum"], x: Tensor) -> Tensor:
    return site.emit(ops.Reduce(function, (x.rank - 1,)), [x], with_size(x.shape, x.rank - 1, 1))


def _below_maximum(site: Site, x: Tensor) -> Tensor:
    return site.elementwise("subtract", x, _along_rows(site, "max", x))


@rule(ops.Softmax, "took each row's maximum off first", cures=[SOFTMAX_SPARE_LANES])
def logits_below_zero(site: Site, op: ops.Softmax) -> Tensor | None:
    """The MINIMUM changes only the spare lanes."""
    logits = site.elementwise("minimum", _below_maximum(site, site.x), 0.0)
    return site.again([logits], site.output.shape) if op.beta > 0 else None


@rule(
    Stored,
    "replaced it with PRELU",
    cures=[operators.LEAKY_RELU_SLOPE, operators.SLOPE_NAMES_CLASH],
)
def leaky_as_prelu(site: Site, stored: Stored) -> Tensor:
    slopes = floats(np.full(site.x.shape[-1:], stored.operator.options.alpha))
    return site.emit_like(site.output, ops.Elementwise("prelu"), [site.x, slopes], site.x.shape)


@rule(ops.Elementwise, "replaced it with multiplications", cures=[operators.POW_NEGATIVE_BASE])
def power_as_product(site: Site, op: ops.Elementwise) -> Tensor | None:
    exponent = site.node.inputs[1].data if op.function == "pow" else None
    if exponent is None or exponent.size > 1 or exponent.item() not in range(2, _HIGHEST_POWER + 1):
        return None
    power = site.x
    for _ in range(int(exponent.item()) - 1):
        power = site.elementwise("mul", power, site.x)
    return power


REPAIRS = (gelu_by_tanh, leaky_as_prelu, logits_below_zero, power_as_product)
RULES = (
    clamp_as_extremes,
    rounding_as_floor,
    floor_by_cast,
    floor_division,
    atan2_as_series,
    prelu_as_product,
    drop_float_cast,
    scale_logits,
    log_softmax,
)
