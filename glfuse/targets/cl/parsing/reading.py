"""How a kernel reads an operand that has another shape than its result.

No operand is lined up with the result. A computed one has its first axis in the batch, whatever its
rank, and a constant has no batch. A kernel reads each at the result's coordinates, or at 0.
"""

import math
from typing import NamedTuple

from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.layout import LANES, Shape, divide_up
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.parsing import spread
from glfuse.targets.planner.operations import fitted


class Reading(NamedTuple):
    shape: Shape  # in the file
    held: Shape  # BHWC
    result: Shape  # in the file
    repeated: frozenset[int]  # the axes along which it stays at 0

    @classmethod
    def plain(cls, shape: Shape, held: Shape, result: Shape) -> "Reading":
        """A tensor with one batch item has no such axis, so that much is always repeated."""
        return cls(shape, held, result, frozenset([0] if held[0] == 1 else []))

    def repeating_ones(self) -> "Reading":
        return self._replace(repeated=frozenset(a for a in range(4) if self.held[a] == 1))

    def repeating_others(self) -> "Reading":
        """Wherever its size is not the result's."""
        differing = (a for a in range(4) if self.held[a] != self.grid[a] or self.held[a] == 1)
        return self._replace(repeated=frozenset(differing))

    @property
    def grid(self) -> Shape:
        return spread(self.result, 1)

    @property
    def extents(self) -> Shape:
        return tuple(1 if axis in self.repeated else size for axis, size in enumerate(self.grid))

    @property
    def overruns(self) -> bool:
        """Whether it reads past the tensor's memory."""
        *sides, channels = self.held
        stored = *sides, divide_up(channels, LANES) * LANES
        return any(read > size for read, size in zip(self.extents, stored, strict=True))

    @property
    def is_right(self) -> bool:
        """Whether a step along each axis of the result goes as far as broadcasting wants."""
        aligned = (1,) * (len(self.result) - len(self.shape)) + self.shape
        wanted = spread(_strides(aligned), 0)
        taken = _strides(self.held)
        return all(
            wanted[axis] == 0 if extent == 1 else extent <= size and wanted[axis] == taken[axis]
            for axis, (extent, size) in enumerate(zip(self.extents, self.held, strict=True))
        )

    def of(self, builder: Builder, x: Tensor) -> Tensor:
        """What the kernel gets from `x`, in the shape of the result."""
        read = fitted(builder, builder.reshape(x, self.held), self.extents)
        return read if read.shape == self.grid else builder.emit(ops.Tile(), [read], self.grid)


def _strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))
