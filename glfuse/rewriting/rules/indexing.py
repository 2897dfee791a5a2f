"""Movements by constant indices: gathers, reversals, mirrored borders and shrinking resizes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from glfuse.faults import axes, splitting
from glfuse.faults.broadcasting import ONE_HOT_FIRST_INDEX
from glfuse.faults.padding import INTEGER_PAD
from glfuse.ir import ops
from glfuse.ir.gather import Gather
from glfuse.ir.layout import Array, with_size
from glfuse.ir.tensor import FLOAT32, INT32, Tensor
from glfuse.module.operators import Stored
from glfuse.reference import evaluate_operator
from glfuse.rewriting.rule import Site, Unlowerable, floats, rule
from glfuse.rewriting.rules.running_sums import along_width, reversed_width

_FEW_RUNS = 16  # slices that are taken in the place of a gather even where the engine has one
_MOST_RUNS = 128
_LARGEST_MATRIX = 1 << 17  # half a megabyte of weights


def _sliced(site: Site, x: Tensor, axis: int, taken: range) -> Tensor:
    start = with_size((0,) * x.rank, axis, taken.start)
    step = with_size((1,) * x.rank, axis, taken.step if len(taken) > 1 else 1)
    return site.emit(ops.Slice(start, step), [x], with_size(x.shape, axis, len(taken)))


def _runs(indices: Sequence[int]) -> list[range]:
    runs: list[range] = []
    for index in indices:
        last = runs[-1] if runs else range(0)
        step = index - last[-1] if last else 0
        if step and (len(last) == 1 or step == last.step):
            runs[-1] = range(last.start, index + step, step)
        else:
            runs.append(range(index, index + 1))
    return runs


def _taken(site: Site, x: Tensor, axis: int, indices: Array) -> Tensor:
    """NumPy's `take`."""
    runs = _runs(indices.tolist())
    repeats = int(np.argmax(indices != indices[0])) or len(indices)
    if repeats > 1 and np.array_equal(indices, indices[::repeats].repeat(repeats)):
        once = _taken(site, x, axis, indices[::repeats])
        before, after = once.shape[: axis + 1], once.shape[axis + 1 :]
        repeated = site.expand(site.reshape(once, (*before, 1, *after)), (*before, repeats, *after))
        return site.reshape(repeated, with_size(x.shape, axis, len(indices)))
    if len(runs) <= _FEW_RUNS:
        return site.concat([_sliced(site, x, axis, run) for run in runs], axis)
    picks = Tensor.constant(indices.astype(INT32))
    return site.gather(Gather.along(x.shape, axis, 1), x, picks)


@rule(Gather, "wrote its constant indices as slices, or as a layer of zeros and ones")
def scattered_gather(site: Site, op: Gather) -> Tensor | None:
    """For the indices that `_taken` leaves to a GATHER."""
    (x, picks), axis = site.node.inputs, op.start_index_map[0]
    if picks.data is None or op != Gather.along(x.shape, axis, 1) or picks.rank != 1:
        return None
    indices, size = np.clip(picks.data, 0, x.shape[axis] - 1), x.shape[axis]
    if len(runs := _runs(indices.tolist())) <= _FEW_RUNS:
        return None
    if len(runs) <= _MOST_RUNS:
        return site.concat([_sliced(site, x, axis, run) for run in runs], axis)
    if size * len(indices) > _LARGEST_MATRIX or x.dtype != FLOAT32:
        raise Unlowerable(f"its indices would take {len(runs):,} slices")
    site.needs_finite(x)
    order = (*range(axis), *range(axis + 1, x.rank), axis)
    rows = site.transpose(x, order)
    one_hot = (indices[:, None] == np.arange(size)).astype(FLOAT32)
    layer = ops.FullyConnected(one_hot[:, None, None], None)
    picked = site.emit(layer, [rows], (*rows.shape[:-1], len(indices)))
    return site.transpose(picked, np.argsort(order).tolist())


@rule(Gather, "wrote its constant indices as slices, or as a plain GATHER")
def gather_by_constants(site: Site, op: Gather) -> Tensor | None:
    x, indices = site.node.inputs
    assert indices.data is not None
    numbered = replace(site.node, outputs=(replace(site.output, dtype=INT32, quantization=None),))
    positions = np.arange(x.size, dtype=INT32).reshape(x.shape)
    (sources,) = evaluate_operator(numbered, [positions, indices.data])
    # The fewest neighbouring axes that the indices select from, with the others kept whole.
    spans = combinations_with_replacement(range(x.rank + 1), 2)
    for first, last in sorted(spans, key=lambda span: math.prod(x.shape[slice(*span)])):
        outer, inner = math.prod(x.shape[:first]), math.prod(x.shape[last:])
        if sources.size % (outer * inner):
            continue
        lines = sources.reshape(outer, -1, inner)
        picks, view = lines[0, :, 0] // inner, positions.reshape(outer, -1, inner)
        if picks.max() < view.shape[1] and np.array_equal(view[:, picks], lines):
            shape = (*x.shape[:first], view.shape[1], *x.shape[last:])
            return _taken(site, site.reshape(x, shape), first, picks)
    raise AssertionError("the span of all axes always fits")


