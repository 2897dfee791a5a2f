"""Recognizes the pieces of a pattern in all the ways that converters spell them."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Shape
from glfuse.ir.tensor import LEAST_NORMAL_HALF, Tensor
from glfuse.reference.kinds import function_of
from glfuse.rewriting.rule import Site

_COMMUTING = "add", "maximum", "mul"


def scalar_of(x: Tensor) -> float | None:
    """Of a constant whose values are all the same."""
    if x.data is None or not x.size:
        return None
    values = np.asarray(x.data)
    return float(values.flat[0]) if (values == values.flat[0]).all() else None


def unreshaped(site: Site, x: Tensor) -> Tensor:
    while (node := site.float_source(x)) and isinstance(node.op, ops.Reshape):
        x = node.inputs[0]
    return x


def unrepeated(site: Site, x: Tensor) -> Tensor:
    """What a TILE broadcasts to make `x`; or else `x`."""
    node = site.produced_by(x, ops.Tile)
    sizes = zip(node.inputs[0].shape, x.shape, strict=True) if node else ()
    return node.inputs[0] if node and all(old in (1, new) for old, new in sizes) else x


def is_same(site: Site, a: Tensor, b: Tensor) -> bool:
    return unreshaped(site, a) is unreshaped(site, b)


def operands_of(site: Site, x: Tensor, function: str) -> tuple[Tensor, ...]:
    """Empty unless this function writes `x`."""
    node = site.float_source(unreshaped(site, x))
    return node.inputs if node and function_of(node.op) == function else ()


def with_scalar(site: Site, x: Tensor, function: str) -> tuple[Tensor, float] | None:
    """If `x` is this function of a tensor of its size and a number: those two."""
    operands = operands_of(site, x, function)
    for tensor, other in (operands, operands[::-1])[: 1 + (function in _COMMUTING)] * bool(
        operands
    ):
        number = scalar_of(other)
        if number is not None and tensor.data is None and tensor.size == x.size:
            return tensor, number
    return None


def without_factors(site: Site, x: Tensor) -> tuple[Tensor, float]:
    """`x` is that tensor times that positive number."""
    for function, power in (("mul", 1), ("div", -1)):
        if (found := with_scalar(site, x, function)) and 0 < found[1] < math.inf:
            inner, factor = without_factors(site, found[0])
            return inner, factor * found[1] ** power
    return x, 1


class Floored(NamedTuple):
    x: Tensor
    epsilon: float = 0
    function: str = "add"  # or "maximum"


def without_epsilon(site: Site, x: Tensor) -> Floored:
    for function in ("add", "maximum"):
        if (found := with_scalar(site, x, function)) and found[1] > 0:
            return Floored(*found, function)
    return Floored(x)


class Mean(NamedTuple):
    """A tensor that is `gain` times the mean of `x`."""

    x: Tensor
    axes: tuple[int, ...]
    gain: float

    @property
    def shape(self) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(self.x.shape))

    def broadcasts_as(self, stored: Tensor, whole: Shape) -> bool:
        """Whether each value of `stored` meets, in this shape, the values that it is a mean of."""
        if stored.size != math.prod(self.shape) or math.prod(whole) != self.x.size:
            return False
        numbers = np.arange(stored.size, dtype=np.int32)
        meant = np.broadcast_to(numbers.reshape(self.shape), self.x.shape)
        met = np.broadcast_to(numbers.reshape(stored.shape), whole)
        return np.array_equal(meant.ravel(), met.ravel())

    def reduced(self, site: Site, x: Tensor, is_max: bool = False) -> Tensor:
        """The mean or the maximum of other values, along the same axes."""
        if not self.axes:
            return x
        return site.emit(ops.Reduce("max" if is_max else "mean", self.axes), [x], self.shape)


def as_mean(site: Site, x: Tensor) -> Mean:
    """Anything else is a mean along no axes."""
    inner, gain = without_factors(site, x)
    node = site.float_source(unreshaped(site, inner))
    op = node.op if node else None
    if node and isinstance(op, ops.Reduce) and op.function in ("sum", "mean"):
        terms = node.inputs[0].size // max(node.output.size, 1)
        return Mean(node.inputs[0], op.axes, gain * (terms if op.function == "sum" else 1))
    if node and (weight := _weight_of_sum(op, node.inputs[0])):
        return Mean(node.inputs[0], (3,), gain * weight * node.inputs[0].shape[3])
    return Mean(inner, (), gain)


def _weight_of_sum(op: ops.Op | None, x: Tensor) -> float | None:
    """Of a convolution that only sums the channels, as lowering writes one."""
    if not isinstance(op, ops.Convolution) or op.weights.shape != (1, 1, 1, x.shape[3]):
        return None
    weights = np.asarray(op.weights)
    has_bias = op.bias is not None and op.bias.any()
    is_sum = op.window.is_pointwise and not has_bias and weights.min() == weights.max() > 0
    return float(weights.max()) if is_sum else None


def is_one(factor: float) -> bool:
    """A float32 holds the reciprocal of a count only so well."""
    return math.isclose(factor, 1, rel_tol=2e-7)


def times(site: Site, x: Tensor, factor: float) -> Tensor:
    """By numbers that a half float holds."""
    while factor and not LEAST_NORMAL_HALF <= abs(factor) <= 1 / LEAST_NORMAL_HALF:
        step = LEAST_NORMAL_HALF if abs(factor) < 1 else 1 / LEAST_NORMAL_HALF
        x, factor = site.elementwise("mul", x, step), factor / step
    return x if is_one(factor) else site.elementwise("mul", x, factor)


def squared_in(site: Site, x: Tensor) -> Tensor | None:
    """What `x` is the square of."""
    if operands := operands_of(site, x, "square"):
        return operands[0]
    if (operands := operands_of(site, x, "mul")) and is_same(site, *operands):
        return operands[0] if operands[0].size == x.size else None
    power = with_scalar(site, x, "pow")
    return power[0] if power and power[1] == 2 else None


def factors_of(site: Site, x: Tensor) -> list[tuple[Tensor, ...]]:
    """In both orders, if `x` is a product."""
    node = site.float_source(x)
    return [node.inputs, node.inputs[::-1]] if node and function_of(node.op) == "mul" else []


class FoldedCentring(NamedTuple):
    """Keras writes a norm as x * gain + (offset - mean * gain)."""

    x: Tensor
    mean: Tensor
    gain: Tensor
    offset: Tensor


def folded_centring(site: Site) -> FoldedCentring | None:
    """If the site's node is the last of one."""
    addends = site.node.inputs if function_of(site.node.op) == "add" else ()
    for scaled, rest in (addends, addends[::-1]) if len(addends) == 2 else ():
        node = site.float_source(rest)
        if not node or function_of(node.op) != "subtract":
            continue
        offset, moved = node.inputs
        for (x, gain), (mean, other) in product(factors_of(site, scaled), factors_of(site, moved)):
            if other is gain:
                return FoldedCentring(x, mean, gain, offset)
    return None
