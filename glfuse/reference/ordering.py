"""Sorts, selections and reductions under a function that the model supplies."""

import math
from collections.abc import Iterator

import numpy as np

from glfuse.ir import ops, xla
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import Tensor
from glfuse.reference.elementwise import total_order
from glfuse.reference.registry import Operands, compute
from glfuse.reference.rounding import as_held_by, widened


def _mapped(region: Graph[ops.Operator], arguments: Operands) -> list[Array]:
    """Apply a function of scalars to every element of some arrays of one shape."""
    shape, values = arguments[0].shape, dict(zip(region.inputs, arguments, strict=True))

    def value_of(tensor: Tensor) -> Array:
        return values[tensor] if tensor.data is None else widened(tensor.data.reshape(()))

    for node in region:
        op = node.op if isinstance(node.op, ops.Elementwise) else ops.Elementwise("copy")
        result = np.asarray(compute(op, [value_of(x) for x in node.inputs], shape))
        values[node.output] = as_held_by(result, node.output, op)
    return [np.broadcast_to(value_of(tensor), shape) for tensor in region.outputs]


def _exchanges(length: int) -> Iterator[tuple[Array, Array]]:
    """The rounds of a bitonic network in which every pair is put in ascending order."""
    places = np.arange(length)
    for level in range((length - 1).bit_length()):
        for mask in ((2 << level) - 1, *(1 << bit for bit in reversed(range(level)))):
            low = places[(places < places ^ mask) & (places ^ mask < length)]
            yield low, low ^ mask


@compute.register
def _sort(op: xla.Sort, operands: Operands, shape: Shape) -> list[Array]:
    lines = [np.moveaxis(x, op.axis, -1) for x in operands]
    order = np.broadcast_to(np.arange(shape[op.axis]), lines[0].shape).copy()
    for low, high in _exchanges(shape[op.axis]):
        first, second = order[..., low], order[..., high]
        earlier, later = np.minimum(first, second), np.maximum(first, second)
        pairs = [np.take_along_axis(x, at, -1) for x in lines for at in (later, earlier)]
        (overtakes,) = _mapped(op.comparator, pairs)
        order[..., low] = np.where(overtakes, later, earlier)
        order[..., high] = np.where(overtakes, earlier, later)
    return [np.moveaxis(np.take_along_axis(x, order, -1), -1, op.axis) for x in lines]


@compute.register
def _top_k(op: xla.TopK, operands: Operands, shape: Shape) -> list[Array]:
    x = keys = operands[0]
    if x.dtype.kind == "f":
        keys = total_order(np.where(x == 0, 0, x) if op.zeros_tie else x)
    order = np.argsort(~keys if op.largest else keys, kind="stable")[..., : shape[-1]]
    return [np.take_along_axis(x, order, -1), order]


@compute.register
def _arg_extreme(op: xla.ArgExtreme, operands: Operands, shape: Shape) -> Array:
    x = operands[0]
    if x.dtype.kind == "f":
        x = x.astype(np.float32)  # values that tie in their own type must tie here
    return np.asarray((np.argmax if op.largest else np.argmin)(x, op.axis))


@compute.register
def _fold(op: xla.Fold, operands: Operands, shape: Shape) -> list[Array]:
    """Neighbours are combined in pairs, round after round."""
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    steps = math.prod(arrays[0].shape[axis] for axis in op.axes)
    rows = [np.moveaxis(x, op.axes, range(len(op.axes))).reshape(steps, *shape) for x in arrays]
    rows = [
        np.concatenate([np.full((1, *shape), a), x]) for a, x in zip(initial, rows, strict=True)
    ]
    while (count := len(rows[0])) > 1:
        merged = _mapped(op.reducer, [*(x[:-1:2] for x in rows), *(x[1::2] for x in rows)])
        rows = [np.concatenate([m, x[count & ~1 :]]) for m, x in zip(merged, rows, strict=True)]
    return [x[0] for x in rows]


@compute.register
def _suppress(op: xla.Suppress, operands: Operands, shape: Shape) -> Array:
    (boxes, scores), kept = operands, np.full(shape, -1)
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    for row, line in enumerate(scores.astype(np.float32)):
        alive = line >= np.float32(op.least_score)
        for slot in range(shape[1]):
            if not alive.any():
                break
            best = kept[row, slot] = np.flatnonzero(alive)[line[alive].argmax()]
            sides = np.minimum(boxes[best, 2:], boxes[:, 2:]) - np.maximum(
                boxes[best, :2], boxes[:, :2]
            )
            shared = np.prod(np.maximum(sides, 0), axis=1)
            overlaps = shared / (areas[best] + areas - shared) > op.most_overlap
            alive &= ~(overlaps & (np.minimum(areas, areas[best]) > 0))
            alive[best] = False
    return kept
