"""A sum of squares, computed from values that are first divided by the largest of them."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from glfuse.ir.tensor import LEAST_NORMAL_HALF, Tensor
from glfuse.rewriting.rule import Site
from glfuse.rewriting.rules.stable.matching import (
    Mean,
    as_mean,
    is_same,
    operands_of,
    squared_in,
    unrepeated,
    with_scalar,
    without_epsilon,
    without_factors,
)

# The largest value becomes this. Its square leaves room for a few terms and an epsilon, and the
# squares that are flushed to zero are too small to count.
_TOP = 64
_MOST_TERMS = 8

Term = tuple[Tensor, ...]  # a tensor, or two whose difference it is


class Scaled(NamedTuple):
    """The sum of squares with its epsilon is `gain * scale**2 * power`."""

    units: list[Tensor]  # the terms, over the scale
    scale: Tensor
    power: Tensor
    gain: float
    may_vanish: bool  # its epsilon is too small for a half float even so


class Squares(NamedTuple):
    """A mean of the terms' squares, with an epsilon that is added or is its floor."""

    terms: list[Term]
    mean: Mean
    epsilon: float
    function: str

    def is_of(self, site: Site, term: Term) -> bool:
        """Whether that is its one term."""
        only, *others = self.terms
        is_one = len(only) == len(term) == 1 and is_same(site, *only, *term)
        return not others and (is_one or _spelt_out(site, only) == _spelt_out(site, term))

    def scaled(self, site: Site, terms: Sequence[Term] = ()) -> Scaled:
        """`terms` are other spellings of its own."""
        values = (site.elementwise("subtract", *t) if t[1:] else t[0] for t in terms or self.terms)
        parts = [site.reshape(x, self.mean.x.shape) for x in values]
        root = math.sqrt(self.epsilon / self.mean.gain)
        sizes = reduce(
            partial(site.elementwise, "maximum"), (site.elementwise("abs", x) for x in parts)
        )
        scale = site.elementwise("mul", self.mean.reduced(site, sizes, is_max=True), 1 / _TOP)
        scale = site.elementwise("maximum", scale, max(root / _TOP, LEAST_NORMAL_HALF))
        units = [site.elementwise("div", x, scale) for x in parts]
        squares = (site.elementwise("square", x) for x in units)
        power = self.mean.reduced(site, reduce(partial(site.elementwise, "add"), squares))
        if root >= LEAST_NORMAL_HALF**2:
            power = site.elementwise(self.function, power, _scaled_epsilon(site, root, scale))
        may_vanish = 0 < (root / LEAST_NORMAL_HALF) ** 2 < LEAST_NORMAL_HALF
        return Scaled(units, scale, power, self.mean.gain, may_vanish)


def _spelt_out(site: Site, term: Term) -> list[Tensor]:
    """Converters compute one difference twice."""
    operands = term if term[1:] else operands_of(site, term[0], "subtract") or term
    return [unrepeated(site, x) for x in operands]


def _scaled_epsilon(site: Site, root: float, scale: Tensor) -> Tensor:
    ratio = site.elementwise("div", max(root, LEAST_NORMAL_HALF), scale)
    if root < LEAST_NORMAL_HALF:
        ratio = site.elementwise("mul", ratio, root / LEAST_NORMAL_HALF)
    return site.elementwise("square", ratio)


def squares_in(site: Site, x: Tensor) -> Squares | None:
    floored = without_epsilon(site, x)
    mean = as_mean(site, _without_relu(site, floored.x))
    summed, gain = without_factors(site, mean.x)
    terms = _terms_of(site, summed, _MOST_TERMS)
    if not terms or len(terms) > _MOST_TERMS:
        return None
    if any(len(term) == 2 for term in terms) and summed.shape != mean.x.shape:
        return None
    return Squares(terms, mean._replace(gain=mean.gain * gain), *floored[1:])


def _without_relu(site: Site, x: Tensor) -> Tensor:
    """A variance is often cut off at 0, which does nothing to a sum of squares."""
    node = site.float_source(x)
    bounds = getattr(node.op, "parameters", None) if node else None
    if node and bounds == {"low": 0, "high": math.inf}:
        return node.inputs[0]
    floored = with_scalar(site, x, "maximum")
    return floored[0] if floored and not floored[1] else x


def _terms_of(site: Site, x: Tensor, depth: int) -> list[Term]:
    if root := squared_in(site, x):
        return [(root,)]
    if operands := operands_of(site, x, "squared_diff"):
        return [operands]
    addends = operands_of(site, x, "add") if depth else ()
    found = [_terms_of(site, y, depth - 1) if y.size == x.size else [] for y in addends]
    return [term for terms in found for term in terms] if all(found) else []
