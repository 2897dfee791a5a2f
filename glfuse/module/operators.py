"""Operations that stand for exactly one operator of a module."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Op, Operator
from glfuse.ir.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Builtin(Op):
    """A new operator. Its node has all of its operands, constants included."""

    name: str
    options: Any = None


@dataclass(frozen=True, eq=False)
class Stored(Op):
    """An operator that the module has. It is written again, with the tensors of its node."""

    operator: FileOperator
    new_options: Any = None  # a table, or the bytes of a custom operator
    has_effect: bool = False  # on a state, so it is neither dropped nor reordered
    hides_subgraphs: bool = False  # from the delegate, which would fail on one

    def node(self) -> Operator:
        source = self.operator
        operands = tuple(filter(None, source.inputs))
        return Operator(self.label, operands, source.outputs, (source.origin,), self)

    def with_operands(self, operands: Mapping[int, Tensor | None]) -> "Stored":
        """By their slots. With None, an optional operand is left out."""
        inputs = [operands.get(slot, x) for slot, x in enumerate(self.operator.inputs)]
        return replace(self, operator=replace(self.operator, inputs=tuple(inputs)))

    def with_outputs(self, *outputs: Tensor) -> "Stored":
        return replace(self, operator=replace(self.operator, outputs=outputs))

    def with_options(self, **fields: object) -> "Stored":
        table = copy(self.new_options or self.operator.options)
        vars(table).update(fields)
        return replace(self, new_options=table)
