"""Writes the transposes that are left as exact movements, with no weights.

SPACE_TO_DEPTH with blocks of n turns [A, n, Q, n, B] into [A, Q, n, n, B]. So it carries a factor n
of one axis past the next, if n also divides what lies behind; and what lies behind then grows.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from glfuse.faults.axes import NEGATIVE_AXIS
from glfuse.ir import ops
from glfuse.ir.layout import Shape, divide_up, divisors, with_size
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.rewriting.rule import Site, rule

_MOST_SLICES = 4
_LONGEST_SIDE = 8192  # of a map; phones' textures go no further, or to twice that
_PADDINGS_TRIED = 16
_PASSES_TO_PAD = 3  # over the tensor: to pad it, reshape it, and crop it


class _Plan(NamedTuple):
    cost: int
    size: int  # of the axis that moves, with padding
    inner: int  # of what lies behind both axes, with padding
    blocks: tuple[int, ...]


@cache
def _cheapest_plan(size: int, inner: int) -> _Plan:
    plans = []
    for padded in {*range(size, size + _PADDINGS_TRIED), 1 << (size - 1).bit_length()}:
        for widened in {divide_up(inner, n) * n for n in divisors(padded)}:
            blocks, rest, behind = [], padded, widened
            while (block := math.gcd(rest, behind)) > 1:
                blocks.append(block)
                rest, behind = rest // block, behind * block
            passes = 2 * len(blocks) + _PASSES_TO_PAD * ((padded > size) + (widened > inner))
            if rest == 1:
                plans.append(_Plan(passes * padded * widened, padded, widened, tuple(blocks)))
    return min(plans)


def _crop(site: Site, x: Tensor, shape: Shape) -> Tensor:
    return site.emit(ops.Slice((0,) * x.rank, (1,) * x.rank), [x], shape)


def _swapped(site: Site, x: Tensor, outer: int, p: int, q: int, inner: int) -> Tensor:
    """From [outer, p, q, inner] to [outer, q, p, inner]."""
    forward, backward = _cheapest_plan(p, inner), _cheapest_plan(q, inner)
    moves_p = forward.cost * q <= backward.cost * p
    plan, other = (forward, q) if moves_p else (backward, p)
    factor = max(n for n in divisors(other) if n * n <= other)
    if other * max(plan.blocks) > _LONGEST_SIDE and factor > 1:
        rest = other // factor
        if moves_p:
            x = _swapped(site, x, outer, p, factor, rest * inner)
            return _swapped(site, x, outer * factor, p, rest, inner)
        x = _swapped(site, x, outer * factor, rest, q, inner)
        return _swapped(site, x, outer, factor, q, rest * inner)
    x = site.reshape(x, (outer, p, q, inner))
    if moves_p:
        x = site.pad_end(x, (outer, plan.size, q, plan.inner))
        x = site.reshape(_moved_inwards(site, x, plan), (outer, q, plan.size, plan.inner))
    else:
        x = site.pad_end(x, (outer, p, plan.size, plan.inner))
        x = site.reshape(_moved_outwards(site, x, plan), (outer, plan.size, p, plan.inner))
    return _crop(site, x, (outer, q, p, inner))


def _moved_inwards(site: Site, x: Tensor, plan: _Plan) -> Tensor:
    outer, size, other, inner = x.shape
    rows = outer * size
    for n in plan.blocks:
        x = site.reshape(x, (1, rows, other * n, inner // n))
        rows, inner = rows // n, inner * n
        x = site.emit(ops.SpaceToDepth((n, n)), [x], (1, rows, other, inner))
    return x


def _moved_outwards(site: Site, x: Tensor, plan: _Plan) -> Tensor:
    rows, other, size, inner = x.shape
    inner *= size
    for n in reversed(plan.blocks):
        x = site.reshape(x, (1, rows, other, inner))
        rows, inner = rows * n, inner // n
        x = site.emit(ops.DepthToSpace((n, n)), [x], (1, rows, other * n, inner // n))
    return x


@rule(ops.Transpose, "wrote it as slices and a CONCATENATION")
def short_axis_as_slices(site: Site, op: ops.Transpose) -> Tensor | None:
    """For one short axis that moves, such as the colours of a picture."""
    x, order = site.x, op.permutation
    for axis, size in enumerate(x.shape):
        others = [other for other in order if other != axis and x.shape[other] > 1]
        if 1 < size <= _MOST_SLICES and others == sorted(others):
            place = order.index(axis)
            shape = with_size(site.output.shape, place, 1)
            pieces = [site.reshape(site.take(x, axis, n, 1), shape) for n in range(size)]
            return site.concat(pieces, place)
    return None


@rule(ops.Transpose, "wrote it with SPACE_TO_DEPTH or DEPTH_TO_SPACE")
def transpose_as_swaps(site: Site, op: ops.Transpose) -> Tensor | None:
    return _by_swaps(site, op, _swapped) if site.x.value_dtype == FLOAT32 else None


@rule(
    ops.Transpose, "wrote it with four axes at most, counted from the front", cures=[NEGATIVE_AXIS]
)
def transpose_in_fewer_axes(site: Site, op: ops.Transpose) -> Tensor:
    """Axes that stay neighbours are one axis."""
    x = site.x
    if x.rank <= 4:
        return site.again([x], site.output.shape)
    moved = [axis for axis in op.permutation if x.shape[axis] > 1]
    runs: list[list[int]] = []
    for axis in moved:
        follows = runs and sorted(moved).index(axis) == sorted(moved).index(runs[-1][-1]) + 1
        runs[-1:] = [[*runs[-1], axis]] if follows else [*runs[-1:], [axis]]
    if len(runs) > 4:
        return _by_swaps(site, op, _transposed_blocks)
    sizes = [math.prod(x.shape[axis] for axis in run) for run in sorted(runs)]
    ones = 4 - len(runs)
    order = [*range(ones), *(ones + sorted(runs).index(run) for run in runs)]
    return site.transpose(site.reshape(x, (*[1] * ones, *sizes)), order)


def _transposed_blocks(site: Site, x: Tensor, *sizes: int) -> Tensor:
    return site.transpose(site.reshape(x, sizes), (0, 2, 1, 3))


def _by_swaps(site: Site, op: ops.Transpose, swapped: Callable[..., Tensor]) -> Tensor:
    x, sizes = site.x, site.x.shape
    wanted = [axis for axis in op.permutation if sizes[axis] > 1]
    now = sorted(wanted)
    for place in range(len(wanted)):
        # Brings forward the next axis, with those that already follow it as they should.
        first = last = now.index(wanted[place])
        while last < len(now) and now[last] == wanted[place + last - first]:
            last += 1
        if first > place:
            spans = now[:place], now[place:first], now[first:last], now[last:]
            x = swapped(site, x, *(math.prod(sizes[axis] for axis in span) for span in spans))
            now = spans[0] + spans[2] + spans[1] + spans[3]
    return x


RULES = (short_axis_as_slices, transpose_as_swaps)
