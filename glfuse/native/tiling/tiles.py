"""The tiles that an operator's kernel could take, and an estimate of what each would cost."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from glfuse.ir import ops
from glfuse.ir.layout import divide_up
from glfuse.ir.ops import Operator
from glfuse.native.costs import Costs
from glfuse.native.kernels.tiled import Tile
from glfuse.native.tiling.work import work_of

_COLUMNS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16)
_ROWS = (1, 2, 3, 4)
_STRIPS = (1, 2, 3, 4, 6, 8)  # above one another
_STEPS = (1, 2, 4, 8)  # of a reduction in one turn, or the rows of a softmax
_MOST_SLICES = 16


class Estimate(NamedTuple):
    running: float  # in fetches
    statements: float  # to compile

    def total(self, costs: Costs) -> float:
        return self.running + self.statements * costs.compiling


def signature(node: Operator) -> str:
    """All that the best tile depends on."""
    op = node.op.depthwise if isinstance(node.op, ops.Separable) else node.op
    sizes = [*(tensor.shape for tensor in node.inputs), node.output.shape]
    if isinstance(op, ops.Weighted | ops.Pool):
        sizes += op.window.size, op.window.stride, op.window.dilation
    if isinstance(op, ops.Pool):
        sizes.append((len(node.outputs),))
    if isinstance(op, ops.Reduce):
        sizes.append(op.axes)
    return " ".join([type(node.op).__name__, *("x".join(map(str, size)) for size in sizes)])


def candidates(node: Operator, costs: Costs) -> Iterator[Tile]:
    match op := node.op:
        case ops.Reduce():
            chunk = divide_up(math.prod(op.extents(node.inputs[0].shape)), op.parts)
            yield from (Tile(n) for n in _STEPS if n <= max(chunk, 1))
        case ops.Softmax():
            layout = node.output.layout
            most = min(max(costs.most_sums // layout.slices, 1), layout.pixels)
            yield from (Tile(n) for n in _STEPS if n <= most)
        case ops.Pool() if len(node.outputs) > 1 or not _overlaps(op.window):
            yield Tile()
        case _:
            yield from _rectangles(node, costs)


def _overlaps(window: ops.Window) -> bool:
    return any(size > stride for size, stride in zip(window.size, window.stride, strict=True))


def _rectangles(node: Operator, costs: Costs) -> Iterator[Tile]:
    op, layout = node.op, node.output.layout
    is_patch = isinstance(op, ops.Depthwise | ops.Separable | ops.Pool)
    span = layout.width if is_patch or isinstance(op, ops.MatMul) else layout.pixels
    columns = [n for n in _COLUMNS if n <= span]
    rows = [n for n in _ROWS if n <= node.output.shape[1]] if is_patch else [1]
    # Only sizes that split the slices as evenly as their number of groups allows.
    even = {
        divide_up(layout.slices, divide_up(layout.slices, n)) for n in range(1, _MOST_SLICES + 1)
    }
    is_single = isinstance(op, ops.Depthwise | ops.Pool) or layout.pixels == 1
    slices = [1] if is_single else sorted(even)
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
    invocations, done, written = work_of(node, tile)
    each = (
        costs.invocation + done.fetches + done.products * costs.product + done.stores * costs.store
    )
    # Where images pay, texelFetch compiles to a call and imageLoad is inlined. A store brings
    # its epilogue along.
    per_fetch, per_product, per_store = (4.5, 1, 13) if costs.access.images else (1, 0.8, 9)
    statements = (
        written.fetches * per_fetch + written.products * per_product + written.stores * per_store
    )
    return Estimate(each * (invocations + costs.lanes) + costs.dispatch, statements)
