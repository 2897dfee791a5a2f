"""Reshapes operands to maps, [1, height, width, channels], which all the engines get right."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from glfuse.faults.axes import FIRST_AXIS_AS_BATCH
from glfuse.faults.padding import PAD_AXES_SHIFTED
from glfuse.ir import ops
from glfuse.ir.layout import Shape, with_size
from glfuse.ir.tensor import BOOL, Tensor
from glfuse.rewriting.rule import Site, rule

_DESCRIPTION = "reshaped it to rank 4, with a first axis of 1"
_WHOLE = "whole"  # the role of an axis that an operator leaves alone


def is_map(x: Tensor) -> bool:
    return x.rank == 4 and x.shape[0] == 1


def are_maps(site: Site) -> bool:
    return all(map(is_map, (*site.node.inputs, site.output)))


@dataclass(frozen=True)
class View:
    """The axes of a tensor that make up each axis of the map."""

    groups: tuple[tuple[int, ...], ...]

    @classmethod
    def merging(cls, shape: Shape, roles: Sequence[Hashable]) -> "View | None":
        """Merges neighbours of one role until three are left. An axis of no role joins any."""
        groups: list[tuple[int, ...]] = [(axis,) for axis in range(len(shape))]
        while len(groups) > 3:
            choices = []
            for place in range(len(groups) - 1):
                pair = groups[place : place + 2]
                kinds = [{roles[axis] for axis in group} - {None} for group in pair]
                size = math.prod(shape[axis] for group in pair for axis in group)
                if not all(kinds):
                    choices.append((False, False, 0, place))
                elif kinds[0] == kinds[1]:  # the channels last: changing them moves every value
                    choices.append((True, place == len(groups) - 2, size, place))
            if not choices:
                return None
            place = min(choices)[-1]
            groups[place : place + 2] = [groups[place] + groups[place + 1]]
        return cls(((),) * (4 - len(groups)) + tuple(groups))

    @classmethod
    def around(cls, shape: Shape, axes: Sequence[int]) -> "View | None":
        """Each of these axes stays apart. With just one, there always is a view."""
        roles = [
            axis if axis in axes else _WHOLE if n > 1 else None for axis, n in enumerate(shape)
        ]
        return cls.merging(shape, roles)

    def shape(self, sizes: Shape) -> Shape:
        return tuple(math.prod(sizes[axis] for axis in group) for group in self.groups)

    def offsets(self, offsets: Shape) -> Shape:
        return tuple(sum(offsets[axis] for axis in group) for group in self.groups)

    def axis(self, axis: int) -> int:
        return next(place for place, group in enumerate(self.groups) if axis in group)


def _aligned(x: Tensor, rank: int) -> Shape:
    return (1,) * (rank - x.rank) + x.shape


@rule(ops.Elementwise, _DESCRIPTION, cures=[FIRST_AXIS_AS_BATCH])
def elementwise_on_maps(site: Site, op: ops.Elementwise) -> Tensor | None:
    is_mask = site.x.dtype == BOOL and not site.around.abilities.booleans
    if is_mask or (op.function == "copy" and not _changes_type(site)):
        return None
    return on_maps(site)


def on_maps(site: Site) -> Tensor | None:
    """A function of single elements; None if it is on maps already."""
    operands, shape = site.node.inputs, site.output.shape
    if is_map(site.output) and all(is_map(x) or _is_number(x) for x in operands):
        return None
    shapes = [_aligned(x, len(shape)) for x in operands]
    roles = [
        tuple(sizes[axis] == 1 for sizes in shapes) if size > 1 else None
        for axis, size in enumerate(shape)
    ]
    if (view := View.merging(shape, roles)) is None:
        smaller = [x for x in operands if x.size < site.output.size]
        first = min(smaller, key=lambda x: x.data is not None)
        return site.again([site.expand(x, shape) if x is first else x for x in operands], shape)
    maps = [
        x if _is_number(x) else site.reshape(x, view.shape(sizes))
        for x, sizes in zip(operands, shapes, strict=True)
    ]
    return site.again(maps, view.shape(shape))


def _changes_type(site: Site) -> bool:
    return site.x.quantization != site.output.quantization


def _is_number(x: Tensor) -> bool:
    return x.data is not None and not x.rank


@rule(ops.Softmax, _DESCRIPTION, cures=[FIRST_AXIS_AS_BATCH])
def softmax_on_maps(site: Site, op: ops.Softmax) -> Tensor | None:
    if are_maps(site):
        return None
    shape = rows_as_map(site.x.shape)
    return site.again([site.reshape(site.x, shape)], shape)


def rows_as_map(shape: Shape) -> Shape:
    """The last axis becomes the channels."""
    view = View.around(shape, [len(shape) - 1])
    assert view
    return view.shape(shape)


@rule(ops.Concat, _DESCRIPTION)
def concat_on_maps(site: Site, op: ops.Concat) -> Tensor | None:
    if are_maps(site):
        return None
    view = View.around(site.output.shape, [op.axis])
    assert view
    pieces = [site.reshape(x, view.shape(x.shape)) for x in site.node.inputs]
    return site.concat(pieces, view.axis(op.axis))


@rule(ops.Op, _DESCRIPTION, cures=[PAD_AXES_SHIFTED])
def movement_on_maps(site: Site, op: ops.Op) -> Tensor | None:
    if not isinstance(op, ops.Slice | ops.Pad | ops.Tile) or are_maps(site):
        return None
    if site.node.inputs[1:] or (isinstance(op, ops.Slice) and min(op.step, default=1) < 0):
        return None
    new = site.output.shape
    old = _aligned(site.x, len(new))
    axes = [axis for axis in range(len(new)) if old[axis] != new[axis]]
    x = site.reshape(site.x, old)
    view = View.around(tuple(map(max, old, new)), axes)
    if view:
        return _moved(site, op, x, axes, view)
    for axis in axes:
        view = View.around(x.shape, [axis])
        assert view
        x = _moved(site, op, x, [axis], view)
    return x


def _moved(site: Site, op: ops.Op, x: Tensor, axes: Sequence[int], view: View) -> Tensor:
    """Does what `op` does along these axes."""

    def only_there(values: Shape, filler: int) -> Shape:
        return tuple(value if axis in axes else filler for axis, value in enumerate(values))

    shape = x.shape
    for axis in axes:
        shape = with_size(shape, axis, site.output.shape[axis])
    if isinstance(op, ops.Slice):
        op = ops.Slice(view.offsets(only_there(op.start, 0)), view.shape(only_there(op.step, 1)))
    elif isinstance(op, ops.Pad):
        op = replace(op, before=view.offsets(only_there(op.before, 0)))
    result = site.emit(op, [site.reshape(x, view.shape(x.shape))], view.shape(shape))
    return site.reshape(result, shape)


RULES = (elementwise_on_maps, softmax_on_maps, concat_on_maps, movement_on_maps)
