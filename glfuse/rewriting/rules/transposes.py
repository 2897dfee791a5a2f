"""Gets rid of transposes: cancels pairs, moves them towards each other, and into weights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import mul

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Shape
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.rewriting.rule import Role, Site, rule


def _permutation(node: Operator) -> Shape:
    assert isinstance(node.op, ops.Transpose)
    return node.op.permutation


def _permuted(values: Sequence[int], order: Sequence[int]) -> Shape:
    return tuple(values[axis] for axis in order)


@rule(ops.Transpose, "replaced it with RESHAPE", role=Role.SIMPLIFIES)
def transpose_as_reshape(site: Site, op: ops.Transpose) -> Tensor | None:
    moved = [axis for axis in op.permutation if site.x.shape[axis] > 1]
    return site.x if moved == sorted(moved) else None


def _behind_reshape(site: Site, x: Tensor) -> Operator | None:
    """The transpose that made `x`, or what `x` is a reshape of."""
    reshape = site.produced_by(x, ops.Reshape)
    return site.produced_by(reshape.inputs[0] if reshape else x, ops.Transpose)


def _common_factors(
    a: Shape, b: Shape
) -> tuple[list[int], list[list[int]], list[list[int]]] | None:
    """The sizes that both shapes are products of, and which of those each axis is made of."""
    ends_a, ends_b = ([1, *accumulate(shape, mul)] for shape in (a, b))
    ends = sorted({*ends_a, *ends_b})
    if any(high % low for low, high in pairwise(ends)):
        return None
    of_a, of_b = (
        [list(range(ends.index(low), ends.index(high))) for low, high in pairwise(side)]
        for side in (ends_a, ends_b)
    )
    return [high // low for low, high in pairwise(ends)], of_a, of_b


@rule(ops.Transpose, "merged it with the transpose before it", role=Role.SIMPLIFIES)
def merge_transposes(site: Site, op: ops.Transpose) -> Tensor | None:
    earlier = _behind_reshape(site, site.x)
    common = earlier and _common_factors(earlier.output.shape, site.x.shape)
    if not earlier or not common:
        return None
    sizes, of_earlier, of_later = common
    at_first = [factor for axis in np.argsort(_permutation(earlier)) for factor in of_earlier[axis]]
    at_last = [factor for axis in op.permutation for factor in of_later[axis]]
    source = site.reshape(earlier.inputs[0], _permuted(sizes, at_first))
    return site.transpose(source, [at_first.index(factor) for factor in at_last])


@rule(ops.FullyConnected, "moved the transpose before it into its weights", role=Role.SIMPLIFIES)
def transpose_into_weights(site: Site, op: ops.FullyConnected) -> Tensor | None:
    if (earlier := _behind_reshape(site, site.x)) is None:
        return None
    order, source, depth = _permutation(earlier), earlier.inputs[0], op.weights.shape[3]
    fixed = next(axis for axis in range(source.rank + 1) if order[axis : axis + 1] != (axis,))
    moved = math.prod(source.shape[fixed:])
    if depth % moved:
        return None
    features = op.weights.reshape(-1, *earlier.output.shape[fixed:])
    back = (0, *(np.argsort(order[fixed:]) + 1))
    weights = features.transpose(back).reshape(op.weights.shape)
    return site.again([site.reshape(source, site.x.shape)], site.output.shape, weights=weights)


def _lets_through(node: Operator) -> bool:
    through = ops.Elementwise | ops.Slice | ops.Pad | ops.Concat | ops.Reduce | ops.Softmax
    return isinstance(node.op, through | ops.Transpose) and not node.output.quantization


@rule(ops.Op, role=Role.SIMPLIFIES)
def sink_transpose(site: Site, op: ops.Op) -> Tensor | None:
    """Works on the tensors as they were before a transpose, which then comes afterwards."""
    if isinstance(op, ops.Transpose) or not _lets_through(site.node):
        return None
    found = (site.produced_by(x, ops.Transpose) for x in site.node.inputs)
    earlier = next((node for node in found if node and node.output.rank == site.x.rank), None)
    if not earlier or not all(map(_lets_through, site.around.readers[earlier.output])):
        return None
    order = _permutation(earlier)
    back = tuple(np.argsort(order).tolist())
    operands = [_untransposed(site, x, order, back) for x in site.node.inputs]
    if None in operands or (moved := _on_axes_before(op, order, back)) is None:
        return None
    shape = site.output.shape
    if isinstance(op, ops.Reduce):
        shape = tuple(1 if axis in op.axes else n for axis, n in enumerate(site.x.shape))
    result = site.emit_like(site.output, moved, [*filter(None, operands)], _permuted(shape, back))
    return site.emit_like(result, ops.Transpose(order), [result], shape)


def _untransposed(site: Site, x: Tensor, order: Shape, back: Shape) -> Tensor | None:
    """`x` with its axes put back, if that is free."""
    earlier = site.produced_by(x, ops.Transpose)
    if earlier and _permutation(earlier) == order:
        return earlier.inputs[0]
    if x.rank > len(order):
        return None
    shape = (1,) * (len(order) - x.rank) + x.shape
    if x.data is not None:
        return Tensor.constant(x.data.reshape(shape).transpose(back), x.name)
    moved = [axis for axis in back if shape[axis] > 1]
    return site.reshape(x, _permuted(shape, back)) if moved == sorted(moved) else None


def _on_axes_before(op: ops.Op, order: Shape, back: Shape) -> ops.Op | None:
    match op:
        case ops.Slice(start, step):
            return ops.Slice(_permuted(start, back), _permuted(step, back))
        case ops.Pad(before):
            return replace(op, before=_permuted(before, back))
        case ops.Concat(axis):
            return ops.Concat(order[axis])
        case ops.Reduce(_, axes):
            return replace(op, axes=tuple(sorted(_permuted(order, axes))))
        case ops.Softmax() if order[-1] != len(order) - 1:
            return None
    return op


RULES = (transpose_as_reshape, merge_transposes, transpose_into_weights)
