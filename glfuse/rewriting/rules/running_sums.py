"""CUMSUM. No form subtracts, since a large term would cancel the small ones beside it."""

import math

from glfuse.faults.axes import CUMSUM_FLAGS_IGNORED, FIRST_AXIS_AS_BATCH, NEGATIVE_AXIS
from glfuse.faults.operators import CUMSUM_IN_HALVES
from glfuse.ir import ops
from glfuse.ir.layout import Shape, with_size
from glfuse.ir.tensor import Tensor
from glfuse.rewriting.rule import Site, rule

_WIDTH = 2


def along_width(shape: Shape, axis: int) -> Shape:
    """The map that holds the same elements, with this axis as its width."""
    return 1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def reversed_width(site: Site, x: Tensor) -> Tensor:
    if x.shape[_WIDTH] == 1:
        return x
    return site.emit(ops.Slice((0, 0, x.shape[_WIDTH] - 1, 0), (1, 1, -1, 1)), [x], x.shape)


def _shifted(site: Site, x: Tensor, axis: int, distance: int) -> Tensor:
    """Towards the end, or if negative towards the start. Zeros move in."""
    size = x.shape[axis]
    if abs(distance) >= size:
        site.needs_finite(x)
        return site.elementwise("mul", x, 0)
    kept = site.take(x, axis, max(-distance, 0), size - abs(distance))
    return site.emit(ops.Pad(with_size((0,) * x.rank, axis, max(distance, 0))), [kept], x.shape)


@rule(
    ops.CumulativeSum,
    "wrote it as a plain CUMSUM along the width of a map",
    cures=[CUMSUM_FLAGS_IGNORED, FIRST_AXIS_AS_BATCH, NEGATIVE_AXIS],
)
def running_sum_on_maps(site: Site, op: ops.CumulativeSum) -> Tensor:
    x = site.reshape(site.x, along_width(site.x.shape, op.axis))
    x = reversed_width(site, x) if op.reverse else x
    x = _shifted(site, x, _WIDTH, 1) if op.exclusive else x
    sums = site.emit(ops.CumulativeSum(_WIDTH, exclusive=False, reverse=False), [x], x.shape)
    return reversed_width(site, sums) if op.reverse else sums


@rule(ops.CumulativeSum, "wrote it as ADDs of shifted copies", cures=[CUMSUM_IN_HALVES])
def running_sum_by_doubling(site: Site, op: ops.CumulativeSum) -> Tensor:
    x, direction = site.x, -1 if op.reverse else 1
    if op.exclusive:
        x = _shifted(site, x, op.axis, direction)
    for doublings in range((x.shape[op.axis] - 1).bit_length()):
        x = site.elementwise("add", x, _shifted(site, x, op.axis, direction << doublings))
    return x
