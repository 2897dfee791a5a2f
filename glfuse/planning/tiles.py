"""The tiles that an operator's kernel could take, and an estimate of what each would cost."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from glfuse.fusion.tuned.costs import Costs
from glfuse.ir import ops
from glfuse.ir.layout import LANES, divide_up
from glfuse.ir.ops import Operator
from glfuse.kernels.portable.patches import Strip
from glfuse.kernels.portable.tiled import Tile, patch_of

_COLUMNS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16)
_ROWS = (1, 2, 3, 4)
_STRIPS = (1, 2, 3, 4, 6, 8)  # above one another
_MOST_SLICES = 16


class Work(NamedTuple):
    fetches: float = 0
    products: float = 0  # of two vec4
    stores: float = 0

    def times(self, factor: float) -> "Work":
        return Work(*(factor * amount for amount in self))

    def plus(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(self, other, strict=True)))


class Estimate(NamedTuple):
    running: float  # in fetches
    statements: float  # to compile

    def total(self, costs: Costs) -> float:
        return self.running + self.statements * costs.compiling


def signature(node: Operator) -> str:
    """All that the best tile depends on."""
    op = node.op.depthwise if isinstance(node.op, ops.Separable) else node.op
    sizes = [*(tensor.shape for tensor in node.inputs), node.output.shape]
    if isinstance(op, ops.Weighted):
        sizes += op.window.size, op.window.stride, op.window.dilation
    return " ".join([type(node.op).__name__, *("x".join(map(str, size)) for size in sizes)])


def candidates(node: Operator, costs: Costs) -> Iterator[Tile]:
    op, layout = node.op, node.output.layout
    is_patch = isinstance(op, ops.Depthwise | ops.Separable)
    span = layout.width if is_patch or isinstance(op, ops.MatMul) else layout.pixels
    columns = [n for n in _COLUMNS if n <= span]
    rows = [n for n in _ROWS if n <= node.output.shape[1]] if is_patch else [1]
    # Only sizes that split the slices as evenly as their number of groups allows.
    even = {
        divide_up(layout.slices, divide_up(layout.slices, n)) for n in range(1, _MOST_SLICES + 1)
    }
    slices = [1] if isinstance(op, ops.Depthwise) or layout.pixels == 1 else sorted(even)
    for sizes in product(columns, rows, slices):
        if math.prod(sizes) <= costs.most_sums:
            yield Tile(*sizes)
    if isinstance(op, ops.Depthwise) and op.window.dilation[0] == 1:
        heights = sorted({divide_up(node.output.shape[1], n) for n in _STRIPS})
        open_rows = divide_up(op.window.size[0], op.window.stride[0])
        for width, height in product(columns, heights):
            held = op.window.taps + width * open_rows
            if 1 < open_rows < height and held <= costs.most_sums:
                yield Tile(width, height, slides=True)
    if isinstance(op, ops.Convolution) and op.weights.size <= costs.most_literals:
        yield Tile(1, 1, layout.slices, literals=True)


def estimate(node: Operator, tile: Tile, costs: Costs) -> Estimate:
    invocations, done, written = _work(node, tile)
    each = (
        costs.invocation + done.fetches + done.products * costs.product + done.stores * costs.store
    )
    # As measured on Mesa, which calls a function for texelFetch but inlines imageLoad. A store
    # brings its epilogue along.
    per_fetch, per_product, per_store = (4.5, 1, 13) if costs.access.images else (1, 0.8, 9)
    statements = (
        written.fetches * per_fetch + written.products * per_product + written.stores * per_store
    )
    return Estimate(each * (invocations + costs.lanes) + costs.dispatch, statements)


def _work(node: Operator, tile: Tile) -> tuple[int, Work, Work]:
    """The invocations, the work that each does, and the work in the source."""
    op, layout, pixels = node.op, node.output.layout, tile.columns * tile.rows
    groups, depth = divide_up(layout.slices, tile.slices), node.inputs[0].layout.channels
    lane = Work(tile.slices * (not tile.literals), pixels * tile.slices)
    ends = Work(fetches=lane.fetches, stores=pixels * tile.slices)
    if isinstance(op, ops.Depthwise | ops.Separable):
        patch = patch_of(op.depthwise if isinstance(op, ops.Separable) else op, node, tile)
        invocations = patch.across * patch.down * patch.target[0] * groups
        if isinstance(patch, Strip):
            return invocations, *_sliding(patch)
        taps = patch.span * patch.window.size[1]
        turn = Work(patch.reads_per_turn + taps, pixels * taps)
        if isinstance(op, ops.Depthwise):
            return invocations, turn.times(patch.turns).plus(ends), turn.plus(ends)
        mixing = lane.times(LANES).plus(Work(fetches=1))
        done = turn.times(patch.turns).plus(mixing).times(depth / LANES)
        return invocations, done.plus(ends), turn.plus(mixing).plus(ends)
    taps, runs = 1, divide_up(layout.width, tile.columns) * layout.height
    if isinstance(op, ops.Weighted):
        taps, runs = op.window.taps, divide_up(layout.pixels, tile.columns)
    turn = Work(pixels)
    done = lane.times(depth).plus(turn.times(divide_up(depth, LANES))).times(taps)
    written = lane.times(min(depth, LANES + depth % LANES)).plus(turn)
    return runs * groups, done.plus(ends), (done if tile.literals else written).plus(ends)


def _sliding(strip: Strip) -> tuple[Work, Work]:
    columns, taps = strip.columns, strip.window.taps
    turn = Work(strip.reads_per_turn, columns * taps, columns)
    weights, unstored = Work(taps + 1), Work(stores=columns * (strip.rows - strip.turns))
    return turn.times(strip.turns).plus(weights).plus(unstored), turn.plus(weights)
