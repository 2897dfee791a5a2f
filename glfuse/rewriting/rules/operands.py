"""Gives operators only such operands as the kernels take."""

from dataclasses import replace

import numpy as np

from glfuse.faults import broadcasting, fusion
from glfuse.ir import ops
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.rewriting.rule import Site, floats, rule
from glfuse.rewriting.rules.views import rows_as_map

_COMMUTING = "add", "mul", "maximum", "minimum", "squared_diff"
_MOST_PIECES = 8  # of one concatenation, which leaves half of a shader's buffers to fusion
_LARGEST_REPEATED = 1 << 12  # values of a constant that is stored with its repeats


def _at_run_time(site: Site, constant: Tensor, x: Tensor) -> Tensor:
    """The constant as a computed tensor: added to zeros, which are made of one value of `x`."""
    assert constant.data is not None
    corner = site.emit(ops.Slice((0,) * 4, (1,) * 4), [x], (1,) * 4)
    site.needs_finite(x)
    zeros = site.expand(site.clamp(corner, 0, 0), constant.shape)
    return site.elementwise("add", zeros, constant) if constant.data.any() else zeros


def _without_repeats(values: Array) -> Array:
    for axis in range(values.ndim):
        first = values.take([0], axis)
        values = first if (values == first).all() else values
    return values


@rule(ops.Elementwise, "swapped its operands", cures=[broadcasting.OPERAND_NOT_REPEATED])
def swap_operands(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function not in _COMMUTING:
        return None
    a, b = site.node.inputs
    is_minor = b.data is None and (a.data is not None or a.size < b.size)
    return site.again([b, a], site.output.shape) if is_minor else None


@rule(ops.Elementwise, "reshaped an operand to the rank of its result")
def align_ranks(site: Site, op: ops.Elementwise) -> Tensor | None:
    """One RESHAPE, where a map would take three."""
    operands, output = site.node.inputs, site.output
    if output.rank > 3 or output.shape[:1] != (1,) or all(x.rank == output.rank for x in operands):
        return None
    if any(x.data is not None or x.size != output.size for x in operands):
        return None
    return site.again([site.reshape(x, output.shape) for x in operands], output.shape)


@rule(ops.Elementwise, "gave its second operand a copy of its own")
def same_operand_twice(site: Site, op: ops.Elementwise) -> Tensor | None:
    x, *others = site.node.inputs
    if others != [x] or x.dtype != FLOAT32 or op.function in ("add", "mul"):
        return None
    return site.again([x, site.elementwise("subtract", x, 0.0)], site.output.shape)


@rule(ops.Elementwise, "repeated its smaller operand with TILE")
def expand_first_operand(site: Site, op: ops.Elementwise) -> Tensor | None:
    operands, shape = site.node.inputs, site.output.shape
    if len(operands) != 2 or site.x.shape == shape or any(x.data is not None for x in operands):
        return None
    return site.again([site.expand(site.x, shape), operands[1]], shape)


@rule(
    ops.Elementwise,
    "expanded its operands to the shape of its result",
    cures=[
        broadcasting.BROADCAST_OPERAND_REBOUND,
        broadcasting.CONSTANT_BROADCAST,
        broadcasting.OPERAND_NOT_REPEATED,
        broadcasting.SMALL_OPERAND_FIRST,
        fusion.LINKED_TYPE_CHANGE,
        fusion.LINKED_WITHOUT_BATCH,
    ],
)
def expand_operands(site: Site, op: ops.Elementwise) -> Tensor | None:
    operands, shape = site.node.inputs, site.output.shape
    expanded = tuple(
        x if x.data is not None and _is_per_channel(x.data) else whole(site, x, shape)
        for x in operands
    )
    return site.again(expanded, shape) if operands[1:] and expanded != operands else None


def whole(site: Site, x: Tensor, shape: Shape) -> Tensor:
    if x.data is None:
        return site.expand(x, shape)
    if x.shape == shape or not x.rank:
        return x
    return replace(x, shape=shape, data=np.broadcast_to(x.data, shape), index=None)


@rule(ops.Elementwise, "expanded its operands to the shape of its result")
def expand_branches(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "select":
        return None
    shape = site.output.shape
    view = rows_as_map(shape) if len(shape) > 4 else shape
    operands = (whole(site, x, shape) for x in site.node.inputs)
    return site.again([site.reshape(x, view) if x.rank else x for x in operands], view)


@rule(ops.Elementwise, "gave its constant a form that the delegate takes")
def broadcast_constant(site: Site, op: ops.Elementwise) -> Tensor | None:
    operands, shape = site.node.inputs, site.output.shape
    if len(operands) != 2 or all(x.data is None for x in operands):
        return None
    comes_first = site.x.data is not None
    x, constant = operands[::-1] if comes_first else operands
    assert constant.data is not None

    def with_operands(x: Tensor, constant: Tensor) -> Tensor:
        return site.again([constant, x] if comes_first else [x, constant], shape)

    if x.rank != 4 or x.dtype != FLOAT32:
        return None
    if x.shape != shape:
        return with_operands(site.expand(x, shape), constant)
    if _is_per_channel(constant.data):
        return None
    values = _without_repeats(constant.data)
    if _is_per_channel(values) or (op.function == "add" and values.size < constant.size):
        return with_operands(x, floats(values))
    is_compact = constant.size <= max(values.size, _LARGEST_REPEATED)
    if op.function == "add" or (
        op.function == "mul" and constant.shape[:3] == shape[:3] and is_compact
    ):
        return None
    if op.function == "subtract" and comes_first:
        return site.elementwise("add", site.elementwise("neg", x), constant)
    if op.function == "subtract":
        return site.elementwise("add", x, floats(-values))
    sides = (*shape[:3], values.shape[3])
    if op.function == "mul" and np.prod(sides) <= max(values.size, _LARGEST_REPEATED):
        return with_operands(x, floats(np.broadcast_to(values, sides)))
    return with_operands(x, _at_run_time(site, floats(values), x))


def _is_per_channel(values: Array) -> bool:
    return set(values.shape[:-1]) <= {1}


@rule(ops.Concat, "added its constant to a tensor of zeros")
def concat_with_constant(site: Site, op: ops.Concat) -> Tensor | None:
    computed = [x for x in site.node.inputs if x.data is None]
    if len(computed) == len(site.node.inputs) or site.output.dtype != FLOAT32:
        return None
    pieces = [x if x.data is None else _at_run_time(site, x, computed[0]) for x in site.node.inputs]
    return site.concat(pieces, op.axis)


@rule(ops.Concat, "joined its pieces in several steps")
def wide_concat(site: Site, op: ops.Concat) -> Tensor | None:
    pieces = site.node.inputs
    if len(pieces) <= _MOST_PIECES:
        return None
    starts = range(0, len(pieces), _MOST_PIECES)
    groups = [site.concat(pieces[start : start + _MOST_PIECES], op.axis) for start in starts]
    return site.concat(groups, op.axis)


RULES = (
    swap_operands,
    same_operand_twice,
    broadcast_constant,
    expand_operands,
    concat_with_constant,
    wide_concat,
)
