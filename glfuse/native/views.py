"""A tensor seen through reshapes, transposes and slices, and the product that works on such."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from glfuse.ir import ops
from glfuse.ir.layout import LANES, Shape


class Step(NamedTuple):
    """How far one step along an axis of the view goes along an axis of the tensor."""

    axis: int
    stride: int


@dataclass(frozen=True)
class View:
    shape: Shape
    steps: tuple[Step, ...]
    start: Shape  # the tensor's coordinates of the view's first element

    @classmethod
    def of(cls, shape: Shape) -> "View":
        return cls(shape, tuple(Step(axis, 1) for axis in range(len(shape))), (0,) * len(shape))

    def transposed(self, permutation: Shape) -> "View":
        shape = tuple(self.shape[axis] for axis in permutation)
        return View(shape, tuple(self.steps[axis] for axis in permutation), self.start)

    def with_last_axes_swapped(self) -> "View":
        *batch, rows, columns = range(len(self.shape))
        return self.transposed((*batch, columns, rows))

    def sliced(self, op: ops.Slice, shape: Shape) -> "View":
        start, steps = list(self.start), []
        for (axis, stride), first, factor in zip(self.steps, op.start, op.step, strict=True):
            start[axis] += first * stride
            steps.append(Step(axis, stride * factor))
        return View(shape, tuple(steps), tuple(start))

    def reshaped(self, shape: Shape) -> "View | None":
        """None unless each new axis lies within an old one."""
        unsplit = [pair for pair in zip(self.shape, self.steps, strict=True) if pair[0] > 1]
        steps = []
        for size in reversed(shape):
            if size == 1:
                steps.append(Step(0, 0))
                continue
            whole, step = unsplit.pop()
            if whole % size:
                return None
            steps.append(step)
            if whole > size:
                unsplit.append((whole // size, Step(step.axis, step.stride * size)))
        return replace(self, shape=shape, steps=tuple(reversed(steps)))

    @property
    def keeps_slices(self) -> bool:
        """Whether each slice of the view is a slice of the tensor."""
        channels = len(self.start) - 1
        *others, last = self.steps
        jumps = [self.start[channels], *(stride for axis, stride in others if axis == channels)]
        return last == Step(channels, 1) and all(jump % LANES == 0 for jump in jumps)


@dataclass(frozen=True)
class ViewedMatMul(ops.Op):
    """Multiplies views of its operands, and stores through a view of its output."""

    left: View
    right: View
    result: View

    @property
    def label(self) -> str:
        return ops.MatMul().label
