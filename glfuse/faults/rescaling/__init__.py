"""Keeps values within the range of a half float by storing them times a power of two.

That is exact. A factor is carried through the operators that it commutes with. It goes into
weights and constants where there are any, and is undone by a DIV elsewhere.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.faults.rescaling.laws import Law, Power, Product, law_of
from glfuse.faults.rescaling.ranges import (
    CEILING,
    FLOOR,
    MARGIN,
    extent_of,
    measure,
    wishes,
)
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor

_AMPLE = -6  # bits: a tensor whose largest value is above this loses nothing that counts
_MIDDLE = 3
_LARGEST_STEP = -int(FLOOR)  # a divisor is a half float too


def scale_down(editor: Editor, hazard: Hazard) -> str | None:
    return _rescale(editor, hazard, is_underflow=False)


def scale_up(editor: Editor, hazard: Hazard) -> str | None:
    return _rescale(editor, hazard, is_underflow=True)


def _rescale(editor: Editor, hazard: Hazard, is_underflow: bool) -> str | None:
    rescaler = _Rescaler(editor, _samples(editor, hazard), is_underflow)
    exponents = [exponent for exponent in rescaler.run() if (exponent > 0) == is_underflow]
    if not exponents:
        return None
    way, factor = "up" if is_underflow else "down", 2.0 ** max(map(abs, exponents))
    return f"scaled the values that leave a half float's range {way}, by at most {factor:.3g}"


def _samples(editor: Editor, hazard: Hazard) -> list[Sequence[Array]]:
    """The editor's, and the one on which the fault struck."""
    inputs = editor.model.graph.inputs
    own = [tensor.from_values(editor.values[tensor]) for tensor in inputs]
    fits = [array.shape for array in hazard.inputs] == [tensor.shape for tensor in inputs]
    is_other = fits and not all(map(np.array_equal, own, hazard.inputs))
    return [own, hazard.inputs] if is_other else [own]


class _Rescaler:
    """Goes through the model once. A tensor with the exponent e holds its values times 2**e."""

    def __init__(self, editor: Editor, samples: list[Sequence[Array]], is_underflow: bool) -> None:
        self._editor, self._culprit = editor, editor.operator
        self._laws = {operator: law_of(operator) for operator in editor.model.file_operators}
        self._extents = measure(editor.model, samples)
        self._wishes = wishes(self._laws, self._extents, editor.output, is_underflow)
        self._exponents: dict[Tensor, int] = {}
        self._readers = Counter(tensor for own in self._laws for tensor in own.inputs)
        self._readers.update(editor.model.graph.outputs)
        self._versions: dict[tuple[Tensor, int], Tensor] = {}

    def run(self) -> list[int]:
        """Returns the exponents that are not 0."""
        for operator, law in self._laws.items():
            self._rewrite(operator, law)
        self._drop_unread_unpackers()
        return list(self._exponents.values())

    def _drop_unread_unpackers(self) -> None:
        for operator in self._laws:
            is_unread = not self._readers[next(iter(operator.outputs), None)]
            if operator.origin.name == "DEQUANTIZE" and not operator.parts and is_unread:
                self._editor.at(operator.origin.position)
                self._editor.remove()

    def _rewrite(self, operator: FileOperator, law: Law | None) -> None:
        editor = self._editor
        wanted: dict[int, int] = {}
        result = 0
        if isinstance(law, Power):
            wanted, result = self._through_power(operator, law)
        elif isinstance(law, Product):
            wanted, result = self._through_product(operator, law)
        editor.at(operator.origin.position)
        for slot, x in enumerate(operator.inputs):
            if x and (version := self._version(x, wanted.get(slot, 0))) is not x:
                editor.set_input(slot, version)
                self._readers[x] -= 1
        for slot, output in enumerate(operator.outputs if result else ()):
            self._exponents[output] = result
            if editor.model.graph.is_output(output):
                self._versions[output, result] = own = editor.divert_output(slot=slot)
                self._versions[output, 0] = self._shifted(own, -result, output)

    def _through_power(self, operator: FileOperator, law: Power) -> tuple[dict[int, int], int]:
        operands = filter(None, (operator.inputs[slot] for slot in law.slots))
        given = {self._exponents.get(x, 0) for x in operands if x.data is None}
        exponent = min(given, default=0)
        if len(given) > 1 or not self._suits(operator.outputs[0], exponent * law.power):
            step = 1 if float(law.power).is_integer() else 2
            exponent = step * round(self._wishes.get(operator.outputs[0], 0) / law.power / step)
        return dict.fromkeys(law.slots, exponent), int(exponent * law.power)

    def _through_product(self, operator: FileOperator, law: Product) -> tuple[dict[int, int], int]:
        a, b, output = operator.inputs[law.left], operator.inputs[law.right], operator.outputs[0]
        assert a
        assert b
        left, right = (self._exponents.get(x, 0) for x in (a, b))
        result = left + law.sign * right
        has_constant = a.data is not None or b.data is not None
        if law.is_clamped or has_constant or not self._suits(output, result):
            result = 0 if law.is_clamped else self._wishes.get(output, 0)
        if result != left + law.sign * right or operator is self._culprit:
            left, right = self._operand_exponents(a, b, law.sign, result)
        return {law.left: left, law.right: right, **dict.fromkeys(law.bias, result)}, result

    def _operand_exponents(self, a: Tensor, b: Tensor, sign: int, result: int) -> tuple[int, int]:
        """One operand takes the whole change if it can, and by preference a constant."""
        left, right = (self._exponents.get(x, 0) for x in (a, b))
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

    def _version(self, x: Tensor, exponent: int) -> Tensor:
        """`x` with this exponent, made before the current operator if it is new."""
        if x.data is not None:
            is_same = not exponent or not x.data.any()
            return x if is_same else self._editor.constant(x.data * 2.0**exponent, like=x)
        own = self._exponents.get(x, 0)
        source = self._versions.get((x, own), x)
        if exponent != own and (x, exponent) not in self._versions:
            self._versions[x, exponent] = self._shifted(source, exponent - own)
        return self._versions.get((x, exponent), source)

    def _shifted(self, x: Tensor, bits: int, output: Tensor | None = None) -> Tensor:
        """The engines would fold a MUL into the weights beside it, and so undo its purpose."""
        while abs(bits) > _LARGEST_STEP:
            step = int(math.copysign(_LARGEST_STEP, bits))
            x, bits = idioms.binary(self._editor, "DIV", x, 2.0**-step), bits - step
        return idioms.binary(self._editor, "DIV", x, 2.0**-bits, output)