@rule(ops.Slice, "reversed it with MIRROR_PAD")
def reversal_as_mirror(site: Site, op: ops.Slice) -> Tensor | None:
    axis = next((axis for axis, step in enumerate(op.step) if step < 0), None)
    if axis is None:
        return None
    x, size = site.x, site.x.shape[axis]
    if size > 1:
        mirror = ops.Pad(with_size((0,) * x.rank, axis, size - 1), "reflect")
        x = site.emit(mirror, [x], with_size(x.shape, axis, 2 * size - 1))
    start = with_size(op.start, axis, size - 1 - op.start[axis])
    return site.again(
        [x], site.output.shape, start=start, step=with_size(op.step, axis, -op.step[axis])
    )


@rule(ops.Pad, "joined it to reversed slices of itself")
def symmetric_border(site: Site, op: ops.Pad) -> Tensor | None:
    if op.mode != "symmetric":
        return None
    x = site.x
    for axis, (before, total) in enumerate(zip(op.before, site.output.shape, strict=True)):
        size = x.shape[axis]
        borders = range(before - 1, -1, -1), range(size - 1, 2 * size + before - total - 1, -1)
        first, last = ([_sliced(site, x, axis, border)] if border else [] for border in borders)
        x = site.concat([*first, x, *last], axis)
    return x


@rule(ops.Pad, "joined it to constant borders", cures=[INTEGER_PAD])
def integer_border(site: Site, op: ops.Pad) -> Tensor | None:
    x = site.x
    if op.mode != "constant" or x.value_dtype.kind == "f" or site.node.inputs[1:]:
        return None

    def border(axis: int, size: int) -> list[Tensor]:
        values = np.full(with_size(x.shape, axis, size), op.value, x.dtype)
        return [Tensor.constant(values)] if size else []

    for axis, (before, total) in enumerate(zip(op.before, site.output.shape, strict=True)):
        after = total - before - x.shape[axis]
        x = site.concat([*border(axis, before), x, *border(axis, after)], axis)
    return x


@rule(ops.Resize, "wrote it as a weighted sum of slices")
def shrinking_resize(site: Site, op: ops.Resize) -> Tensor | None:
    x, shape = site.x, site.output.shape
    axis = next((axis for axis in (1, 2) if shape[axis] < x.shape[axis]), None)
    if axis is None:
        return None
    # Resizing each unit vector gives the weight of each source row.
    size = x.shape[axis]
    unit = Tensor.constant(np.eye(size, dtype=FLOAT32)[None, :, None])
    probe = replace(site.node, outputs=(Tensor("weights", (1, shape[axis], 1, size)),))
    assert unit.data is not None
    weights = evaluate_operator(probe, [unit.data])[0].reshape(shape[axis], size)
    low = np.argmax(weights > 0, axis=1)
    share = 1 - weights[np.arange(len(low)), low]
    result = _taken(site, x, axis, low)
    if share.any():
        high = _taken(site, x, axis, np.minimum(low + 1, size - 1))
        factors = floats(share.reshape(with_size((1,) * 4, axis, -1)))
        site.needs_finite(x)
        rise = site.elementwise("mul", site.elementwise("subtract", high, result), factors)
        result = site.elementwise("add", result, rise)
    return result if result.shape == shape else site.again([result], shape)


@rule(ops.Slice, "reversed the width of a map", cures=[axes.REVERSED_CHANNELS])
def reversal_on_maps(site: Site, op: ops.Slice) -> Tensor | None:
    x, shape = site.x, site.output.shape
    if x.shape != shape or min(op.step, default=1) > 0:
        return None
    for axis in (axis for axis, step in enumerate(op.step) if step < 0):
        x = reversed_width(site, site.reshape(x, along_width(shape, axis)))
    return x


@rule(
    Stored,
    "replaced it with a SLICE for each piece",
    cures=[
        splitting.FUSED_INTO_SPLIT,
        splitting.SPLIT_HALVES_MERGED,
        splitting.SPLIT_PIECES_REORDERED,
    ],
)
def split_as_slices(site: Site, stored: Stored) -> list[Tensor]:
    """An UNPACK also drops the axis."""
    slices = (part for part in stored.operator.parts if isinstance(part.op, ops.Slice))
    return [
        site.reshape(site.emit(part.op, part.inputs, part.output.shape), piece.shape)
        for part, piece in zip(slices, site.node.outputs, strict=True)
    ]


@rule(
    Stored,
    "gathered along the width of a map",
    cures=[axes.FIRST_AXIS_AS_BATCH, axes.INDICES_OVERRUN],
)
def gather_on_maps(site: Site, stored: Stored) -> Tensor | None:
    if stored.operator.origin.name != "GATHER":
        return None
    axis, x = stored.operator.options.axis % site.x.rank, site.x
    maps = stored.with_operands({0: site.reshape(x, along_width(x.shape, axis))})
    return site.emit_stored(maps.with_options(axis=2), along_width(site.output.shape, axis))


@rule(Stored, "gave it its indices as a vector", cures=[ONE_HOT_FIRST_INDEX])
def one_hot_of_vector(site: Site, stored: Stored) -> Tensor:
    indices = site.reshape(site.x, (site.x.size,))
    rows = stored.with_operands({0: indices}).with_options(axis=-1)
    return site.emit_stored(rows, (indices.size, site.output.shape[-1]))


REPAIRS = (reversal_on_maps, split_as_slices, gather_on_maps, one_hot_of_vector, integer_border)
RULES = (
    scattered_gather,
    gather_by_constants,
    reversal_as_mirror,
    symmetric_border,
    integer_border,
    shrinking_resize,
)
