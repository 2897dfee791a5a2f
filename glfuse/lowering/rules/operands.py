"""Gives operators on maps only operands that the delegate's kernels take."""

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.lowering.rewriting import Site, floats, rule

_MOST_PIECES = 8  # of one concatenation, which leaves half of a shader's buffers to fusion
_LARGEST_REPEATED = 1 << 12  # values of a constant that is stored with its repeats


def _at_run_time(site: Site, constant: Tensor, x: Tensor) -> Tensor:
    """The constant as a computed tensor: added to zeros, which are made of one value of `x`."""
    assert constant.data is not None
    corner = site.emit(ops.Slice((0,) * 4, (1,) * 4), [x], (1,) * 4)
    zeros = site.expand(site.clamp(corner, 0, 0), constant.shape)
    return site.elementwise("add", zeros, constant) if constant.data.any() else zeros


def _without_repeats(values: Array) -> Array:
    for axis in range(values.ndim):
        first = values.take([0], axis)
        values = first if (values == first).all() else values
    return values


@rule(ops.Elementwise, "repeated its smaller operand with TILE")
def broadcast_tensors(site: Site, op: ops.Elementwise) -> Tensor | None:
    operands, shape = site.node.inputs, site.output.shape
    if len(operands) != 2 or any(x.data is not None for x in operands):
        return None
    a, b = operands
    if a is b and op.function not in ("add", "mul"):  # those two have a kernel for it
        return site.again([a, site.elementwise("subtract", b, 0.0)], shape)
    if op.function in ("add", "mul") and a.size < b.size:
        return site.again([b, a], shape)
    is_row = b.shape == (1, 1, 1, shape[3])
    repeats_second = op.function == "mul" or (op.function == "add" and is_row)
    maps = site.expand(a, shape), b if repeats_second else site.expand(b, shape)
    return site.again(maps, shape) if maps != operands else None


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

    if comes_first and op.function in ("add", "mul", "maximum", "minimum", "squared_diff"):
        return site.again([x, constant], shape)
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
    whole = (*shape[:3], values.shape[3])
    if op.function == "mul" and np.prod(whole) <= max(values.size, _LARGEST_REPEATED):
        return with_operands(x, floats(np.broadcast_to(values, whole)))
    return with_operands(x, _at_run_time(site, floats(values), x))


def _is_per_channel(values: Array) -> bool:
    return set(values.shape[:-1]) <= {1}


@rule(ops.Concat, "added its constant to a tensor of zeros")
def concat_with_constant(site: Site, op: ops.Concat) -> Tensor | None:
    computed = [x for x in site.node.inputs if x.data is None]
    if len(computed) == len(site.node.inputs):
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


RULES = (broadcast_tensors, broadcast_constant, concat_with_constant, wide_concat)
