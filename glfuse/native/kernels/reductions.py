"""The kernel that combines the elements along some axes."""

import math

import numpy as np

from glfuse.glsl.kernels import indexing
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import divide_up
from glfuse.ir.literals import literal, parameter_literal
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, Storage, Tensor
from glfuse.native.kernels.tiled import Tile


def reduce_kernel(op: ops.Reduce, node: Operator, tile: Tile) -> Kernel:
    """A turn of its loop takes as many steps as the tile has columns."""
    x, output = node.inputs[0], node.output
    across_lanes = x.rank - 1 in op.axes
    extents = op.extents(x.shape)
    steps = math.prod(extents)
    kept = [axis for axis in range(x.rank) if axis not in op.axes]
    sizes = (op.parts, *(x.shape[axis] for axis in kept))
    pixel = f"gid.y * {output.layout.width} + gid.x"
    if across_lanes:
        element = f"({pixel}) * {output.layout.channels} + channel"
        part, *fixed = indexing.split_index(element, sizes)
    else:
        part, *fixed = *indexing.split_index(pixel, sizes[:-1]), "gid.z"
    at = dict(zip(kept, fixed, strict=True))
    at |= zip(op.axes, indexing.split_index("step", extents), strict=True)
    *pixel_at, slice_at = (at[axis] for axis in range(x.rank))
    lanes = indexing.used_lanes(output) if across_lanes else [None]
    chunk = max(divide_up(steps, op.parts), 1)
    code = render(
        "reduce.glsl",
        function=op.function,
        T=x.storage.vector,
        signed=x.storage.is_long and parameter_literal(x.storage is Storage.LONG),
        identity=literal(identity_of(op, x), x.storage),
        lanes=lanes,
        channels=output.layout.channels,
        part=part,
        chunk=chunk,
        steps=steps,
        steps_per_turn=tile.columns,
        is_ragged=chunk % tile.columns or steps < chunk * op.parts,
        texel=indexing.read_texel(0, x, pixel_at, slice_at),
        spare_lanes=indexing.spare_lanes(x) if across_lanes else (),
        is_last_slice=f"{slice_at} == {x.layout.slices - 1}",
    )
    turns = divide_up(chunk, tile.columns) * len(lanes)
    return Kernel(code, input=Structure.ONLY_DEFINITIONS, iterations=turns)


def identity_of(op: ops.Reduce, x: Tensor) -> float:
    if op.function in ("sum", "prod"):
        return op.function == "prod"
    dtype = x.value_dtype
    if dtype == BOOL:
        return op.function == "min"
    if dtype.kind == "f":
        return math.inf if op.function == "min" else -math.inf
    return np.iinfo(dtype).max if op.function == "min" else np.iinfo(dtype).min
