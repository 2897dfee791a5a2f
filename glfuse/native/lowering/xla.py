"""Expresses sort, top-k, gather and their kin through the operations that have a kernel."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np

from glfuse.base.errors import InputError
from glfuse.ir import ops, xla
from glfuse.ir.builder import Builder, needed
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import MAX_ITERATIONS
from glfuse.ir.layout import divide_up
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import INT32, Storage, Tensor, is_float
from glfuse.ir.trace import Refusal
from glfuse.native import steps
from glfuse.native.rewrites import rng

Results = Sequence[Tensor] | None

_MOST_SELECTED = 256  # selection's work grows with k squared, so beyond this a sort is taken
_MOST_UNCHUNKED = 128  # keys in a row that are ranked against each other directly
_MOST_FOLD_STEPS = 128
_LARGEST_INDEX = (1 << 31) - 1


def parts_of(node: Operator) -> list[Operator] | None:
    """The nodes that replace a node; None if it stays, or is not one of these operations."""
    builder = Builder.replacing(node)
    results = _expand(node.op, builder, node)
    return None if results is None else builder.finish(results, node.outputs)


@singledispatch
def _expand(op: ops.Op, builder: Builder, node: Operator) -> Results:
    return None


@_expand.register
def _element(op: xla.GetTupleElement, builder: Builder, node: Operator) -> Results:
    return node.inputs


@_expand.register
def _iota(op: xla.Iota, builder: Builder, node: Operator) -> Results:
    if node.output.dtype == INT32:
        return None
    return [builder.cast(builder.emit(op, [], node.output.shape, INT32), node.output.dtype)]


@_expand.register
def _broadcast(op: xla.Broadcast, builder: Builder, node: Operator) -> Results:
    (x,), shape = node.inputs, node.output.shape
    if x.size > 1:
        sizes = dict(zip(op.axes, x.shape, strict=True))
        x = builder.transpose(x, np.argsort(op.axes).tolist())
        x = builder.reshape(x, [sizes.get(axis, 1) for axis in range(min(op.axes), len(shape))])
    return [builder.emit(ops.Elementwise("copy", strict=True), [x], shape)]


@_expand.register(Gather)
@_expand.register(xla.DynamicUpdateSlice)
def _indexed(op: ops.Op, builder: Builder, node: Operator) -> Results:
    """Starts become int32, clamped in their own type first so that none wraps around."""
    *arrays, starts = node.inputs
    if starts.storage is Storage.INT:
        return None
    bounded = builder.apply("minimum", builder.apply("maximum", starts, 0), _LARGEST_INDEX)
    return [builder.emit(op, [*arrays, builder.cast(bounded, INT32)], node.output.shape)]


@_expand.register
def _sort(op: xla.Sort, builder: Builder, node: Operator) -> Results:
    shape = node.output.shape
    if shape[op.axis] == 1:
        return node.inputs
    order = _order(builder, node.inputs, op.axis, op.comparator)
    return [builder.gather(Gather.in_lines(shape, op.axis), x, order) for x in node.inputs]


def _order(
    builder: Builder, operands: Sequence[Tensor], axis: int, comparator: Graph[Operator]
) -> Tensor:
    """For each place, where its element comes from. Only what the comparator reads is moved."""
    comparator, shape = needed(comparator), operands[0].shape
    read = {*comparator.outputs, *(tensor for part in comparator for tensor in part.inputs)}
    keys = tuple(sorted({i // 2 for i, tensor in enumerate(comparator.inputs) if tensor in read}))
    words = 1 + sum(steps.record_words(operands[key].value_dtype) for key in keys)
    length, others = shape[axis], shape[:axis] + shape[axis + 1 :]
    lines, paired = math.prod(others), words == 2
    each = 2 if paired else 1
    sizes = lines, divide_up(length, each), words * each
    packing = steps.SortRecords(axis, paired)
    records = builder.emit(packing, [operands[key] for key in keys], sizes, INT32)
    for level in range((length - 1).bit_length()):
        merge = steps.MergeRuns(1 << level, comparator, keys, length, paired)
        records = builder.emit(merge, [records], sizes)
    last_words = ops.Slice((0, 0, words - 1), (1, 1, words))
    places = builder.emit(last_words, [records], (*sizes[:2], each))
    order = builder.reshape(places, (*others, sizes[1] * each))
    order = builder.take(order, len(others), 0, length)
    return builder.transpose(order, (*range(axis), len(others), *range(axis, len(others))))


def _descending_order(builder: Builder, x: Tensor) -> Tensor:
    return _order(builder, [x], x.rank - 1, builder.comparator([x], "greater"))


@_expand.register
def _top_k(op: xla.TopK, builder: Builder, node: Operator) -> Results:
    (x,), shape = node.inputs, node.output.shape
    keys, k = _keys(builder, x, op), shape[-1]
    if k > _MOST_SELECTED or keys.dtype != INT32:
        order = builder.take(_descending_order(builder, keys), x.rank - 1, 0, k)
        return [builder.gather(Gather.in_lines(x.shape, x.rank - 1), x, order), order]
    rows = keys if keys.rank <= 2 else builder.reshape(keys, (math.prod(shape[:-1]), x.shape[-1]))
    types = [(shape, x.value_dtype), (shape, INT32)]
    return builder.emit_several(steps.TakeBest(), [x, _best(builder, rows, k)], types)


def _keys(builder: Builder, x: Tensor, op: xla.TopK) -> Tensor:
    """Signed integers, int32 where they fit, that are larger for better elements."""
    if x.storage is Storage.DOUBLE:
        raise InputError(f"top-k does not take {x.describe()}")
    if is_float(x.value_dtype):
        x = builder.total_order(x)
        if op.zeros_tie:
            x = builder.apply("select", builder.apply("equal", x, -1), 0, x)
    elif x.storage is Storage.UINT:
        x = builder.apply("xor", x, 1 << 31)
    keys = x if x.storage.is_long else builder.cast(x, INT32)
    return keys if op.largest else builder.apply("not", keys)


def _best(builder: Builder, keys: Tensor, k: int) -> Tensor:
    operands, (*rows, length) = [keys], keys.shape
    if length > _MOST_UNCHUNKED:
        maxima = builder.emit(steps.ChunkMaxima(), [keys], (*rows, divide_up(length, steps.CHUNK)))
        operands.append(_best(builder, maxima, k))
    return builder.emit(steps.SelectBest(), operands, (math.prod(rows), min(k, length), 2))


@_expand.register
def _arg_extreme(op: xla.ArgExtreme, builder: Builder, node: Operator) -> Results:
    def first_best(
        inner: Builder, best: Tensor, at: Tensor, x: Tensor, place: Tensor
    ) -> list[Tensor]:
        wins = inner.apply("greater" if op.largest else "less", x, best)
        return [inner.apply("select", wins, x, best), inner.apply("select", wins, place, at)]

    (x,), shape = node.inputs, node.output.shape
    places = builder.emit(xla.Iota(op.axis), [], x.shape, INT32)
    reducer = builder.region([x.value_dtype, INT32] * 2, first_best)
    types = [(shape, x.value_dtype), (shape, INT32)]
    return builder.emit_several(xla.Fold((op.axis,), reducer), [x, places], types)[1:]


@_expand.register
def _fold(op: xla.Fold, builder: Builder, node: Operator) -> Results:
    count, shape = len(node.outputs), node.output.shape
    arrays, initial = node.inputs[:count], node.inputs[count:]
    length = math.prod(arrays[0].shape[axis] for axis in op.axes)
    if not length:
        return [builder.emit(xla.Broadcast(()), [value], shape) for value in initial]
    if op.parts > 1 or length <= _MOST_FOLD_STEPS:
        return None
    parts = divide_up(length, _MOST_FOLD_STEPS)
    dtypes = [x.value_dtype for x in arrays]
    staged = [((parts, *shape), dtype) for dtype in dtypes]
    partial = builder.emit_several(replace(op, parts=parts), arrays, staged)
    types = [(shape, dtype) for dtype in dtypes]
    return builder.emit_several(xla.Fold((0,), op.reducer), [*partial, *initial], types)


@_expand.register
def _suppress(op: xla.Suppress, builder: Builder, node: Operator) -> Results:
    """The greedy walk is cut into runs that stay within the limit on loops."""
    (boxes, scores), (rows, slots) = node.inputs, node.output.shape
    order = _descending_order(builder, _keys(builder, scores, xla.TopK(zeros_tie=True)))
    ordered = builder.gather(Gather.in_lines(scores.shape, 1), scores, order)
    kept = Tensor.constant(np.full((rows, 1 + slots, 1), -1, INT32))
    length = max(MAX_ITERATIONS // (slots + 2) - 2, 1)
    for start in range(0, scores.shape[1], length):
        run = steps.SuppressRun(op, start, min(length, scores.shape[1]))
        kept = builder.emit(run, [boxes, ordered, order, kept], kept.shape, INT32)
    return [builder.reshape(builder.take(kept, 1, 1, slots), (rows, slots))]


@_expand.register
def _read_and_skip(op: xla.RngReadAndSkip, builder: Builder, node: Operator) -> Results:
    """It has no kernel, so whatever the pass has left is either decomposed here or an error."""
    if isinstance(algorithm := rng.algorithm_of(node), Refusal):
        raise InputError(f"{node} cannot run: {algorithm.message}")
    return rng.decomposition(builder, node)
