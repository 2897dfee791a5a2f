"""Keeps values within the range of a half float by storing them times a power of two.

That is exact. A factor is carried through the operators that it commutes with. It goes into
weights and constants where there are any, and is undone by a DIV elsewhere.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glfuse.faults.precision import FP16_OVERFLOW, FP16_UNDERFLOW
from glfuse.ir.builder import Builder
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.rule import Site, floats, rule
from glfuse.rewriting.rules.rescaling.laws import Power, Product, law_of
from glfuse.rewriting.rules.rescaling.ranges import (
    CEILING,
    FLOOR,
    MARGIN,
    extent_of,
    measure,
    wishes,
)

_AMPLE = -6  # bits: a tensor whose largest value is above this loses nothing that counts
_MIDDLE = 3
_LARGEST_STEP = -int(FLOOR)  # a divisor is a half float too


@rule(Stored, cures=[FP16_OVERFLOW])
def scale_down(site: Site, stored: Stored) -> tuple[()] | None:
    return _rescale(site, is_underflow=False)


@rule(Stored, cures=[FP16_UNDERFLOW])
def scale_up(site: Site, stored: Stored) -> tuple[()] | None:
    return _rescale(site, is_underflow=True)


def _rescale(site: Site, is_underflow: bool) -> tuple[()] | None:
    model, hazard = site.around.model, site.around.hazard
    assert model
    assert hazard
    samples = _with_striking(model, site.around.samples, hazard.inputs)
    rescaler = _Rescaler(model, site.operator, samples, is_underflow)
    forms = {operator.origin: rescaler.form_of(operator) for operator in model.file_operators}
    exponents = [n for n in rescaler.exponents.values() if (n > 0) == is_underflow]
    if not exponents:
        return None
    site.elsewhere = {origin: nodes for origin, nodes in forms.items() if nodes}
    site.is_fitted = True
    way, factor = "up" if is_underflow else "down", 2.0 ** max(map(abs, exponents))
    site.description = (
        f"scaled the values that leave a half float's range {way}, by at most {factor:,.0f}"
    )
    return ()


def _with_striking(
    model: Model, samples: Sequence[Sequence[Array]], striking: Sequence[Array]
) -> list[Sequence[Array]]:
    """The samples, and the one on which the fault struck."""
    fits = [array.shape for array in striking] == [x.shape for x in model.graph.inputs]
    is_known = any(all(map(np.array_equal, sample, striking)) for sample in samples)
    return [*samples, striking] if fits and not is_known else list(samples)


class _Rescaler:
    """Goes through the model once. A tensor with the exponent e holds its values times 2**e."""

    def __init__(
        self,
        model: Model,
        culprit: FileOperator,
        samples: list[Sequence[Array]],
        is_underflow: bool,
    ) -> None:
        self.exponents: dict[Tensor, int] = {}  # those that are not 0
        self._graph, self._culprit = model.graph, culprit
        self._laws = {operator: law_of(operator) for operator in model.file_operators}
        self._extents = measure(model, samples)
        self._wishes = wishes(self._laws, self._extents, culprit.outputs[0], is_underflow)
        self._versions: dict[tuple[Tensor, int], Tensor] = {}

    def form_of(self, operator: FileOperator) -> list[Operator]:
        """Of the next operator; nothing, if it stays as it is."""
        wanted: dict[int, int] = {}
        result = 0
        if isinstance(law := self._laws[operator], Power):
            wanted, result = self._through_power(operator, law)
        elif isinstance(law, Product):
            wanted, result = self._through_product(operator, law)
        builder = Builder(operator.outputs[0].name, (operator.origin,))
        slots = ((slot, x) for slot, x in enumerate(operator.inputs) if x)
        operands = {slot: self._version(builder, x, wanted.get(slot, 0)) for slot, x in slots}
        stored = Stored(operator).with_operands(operands)
        self.exponents |= dict.fromkeys(operator.outputs if result else (), result)
        returned = [x for x in operator.outputs if result and self._graph.is_output(x)]
        if not returned and stored.operator.inputs == operator.inputs:
            return []
        scaled = {x: replace(x, name=f"{x.name}/scaled", index=None) for x in returned}
        outputs = (scaled.get(x, x) for x in operator.outputs)
        builder.nodes.append(stored.with_outputs(*outputs).node())
        for output, inner in scaled.items():
            self._versions[output, result], self._versions[output, 0] = inner, output
        return builder.finish([_shifted(builder, x, -result) for x in scaled.values()], returned)

    def _through_power(self, operator: FileOperator, law: Power) -> tuple[dict[int, int], int]:
        operands = filter(None, (operator.inputs[slot] for slot in law.slots))
        given = {self.exponents.get(x, 0) for x in operands if x.data is None}
        exponent = min(given, default=0)
        if len(given) > 1 or not self._suits(operator.outputs[0], exponent * law.power):
            step = 1 if float(law.power).is_integer() else 2
            exponent = step * round(self._wishes.get(operator.outputs[0], 0) / law.power / step)
        return dict.fromkeys(law.slots, exponent), int(exponent * law.power)

    def _through_product(self, operator: FileOperator, law: Product) -> tuple[dict[int, int], int]:
        a, b, output = operator.inputs[law.left], operator.inputs[law.right], operator.outputs[0]
        assert a
        assert b
        left, right = (self.exponents.get(x, 0) for x in (a, b))
        result = left + law.sign * right
        has_constant = a.data is not None or b.data is not None
        if law.is_clamped or has_constant or not self._suits(output, result):
            result = 0 if law.is_clamped else self._wishes.get(output, 0)
        if result != left + law.sign * right or operator is self._culprit:
            left, right = self._operand_exponents(a, b, law.sign, result)
        return {law.left: left, law.right: right, **dict.fromkeys(law.bias, result)}, result

    def _operand_exponents(self, a: Tensor, b: Tensor, sign: int, result: int) -> tuple[int, int]:
        """One operand takes the whole change if it can, and by preference a constant."""
        left, right = (self.exponents.get(x, 0) for x in (a, b))
        choices = [(left, sign * (result - left)), (result - sign * right, right)]
        if a.data is not None or (b.data is None and (a, choices[1][0]) in self._versions):
            choices.reverse()
        middling = round(_MIDDLE - self._high(b))
        choices.append((result - sign * middling, middling))

        def strain(choice: tuple[int, int]) -> float:
            highs = (self._high(x) + exponent for x, exponent in zip((a, b), choice, strict=True))
            return sum(max(high - (CEILING - 1), FLOOR + 2 * MARGIN - high, 0) for high in highs)

        return min(choices, key=strain)

    def _high(self, x: Tensor) -> float:
        extent = self._extents.get(x) if x.data is None else extent_of(x.data)
        return extent.high if extent else 0

    def _suits(self, result: Tensor, exponent: float) -> bool:
        """Whether a result may keep the factor that its operands give it."""
        wish, high = self._wishes.get(result, 0), self._high(result)
        if not float(exponent).is_integer() or (wish and abs(exponent - wish) > MARGIN):
            return False
        is_in_range = min(_AMPLE, high) <= high + exponent <= CEILING - MARGIN
        return bool(wish) or not exponent or is_in_range

    def _version(self, builder: Builder, x: Tensor, exponent: int) -> Tensor:
        """`x` with this exponent, made before the current operator if it is new."""
        if x.data is not None:
            return x if not exponent or not x.data.any() else floats(x.data * 2.0**exponent)
        held = self.exponents.get(x, 0)
        source = self._versions.get((x, held), x)
        if exponent != held and (x, exponent) not in self._versions:
            self._versions[x, exponent] = _shifted(builder, source, exponent - held)
        return self._versions.get((x, exponent), source)


def _shifted(builder: Builder, x: Tensor, bits: int) -> Tensor:
    """The engines would fold a MUL into the weights beside it, and so undo its purpose."""
    while abs(bits) > _LARGEST_STEP:
        step = int(math.copysign(_LARGEST_STEP, bits))
        x, bits = builder.elementwise("div", x, 2.0**-step), bits - step
    return builder.elementwise("div", x, 2.0**-bits)


RULES = (scale_down, scale_up)
