"""Operations that stand for exactly one operator of a .tflite file."""

from dataclasses import dataclass
from typing import Any

from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Op, Operator


@dataclass(frozen=True, eq=False)
class Builtin(Op):
    """A new operator. Its node has all of its operands, constants included."""

    name: str
    options: Any = None
    version: int = 1


@dataclass(frozen=True, eq=False)
class Original(Op):
    """An operator of the user's file, which is written again as it was."""

    operator: FileOperator
    on_cpu: bool
    has_effect: bool = False  # on a state, so it is neither dropped nor reordered
    hides_subgraphs: bool = False  # from the delegate, which would fail on one

    def node(self) -> Operator:
        source = self.operator
        operands = tuple(filter(None, source.inputs))
        return Operator(self.label, operands, source.outputs, (source.origin,), self)
