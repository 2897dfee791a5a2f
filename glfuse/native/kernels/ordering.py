"""The kernels of sorts, top-k selections, suppression, and reductions under any function."""

import math
from collections.abc import Mapping

import numpy as np

from glfuse.glsl.kernels import indexing
from glfuse.glsl.library import render
from glfuse.ir import xla
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import LANES, divide_up
from glfuse.ir.literals import literal
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Storage, Tensor
from glfuse.native import steps
from glfuse.native.kernels.elementwise import is_literal, splat
from glfuse.native.kernels.regions import region_code, region_iterations

_OWN = Structure.ONLY_DEFINITIONS
_RECORDS_PER_INVOCATION = 32  # they share one binary search; even, so that no pair is split
_SUPPRESS_WORKGROUP = (8, 1, 1)


def _setting(value: int) -> Mapping[str, Tensor]:
    """What differs from pass to pass is a buffer, so that all passes share one shader."""
    return {"setting": Tensor.constant(np.array([value], np.int32), "setting")}


def records_kernel(op: steps.SortRecords, node: Operator) -> Kernel:
    places = ["gid.x"]
    if op.paired:
        places = ["2 * gid.x", f"min(2 * gid.x + 1, {node.inputs[0].shape[op.axis] - 1})"]
    words = [word for place in places for word in _record(op.axis, node, place)]
    return Kernel(render("xla/sort.glsl#records", words=words), _OWN)


def _record(axis: int, node: Operator, place: str) -> list[str]:
    words = []
    for position, x in enumerate(node.inputs):
        at = indexing.split_index("gid.y", x.shape[:axis] + x.shape[axis + 1 :])
        element = indexing.read_element(position, x, [*at[:axis], place, *at[axis:]])
        if x.storage.vector == Storage.DOUBLE.vector:
            words += [f"int(unpackDouble2x32({element}).{half})" for half in "xy"]
        else:
            words.append(f"{'floatBitsToInt' if x.storage is Storage.FLOAT else 'int'}({element})")
    return [*words, place]


def merge_kernel(op: steps.MergeRuns, node: Operator) -> Kernel:
    layout = node.output.layout

    def arguments(side: int, record: str) -> dict[int, str]:
        words = (f"{record}{word // LANES}[{word % LANES}]" for word in range(layout.channels))
        found = {}
        for parameter in (2 * key + side for key in op.keys):
            storage, word = op.comparator.inputs[parameter].storage, next(words)
            if storage.vector == Storage.DOUBLE.vector:
                word = f"packDouble2x32(uvec2({word}, {next(words)}))"
            found[parameter] = f"intBitsToFloat({word})" if storage is Storage.FLOAT else word
        return found

    code = render(
        "xla/sort.glsl#merge",
        length=op.length,
        paired=op.paired,
        slices=range(layout.slices),
        span=_RECORDS_PER_INVOCATION,
        compare=region_code(
            op.comparator, arguments(0, "right") | arguments(1, "left"), ["overtakes"]
        ),
    )
    rounds = 3 * _RECORDS_PER_INVOCATION + op.length.bit_length()
    return Kernel(
        code,
        _OWN,
        _OWN,
        workload=(divide_up(op.length, _RECORDS_PER_INVOCATION), layout.height, 1),
        objects=_setting(op.width),
        iterations=rounds * (1 + region_iterations(op.comparator)),
    )


def maxima_kernel(node: Operator) -> Kernel:
    keys, lanes = node.inputs[0].layout, indexing.used_lanes(node.output)
    return Kernel(render("xla/topk.glsl#maxima", keys=keys, lanes=lanes, chunk=steps.CHUNK), _OWN)


def select_kernel(node: Operator) -> Kernel:
    keys, (rows, k, _) = node.inputs[0].layout, node.output.shape
    chunks = node.inputs[1].shape[1] if node.inputs[1:] else 0
    code = render("xla/topk.glsl#select", keys=keys, k=k, chunks=chunks, chunk=steps.CHUNK)
    workload = chunks * steps.CHUNK or keys.channels, rows, 1
    return Kernel(code, _OWN, _OWN, workload, iterations=1 + (chunks or keys.slices))


def take_kernel(node: Operator) -> Kernel:
    layout, lanes = node.output.layout, indexing.used_lanes(node.output)
    return Kernel(render("xla/topk.glsl#take", layout=layout, lanes=lanes), _OWN)


def suppress_kernel(op: steps.SuppressRun, node: Operator) -> Kernel:
    """It reads back what it has written, so it is not portable: fusion must leave it alone."""
    rows, slots = node.output.shape[0], node.output.shape[1] - 1
    code = render(
        "xla/suppress.glsl",
        candidates=node.inputs[1].shape[1],
        length=op.length,
        slots=slots,
        least_score=literal(op.whole.least_score),
        most_overlap=literal(op.whole.most_overlap),
    )
    return Kernel(
        code,
        _OWN,
        _OWN,
        (rows, 1, 1),
        _SUPPRESS_WORKGROUP,
        objects=_setting(op.start),
        iterations=(op.length + 1) * (slots + 2),
    )


def fold_kernel(op: xla.Fold, node: Operator) -> Kernel:
    count, shape, layout = len(node.outputs), node.inputs[0].shape, node.output.layout
    extents = tuple(shape[axis] for axis in op.axes)
    kept = [axis for axis in range(len(shape)) if axis not in op.axes]
    element = f"(gid.y * {layout.width} + gid.x) * {layout.channels} + channel"
    part, *fixed = indexing.split_index(element, (op.parts, *(shape[axis] for axis in kept)))
    at = dict(zip((*kept, *op.axes), (*fixed, *indexing.split_index("step", extents)), strict=True))
    place = [at[axis] for axis in range(len(shape))]
    elements = [indexing.read_element(i, x, place) for i, x in enumerate(node.inputs[:count])]
    initial = [
        f"{splat(x)}.x" if is_literal(x) else indexing.read_element(i, x, [])
        for i, x in enumerate(node.inputs[count:], count)
    ]
    totals = [f"total{i}" for i in range(count)]
    chunk, lanes = divide_up(math.prod(extents), op.parts), len(indexing.used_lanes(node.output))
    code = render(
        "xla/fold.glsl",
        lanes=lanes,
        channels=layout.channels,
        part=part,
        chunk=chunk,
        steps=math.prod(extents),
        types=[tensor.storage.scalar for tensor in node.outputs],
        seeds=initial or elements,
        has_initial=bool(initial),
        reduce=region_code(op.reducer, dict(enumerate([*totals, *elements])), totals),
    )
    iterations = lanes * (chunk + 2) * (1 + region_iterations(op.reducer))
    return Kernel(code, _OWN, iterations=iterations)
