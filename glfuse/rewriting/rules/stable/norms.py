"""Norms, lengths and levels, whose squares leave a half float long before their results do."""

import math
from collections.abc import Sequence

from glfuse.faults.precision import OF_RANGE
from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import LEAST_NORMAL_HALF, Tensor
from glfuse.reference.kinds import function_of
from glfuse.rewriting.rule import Site, rule
from glfuse.rewriting.rules.stable.matching import (
    Mean,
    as_mean,
    factors_of,
    folded_centring,
    is_one,
    is_same,
    operands_of,
    scalar_of,
    times,
    unrepeated,
    unreshaped,
    with_scalar,
    without_epsilon,
)
from glfuse.rewriting.rules.stable.squares import Scaled, Squares, Term, squares_in

_SCALED = "divided its values by the largest of them before they are squared"
_NOT_FAINT = "each row that it normalizes is all zero, or reaches 0.00006"


def _root_of(site: Site, x: Tensor) -> tuple[Squares, float] | None:
    """If `x` is the root of a sum of squares, or one over that: the sum, and 0.5 or -0.5."""
    if (quotient := operands_of(site, x, "div")) and scalar_of(quotient[0]) == 1:
        inner = _root_of(site, quotient[1])
        return inner and (inner[0], -inner[1])
    floored = without_epsilon(site, x)
    if floored.function == "maximum" and (inner := _root_of(site, floored.x)):
        squares = inner[0]._replace(epsilon=floored.epsilon**2, function="maximum")
        return (squares, 0.5) if inner[1] > 0 and not inner[0].epsilon else None
    node = site.float_source(unreshaped(site, x))
    operand, power = with_scalar(site, x, "pow") or (x, 0)
    if node and (function := function_of(node.op)) in ("sqrt", "rsqrt"):
        operand, power = node.inputs[0], 0.5 if function == "sqrt" else -0.5
    found = squares_in(site, operand) if abs(power) == 0.5 else None
    return found and (found, power)


def _power_above_zero(site: Site, scaled: Scaled) -> Tensor:
    if not scaled.may_vanish:
        return scaled.power
    site.condition = _NOT_FAINT
    return site.elementwise("maximum", scaled.power, LEAST_NORMAL_HALF)


def _normalized(site: Site, term: Term, factor: Tensor, power: float) -> Tensor | None:
    """The term over the root of its own squares, if that is what `factor` holds. The scale cancels.

    A constant gain may be part of the factor.
    """
    root, shape = unrepeated(site, factor), site.output.shape
    for x, gain in factors_of(site, root) if power < 0 else ():
        if gain.data is not None and (result := _normalized(site, term, x, power)):
            return site.elementwise("mul", site.reshape(result, shape), gain)
    squares, found = _root_of(site, root) or (None, 0)
    if not (squares and found == power and squares.is_of(site, term)):
        return None
    if term[0].size != site.output.size or not squares.mean.broadcasts_as(root, shape):
        return None
    scaled = squares.scaled(site, [term])
    inverse = site.elementwise("rsqrt", _power_above_zero(site, scaled))
    return site.elementwise("mul", *scaled.units, times(site, inverse, scaled.gain**-0.5))


