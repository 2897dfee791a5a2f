"""Which tensors leave the range of a half float, and the power of two that brings each back.

Magnitudes are in bits: the logarithm to base 2.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import LARGEST_HALF, LEAST_NORMAL_HALF, Tensor
from glfuse.reference import evaluate
from glfuse.rewriting.rules.rescaling.laws import Law, Power, Product

TOP = 12  # leaves a factor of 16 for inputs that reach further than the samples
CEILING, FLOOR = math.log2(LARGEST_HALF), math.log2(LEAST_NORMAL_HALF)
MARGIN = 2  # a tensor this close to either end counts as beyond it
_LEAST_STEP = -4
_MOST_SAMPLED = 1 << 14

Laws = Mapping[FileOperator, Law | None]


class Extent(NamedTuple):
    """Of the finite values that are not zero."""

    high: float
    low: float  # one in a hundred is lower
    least: float

    def joined(self, other: "Extent") -> "Extent":
        return Extent(max(self.high, other.high), *map(min, self[1:], other[1:]))


def extent_of(values: Array) -> Extent | None:
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not magnitudes.size:
        return None
    low = np.quantile(magnitudes[:: magnitudes.size // _MOST_SAMPLED + 1], 0.01)
    return Extent(*map(math.log2, (magnitudes.max(), low, magnitudes.min())))


def measure(model: Model, samples: Iterable[Sequence[Array]]) -> dict[Tensor, Extent]:
    """An operator's result also stands for what its activation cuts off."""
    extents: dict[Tensor, Extent] = {}

    def note(tensor: Tensor, values: Array) -> Array:
        if values.dtype.kind == "f" and (extent := extent_of(values)):
            extents[tensor] = extents.get(tensor, extent).joined(extent)
        return values

    for inputs in samples:
        evaluate(model.graph, inputs, adjust=note, keeps=())
    for operator in model.file_operators:
        inner = [extents[part.output].high for part in operator.parts if part.output in extents]
        if len(operator.outputs) == 1 and (extent := extents.get(operator.outputs[0])) and inner:
            extents[operator.outputs[0]] = extent._replace(high=max(inner))
    return extents


def wishes(
    laws: Laws, extents: Mapping[Tensor, Extent], culprit: Tensor, is_underflow: bool
) -> dict[Tensor, int]:
    """For each tensor that should be stored scaled, the exponent of its factor.

    The whole model is served at once, since a search for each further place would take long.
    """
    groups = [group & extents.keys() for group in _groups(laws, extents)]
    passed_on, divisors = _passed_on(laws), _divisors(laws) & extents.keys()
    exponents: dict[Tensor, int] = {}
    for group in filter(None, groups):
        high = max(extents[tensor].high for tensor in group)
        least = min((extents[tensor].least for tensor in group & divisors), default=math.inf)
        # Where every reader needs the true values, such as a softmax, a factor gains nothing.
        large = {tensor for tensor in group if extents[tensor].high > CEILING - MARGIN}
        is_small = high < FLOOR + MARGIN or least < FLOOR
        if large and (culprit in group or large & passed_on):
            exponents |= dict.fromkeys(group, _even(TOP - high))
        elif is_underflow and (culprit in group or (is_small and group & passed_on)):
            largest = max(group, key=lambda tensor: extents[tensor].high)
            centring = (CEILING + FLOOR - high - min(least, extents[largest].low)) / 2
            exponents |= dict.fromkeys(group, max(_even(min(centring, TOP - high)), 0))
    if not (is_underflow or any(exponents.values())):  # a partial sum is what overflows
        exponents = {t: _LEAST_STEP for group in groups if culprit in group for t in group}
    return {tensor: exponent for tensor, exponent in exponents.items() if exponent}


def _even(bits: float) -> int:
    """The root of such a factor is exact too."""
    return 2 * math.floor(bits / 2)


def _groups(laws: Laws, tensors: Iterable[Tensor]) -> Iterable[set[Tensor]]:
    """Tensors that must share a factor, or else be converted between: a residual stream, say."""
    sets = nx.utils.UnionFind(tensors)
    for operator, law in laws.items():
        if isinstance(law, Power) and law.power == 1:
            operands = filter(None, (operator.inputs[slot] for slot in law.slots))
            sets.union(*operator.outputs, *(x for x in operands if x.data is None))
    groups: Iterable[set[Tensor]] = sets.to_sets()
    return groups


def _passed_on(laws: Laws) -> set[Tensor | None]:
    """The tensors that an operator reads which can change or undo a factor."""
    return {
        tensor
        for operator, law in laws.items()
        if isinstance(law, Product) or (law and law.power != 1)
        for tensor in operator.inputs
    }


def _divisors(laws: Laws) -> set[Tensor]:
    """Under a root or in a divisor, the least values matter as much as the largest."""
    found = set()
    for operator, law in laws.items():
        if isinstance(law, Power) and law.power < 1:
            found.add(operator.inputs[0])
        elif isinstance(law, Product) and law.sign < 0:
            found.add(operator.inputs[law.right])
    return set(filter(None, found))
