"""Folds constants, and drops movements that change nothing or undo each other."""

from itertools import accumulate

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import with_size
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate_operator
from glfuse.rewriting.nodes import is_plain_copy
from glfuse.rewriting.rule import Role, Site, rule


@rule(ops.Op, role=Role.SIMPLIFIES)
def fold_empty(site: Site, op: ops.Op) -> Tensor | None:
    if site.output.size or site.node.label == "copy":
        return None
    return Tensor.constant(np.zeros(site.output.shape, site.output.value_dtype))


@rule(ops.Op, role=Role.SIMPLIFIES)
def fold_constants(site: Site, op: ops.Op) -> Tensor | None:
    constants = [tensor.data for tensor in site.node.inputs if tensor.data is not None]
    if len(constants) < len(site.node.inputs) or site.node.label == "copy":
        return None
    (values,) = evaluate_operator(site.node, constants)
    return Tensor.constant(values.astype(site.output.value_dtype), site.output.name)


@rule(ops.Op, role=Role.SIMPLIFIES)
def drop_no_op(site: Site, op: ops.Op) -> Tensor | None:
    moves = ops.Reshape | ops.Tile | ops.Pad | ops.Concat | ops.SpaceToDepth | ops.DepthToSpace
    keeps_order = isinstance(op, moves) or (isinstance(op, ops.Slice) and min(op.step or [1]) > 0)
    if keeps_order and site.x.shape == site.output.shape:
        return site.x
    if isinstance(op, ops.Reduce) and site.x.size == site.output.size:
        return site.x
    return None


@rule(ops.Reshape, role=Role.SIMPLIFIES)
def merge_reshapes(site: Site, op: ops.Reshape) -> Tensor | None:
    earlier = site.produced_by(site.x, ops.Reshape)
    return earlier.inputs[0] if earlier else None


@rule(ops.Elementwise, role=Role.SIMPLIFIES)
def cancel_requantization(site: Site, op: ops.Elementwise) -> Tensor | None:
    """Quantizing gives back what was dequantized from the same steps."""
    if op.function != "copy" or not site.output.quantization or is_plain_copy(site.node):
        return None
    reshape = site.produced_by(site.x, ops.Reshape)
    earlier = site.produced_by(reshape.inputs[0] if reshape else site.x, ops.Elementwise)
    if not earlier or earlier.label != "copy":
        return None
    source, output = earlier.inputs[0], site.output
    is_same = (source.dtype, source.quantization) == (output.dtype, output.quantization)
    return source if is_same else None


@rule(ops.Slice, role=Role.SIMPLIFIES)
def slice_of_concat(site: Site, op: ops.Slice) -> Tensor | None:
    """An unrolled loop joins its results at each step, and takes them apart at the next."""
    concat = site.produced_by(site.x, ops.Concat)
    if not concat or not isinstance(concat.op, ops.Concat):
        return None
    axis, shape = concat.op.axis, site.output.shape
    if op.step[axis] != 1:
        return None
    first, last = op.start[axis], op.start[axis] + shape[axis]
    ends = list(accumulate(piece.shape[axis] for piece in concat.inputs))
    pieces = []
    for piece, end in zip(concat.inputs, ends, strict=True):
        begin = end - piece.shape[axis]
        low, high = max(first, begin), min(last, end)
        part = with_size(shape, axis, high - low)
        if part == piece.shape and min(op.step) > 0:
            pieces.append(piece)
        elif low < high:
            pieces.append(site.again([piece], part, start=with_size(op.start, axis, low - begin)))
    is_only_reader = len(site.around.readers[site.x]) == 1
    takes_whole_pieces = {first, last} <= {0, *ends}
    if len(pieces) == 1 or is_only_reader or takes_whole_pieces:
        return site.concat(pieces, axis)
    return None


@rule(ops.Concat, role=Role.SIMPLIFIES)
def merge_concats(site: Site, op: ops.Concat) -> Tensor | None:
    pieces: list[Tensor] = []
    for tensor in site.node.inputs:
        inner = site.produced_by(tensor, ops.Concat)
        is_nested = inner and inner.op == op and len(site.around.readers[tensor]) <= 1
        pieces += inner.inputs if inner and is_nested else [tensor]
    return site.concat(pieces, op.axis) if len(pieces) > len(site.node.inputs) else None


@rule(ops.Concat, role=Role.SIMPLIFIES)
def drop_empty_pieces(site: Site, op: ops.Concat) -> Tensor | None:
    pieces = [tensor for tensor in site.node.inputs if tensor.size]
    return site.concat(pieces, op.axis) if len(pieces) < len(site.node.inputs) else None


RULES = (
    fold_empty,
    fold_constants,
    drop_no_op,
    merge_reshapes,
    cancel_requantization,
    drop_empty_pieces,
)
# These would undo the splitting of a wide concatenation, so they run before it.
JOINING_RULES = (slice_of_concat, merge_concats)