@rule(ops.Elementwise, _SCALED, cures=OF_RANGE)
def scaled_norm(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function == "div":
        return _normalized(site, (site.x,), site.node.inputs[1], 0.5)
    if folded := folded_centring(site):
        result = _normalized(site, (folded.x, folded.mean), folded.gain, -0.5)
        shaped = result and site.reshape(result, site.output.shape)
        return shaped and site.elementwise("add", shaped, folded.offset)
    forms = (_normalized(site, (x,), factor, -0.5) for x, factor in factors_of(site, site.output))
    return next(filter(None, forms), None)


def _only_scales(site: Site, x: Tensor, power: float) -> bool:
    """Whether values are only divided by this root, or multiplied by its inverse."""

    def scales(reader: Operator) -> bool:
        if isinstance(reader.op, ops.Reshape | ops.Tile):
            return _only_scales(site, reader.output, power)
        is_divisor = function_of(reader.op) == "div" and reader.inputs[0] is not x
        return is_divisor if power > 0 else function_of(reader.op) == "mul"

    return x not in site.around.outputs and all(map(scales, site.around.readers[x]))


@rule(ops.Elementwise, _SCALED, cures=OF_RANGE)
def scaled_root(site: Site, op: ops.Elementwise) -> Tensor | None:
    is_root = op.function in ("sqrt", "rsqrt", "pow")
    if not is_root or (found := _root_of(site, site.output)) is None:
        return None
    squares, power = found
    scaled = squares.scaled(site)
    root = site.elementwise("sqrt" if power > 0 else "rsqrt", scaled.power)
    root = times(site, root, scaled.gain**power)
    result = site.elementwise("mul" if power > 0 else "div", root, scaled.scale)
    if not (0 < squares.epsilon < LEAST_NORMAL_HALF**2 and _only_scales(site, site.output, power)):
        return result
    site.condition = "each row that it normalizes is all zero, or not fainter than 0.00006"
    bound = LEAST_NORMAL_HALF ** (2 * power)
    return site.elementwise("maximum" if power > 0 else "minimum", result, bound)


@rule(ops.Elementwise, _SCALED, cures=OF_RANGE)
def scaled_logarithm(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "log":
        return None
    squares, power = _root_of(site, site.x) or (squares_in(site, site.x), 1)
    if squares is None:
        return None
    scaled = squares.scaled(site)
    of_scale = site.elementwise("mul", site.elementwise("log", scaled.scale), 2.0)
    result = site.elementwise("add", site.elementwise("log", scaled.power), of_scale)
    if not is_one(scaled.gain):
        result = site.elementwise("add", result, math.log(scaled.gain))
    if scaled.may_vanish:
        site.condition = "its squares add up to zero, or to far more than its epsilon"
        result = site.elementwise("maximum", result, math.log(squares.epsilon))
    return times(site, result, power)


@rule(ops.Elementwise, _SCALED, cures=OF_RANGE)
def scaled_cosine(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "div" or site.node.inputs[1].shape != site.x.shape:
        return None
    dot, divisor = as_mean(site, site.x), without_epsilon(site, site.node.inputs[1])
    vectors, lengths = operands_of(site, dot.x, "mul"), operands_of(site, divisor.x, "mul")
    if not (dot.axes and vectors and lengths) or divisor.epsilon >= LEAST_NORMAL_HALF:
        return None
    sums = [_squares_under(site, lengths, vector, dot) for vector in vectors]
    if not (sums[0] and sums[1]) or is_same(site, *vectors):
        return None
    a, b = sums[0].scaled(site), sums[1].scaled(site)
    product = site.elementwise("mul", *(site.elementwise("sqrt", x.power) for x in (a, b)))
    if divisor.epsilon:
        site.condition = "a vector is zero, or the product of the lengths is far above its epsilon"
        product = site.elementwise("maximum", product, LEAST_NORMAL_HALF)
    mean = dot.reduced(site, site.elementwise("mul", *a.units, *b.units))
    return times(
        site, site.elementwise("div", mean, product), dot.gain / math.sqrt(a.gain * b.gain)
    )


def _squares_under(site: Site, lengths: Sequence[Tensor], x: Tensor, dot: Mean) -> Squares | None:
    """Of the one of these lengths that is that of `x`, along the axes of the dot product."""
    for squares, power in filter(None, (_root_of(site, length) for length in lengths)):
        is_alike = (squares.mean.axes, squares.mean.x.shape) == (dot.axes, dot.x.shape)
        if power > 0 and is_alike and not squares.epsilon and squares.is_of(site, (x,)):
            return squares if lengths[0].shape == lengths[1].shape else None
    return None


RULES = (scaled_norm, scaled_cosine, scaled_root, scaled_logarithm)
