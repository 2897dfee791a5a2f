"""The names of the slopes of PRELU and LEAKY_RELU within one kernel.

Both are called `alpha`, and each join appends a number to the names on one side. A scalar whose
name continues that of an array is taken for a field of it, and gets the number in another place.
"""

from dataclasses import dataclass

from glfuse.ir import ops
from glfuse.ir.ops import Operator

_Name = tuple[int, ...]  # the numbers after `alpha`


@dataclass(frozen=True)
class Slopes:
    arrays: tuple[_Name, ...] = ()
    scalars: tuple[tuple[_Name, Operator], ...] = ()
    joins: int = 0  # the depth of the kernel's joins, which is the last number that was appended

    @classmethod
    def of(cls, node: Operator) -> "Slopes":
        if node.label == "prelu":
            return cls(arrays=((),))
        is_leaky = isinstance(node.op, ops.Elementwise) and node.op.parameters.get("alpha")
        return cls(scalars=(((), node),)) if is_leaky else cls()

    def behind(self, first: "Slopes", joins: int) -> "Slopes":
        """The names once this kernel is joined to the end of `first`, as the join after `joins`."""
        number = max(joins, self.joins) + 1
        arrays = ((*name, number) for name in self.arrays)
        scalars = (((*name, number), node) for name, node in self.scalars)
        return Slopes((*first.arrays, *arrays), (*first.scalars, *scalars), number)

    @property
    def lost_if_renamed(self) -> list[Operator]:
        return [
            node
            for name, node in self.scalars
            if any(name[:length] in self.arrays for length in range(len(name)))
        ]
