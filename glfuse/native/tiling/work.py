"""Counts what a kernel does with a given tile."""

import math
from typing import NamedTuple

from glfuse.glsl.kernels.indexing import used_lanes
from glfuse.ir import ops
from glfuse.ir.layout import LANES, divide_up
from glfuse.ir.ops import Operator
from glfuse.native.kernels.patches import Patch, Strip
from glfuse.native.kernels.tiled import Tile, patch_of

_PRODUCTS_PER_TURN = 4  # what a loop's own counting costs
_PRODUCTS_PER_POWER = 15


class Work(NamedTuple):
    fetches: float = 0
    products: float = 0  # of two vec4
    stores: float = 0

    def times(self, factor: float) -> "Work":
        return Work(*(factor * amount for amount in self))

    def plus(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(self, other, strict=True)))


class Workload(NamedTuple):
    invocations: int
    done: Work  # by each
    written: Work  # in the source


def work_of(node: Operator, tile: Tile) -> Workload:
    match op := node.op:
        case ops.Depthwise() | ops.Pool():
            patch = patch_of(op, node, tile)
            if isinstance(patch, Strip):
                return _sliding(patch)
            return _windows(patch, is_weighted=isinstance(op, ops.Depthwise))
        case ops.Separable():
            return _separable(patch_of(op.depthwise, node, tile), tile)
        case ops.Reduce():
            return _reduction(op, node, tile)
        case ops.Softmax():
            layout = node.output.layout
            rows = Work(1, _PRODUCTS_PER_POWER, 1).times(tile.columns * layout.slices)
            return Workload(divide_up(layout.pixels, tile.columns), rows, rows)
    return _products(node, tile)


def _patches(patch: Patch, slices: int = 1) -> int:
    groups = divide_up(patch.target[3], slices * LANES)
    return patch.across * patch.down * patch.target[0] * groups


def _turn(patch: Patch, is_weighted: bool = True) -> Work:
    taps = patch.span * patch.window.size[1]
    return Work(patch.reads_per_turn + taps * is_weighted, patch.pixels * taps)


def _windows(patch: Patch, is_weighted: bool) -> Workload:
    turn, ends = _turn(patch, is_weighted), Work(fetches=is_weighted, stores=patch.pixels)
    return Workload(_patches(patch), turn.times(patch.turns).plus(ends), turn.plus(ends))


def _sliding(strip: Strip) -> Workload:
    turn = Work(strip.reads_per_turn, strip.columns * strip.window.taps)
    weights, row = Work(strip.window.taps + 1), Work(stores=strip.columns)
    done = turn.times(strip.turns).plus(row.times(strip.rows))
    return Workload(_patches(strip), done.plus(weights), turn.plus(row).plus(weights))


def _separable(patch: Patch, tile: Tile) -> Workload:
    sums = patch.pixels * tile.slices
    turn, ends = _turn(patch), Work(fetches=tile.slices, stores=sums)
    mixing = Work(1 + tile.slices * LANES, sums * LANES)
    done = turn.times(patch.turns).plus(mixing).times(patch.source[3] / LANES)
    return Workload(_patches(patch, tile.slices), done.plus(ends), turn.plus(mixing).plus(ends))


def _reduction(op: ops.Reduce, node: Operator, tile: Tile) -> Workload:
    x, store = node.inputs[0], Work(stores=1)
    loops = len(used_lanes(node.output)) if x.rank - 1 in op.axes else 1
    turn = Work(tile.columns, tile.columns + _PRODUCTS_PER_TURN).times(loops)
    turns = divide_up(math.prod(op.extents(x.shape)), op.parts * tile.columns)
    return Workload(node.output.layout.texels, turn.times(turns).plus(store), turn.plus(store))


def _products(node: Operator, tile: Tile) -> Workload:
    layout, depth, sums = (
        node.output.layout,
        node.inputs[0].layout.channels,
        tile.columns * tile.slices,
    )
    lane, texels = Work(tile.slices * (not tile.literals), sums), Work(tile.columns)
    ends = Work(fetches=lane.fetches, stores=sums)
    taps, runs = 1, divide_up(layout.width, tile.columns) * layout.height
    if isinstance(node.op, ops.Weighted):
        taps, runs = node.op.window.taps, divide_up(layout.pixels, tile.columns)
    done = lane.times(depth).plus(texels.times(divide_up(depth, LANES))).times(taps)
    written = done if tile.literals else lane.times(min(depth, LANES + depth % LANES)).plus(texels)
    return Workload(
        runs * divide_up(layout.slices, tile.slices), done.plus(ends), written.plus(ends)
    )
