"""Kernels that only move elements: each output element names the input element that it copies."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import singledispatch
from itertools import accumulate
from typing import NamedTuple

from glfuse.glsl.kernels import indexing
from glfuse.glsl.kernels.indexing import Coordinates
from glfuse.glsl.library import render
from glfuse.ir import ops, xla
from glfuse.ir.gather import Gather
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import LANES
from glfuse.ir.literals import literal
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor


class Moves(Enum):
    SLICES = auto()  # four lanes at once, spare ones too
    CHANNELS = auto()  # lane by lane; spare lanes become zero
    LANES = auto()  # lane by lane; spare lanes carry on as if they were channels


class Source(NamedTuple):
    position: int
    coordinates: Coordinates
    condition: str = ""


def remap_kernel(node: Operator, moves: Moves, sources: Sequence[Source] | None = None) -> Kernel:
    output = node.output
    if sources is None:
        sources = sources_of(node.op, node, indexing.own_coordinates(output.shape))
    read = indexing.read_slice if moves is Moves.SLICES else indexing.read_element
    choices = [
        (source.condition, read(source.position, node.inputs[source.position], source.coordinates))
        for source in sources
        if node.inputs[source.position].size
    ]
    if isinstance(node.op, ops.Pad) and (node.inputs[1:] or node.op.value):
        fill = literal(node.op.value, output.storage)
        fill = indexing.read_element(1, node.inputs[1], []) if node.inputs[1:] else fill
        choices.append(("", f"{output.storage.vector}({fill})" if moves is Moves.SLICES else fill))
    if (
        moves is Moves.CHANNELS
        and output.layout.channels > LANES
        and output.layout.channels % LANES
    ):
        choices.insert(0, (f"channel >= {output.layout.channels}", literal(0, output.storage)))
    lanes = {Moves.SLICES: [None], Moves.CHANNELS: indexing.used_lanes(output)}.get(moves, range(4))
    code = render("remap.glsl", lanes=lanes, choices=choices)
    return Kernel(code, input=Structure.ONLY_DEFINITIONS)


def keeps_slices(node: Operator) -> bool:
    """Whether moving whole slices puts every real channel right."""
    op, channels = node.op, node.output.layout.channels
    operands = [tensor.layout.channels for tensor in node.inputs]
    aligned = channels % LANES == operands[0] % LANES == 0
    match op:
        case ops.Concat():
            return op.axis < node.output.rank - 1 or all(n % LANES == 0 for n in operands[:-1])
        case ops.Slice():
            return not op.start or (op.start[-1] % LANES == 0 and op.step[-1] == 1)
        case ops.Transpose():
            return not op.permutation or op.permutation[-1] == node.output.rank - 1
        case Gather():
            last, runs_along = (
                node.inputs[0].rank - 1,
                op.offset_dims[-1:] == (node.output.rank - 1,),
            )
            return runs_along and op.kept_dims[-1] == last and last not in op.start_index_map
        case xla.DynamicUpdateSlice():
            return operands[1] == channels
        case ops.Pad() if channels != operands[0]:
            return op.mode == "constant" and op.before[-1] % LANES == operands[0] % LANES == 0
    return aligned or channels == operands[0]


@singledispatch
def sources_of(op: ops.Op, node: Operator, at: Coordinates) -> list[Source]:
    """Where the output element `at` comes from: the first source whose condition holds."""
    raise NotImplementedError(type(op).__name__)


@sources_of.register
def _reshape(op: ops.Reshape, node: Operator, at: Coordinates) -> list[Source]:
    old, new = node.inputs[0].shape, node.output.shape
    if old[-1:] == new[-1:] != ():
        pixel = f"gid.y * {node.output.layout.width} + gid.x"
        return [Source(0, [*indexing.split_index(pixel, old[:-1]), at[-1]])]
    return [Source(0, indexing.split_index(indexing.join_index(at, new), old))]


@sources_of.register
def _transpose(op: ops.Transpose, node: Operator, at: Coordinates) -> list[Source]:
    return [Source(0, [at[op.permutation.index(axis)] for axis in range(len(at))])]


@sources_of.register
def _slice(op: ops.Slice, node: Operator, at: Coordinates) -> list[Source]:
    axes = zip(op.start, op.step, at, strict=True)
    return [Source(0, [i if (a, k) == (0, 1) else f"{a} + {i} * ({k})" for a, k, i in axes])]


@sources_of.register
def _tile(op: ops.Tile, node: Operator, at: Coordinates) -> list[Source]:
    shape = node.inputs[0].shape
    return [
        Source(0, [f"{i} % {n}" for i, n in zip(at[len(at) - len(shape) :], shape, strict=True)])
    ]


@sources_of.register
def _concat(op: ops.Concat, node: Operator, at: Coordinates) -> list[Source]:
    ends = list(accumulate(tensor.shape[op.axis] for tensor in node.inputs))
    along, before, after = at[op.axis], at[: op.axis], at[op.axis + 1 :]
    return [
        Source(position, [*before, f"{along} - {start}", *after], f"{along} < {end}")
        for position, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
    ]


@sources_of.register
def _pad(op: ops.Pad, node: Operator, at: Coordinates) -> list[Source]:
    coordinates, checks = list(at), []
    for axis, (before, size) in enumerate(zip(op.before, node.inputs[0].shape, strict=True)):
        if size == node.output.shape[axis]:
            continue
        shifted = f"({at[axis]} - {before})"
        if op.mode == "constant":
            coordinates[axis] = shifted
            checks.append(f"uint{shifted} < {size}u")
        else:
            edge = int(op.mode == "symmetric")
            ahead = f"max({shifted}, -{shifted} - {edge})"
            coordinates[axis] = f"max(min({ahead}, {2 * size - 2 + edge} - {ahead}), 0)"
    return [Source(0, coordinates, " && ".join(checks))]


@sources_of.register
def _depth_to_space(op: ops.DepthToSpace, node: Operator, at: Coordinates) -> list[Source]:
    (item, y, x, channel), (rows, columns) = at, op.block
    block = f"({y} % {rows} * {columns} + {x} % {columns})"
    deep = f"{block} * {node.output.shape[3]} + {channel}"
    return [Source(0, [item, f"{y} / {rows}", f"{x} / {columns}", deep])]


@sources_of.register
def _space_to_depth(op: ops.SpaceToDepth, node: Operator, at: Coordinates) -> list[Source]:
    (item, y, x, channel), (rows, columns), depth = at, op.block, node.inputs[0].shape[3]
    block = f"{channel} / {depth}"
    row, column = f"{y} * {rows} + {block} / {columns}", f"{x} * {columns} + {block} % {columns}"
    return [Source(0, [item, row, column, f"{channel} % {depth}"])]


def _start(position: int, indices: Tensor, at: Coordinates, most: int) -> str:
    return f"clamp({indexing.read_element(position, indices, at)}, 0, {most})" if most else "0"


@sources_of.register
def _gather(op: Gather, node: Operator, at: Coordinates) -> list[Source]:
    (x, indices), vector_dim = node.inputs, op.index_vector_dim
    batch = [i for dim, i in enumerate(at) if dim not in op.offset_dims]
    place = ["0"] * x.rank
    for component, dim in enumerate(op.start_index_map):
        vector = [*batch[:vector_dim], str(component), *batch[vector_dim:]][: indices.rank]
        place[dim] = _start(1, indices, vector, x.shape[dim] - op.slice_sizes[dim])
    for dim, paired in zip(op.operand_batching_dims, op.start_indices_batching_dims, strict=True):
        place[dim] = batch[paired - (paired > vector_dim)]
    for dim, offset in zip(op.kept_dims, op.offset_dims, strict=True):
        place[dim] = at[offset] if place[dim] == "0" else f"{place[dim]} + {at[offset]}"
    return [Source(0, place)]


@sources_of.register
def _update(op: xla.DynamicUpdateSlice, node: Operator, at: Coordinates) -> list[Source]:
    x, update, starts = node.inputs
    inside, checks = list(at), []
    for axis, (size, whole) in enumerate(zip(update.shape, x.shape, strict=True)):
        if size < whole:
            inside[axis] = f"({at[axis]} - {_start(2, starts, [str(axis)], whole - size)})"
            checks.append(f"uint{inside[axis]} < {size}u")
    return [Source(1, inside, " && ".join(checks) or "true"), Source(0, at)]
