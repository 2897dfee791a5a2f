"""Matrix products. The delegate can multiply only by constant weights."""

import math

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import divide_up
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.lowering.rewriting import Site, Unlowerable, rule

_LARGEST_PIECE = 1 << 23  # values in one tensor of products: 32 MB
_MOST_PIECES = 256
_MOST_SIDE_BY_SIDE = 16  # matrices whose sums one layer takes; its weights grow with the square


def _transposed(site: Site, x: Tensor) -> Tensor:
    return site.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def _is_one_matrix(x: Tensor) -> bool:
    return math.prod(x.shape[:-2]) == 1


@rule(ops.MatMul, "made its constant the weights of a layer")
def product_as_layer(site: Site, op: ops.MatMul) -> Tensor | None:
    left, right = site.node.inputs
    if right.data is not None and _is_one_matrix(right):
        matrix = right.data.reshape(right.shape[-2:])
        weights = matrix if op.transpose_right else matrix.T
        rows = _transposed(site, left) if op.transpose_left else left
        layer = ops.FullyConnected(weights[:, None, None], None)
        return site.emit(layer, [rows], (*rows.shape[:-1], len(weights)))
    if left.data is not None and _is_one_matrix(left):
        *batch, height, width = site.output.shape
        swapped = ops.MatMul(not op.transpose_right, not op.transpose_left)
        return _transposed(site, site.emit(swapped, [right, left], (*batch, width, height)))
    return None


@rule(ops.MatMul, "wrote it as TILE, MUL and a sum")
def product_as_sum(site: Site, op: ops.MatMul) -> Tensor | None:
    left, right = site.node.inputs
    *batch, height, width = site.output.shape
    # Both get the summed axis last.
    left = _transposed(site, left) if op.transpose_left else left
    right = right if op.transpose_right else _transposed(site, right)
    count, depth = math.prod(batch), left.shape[-1]
    if _is_one_matrix(right):
        batch, count, height = [], 1, count * height
        left, right = site.reshape(left, (height, depth)), site.reshape(right, (width, depth))
    rows = site.reshape(site.expand(left, (*batch, height, depth)), (count, height, depth))
    columns = site.reshape(site.expand(right, (*batch, width, depth)), (count, width, depth))
    per_row = count * width * depth
    step = divide_up(height, divide_up(height * per_row, _LARGEST_PIECE))
    if divide_up(height, step) > _MOST_PIECES or per_row > 2 * _LARGEST_PIECE:
        raise Unlowerable(f"as MUL and a sum it would store {height * per_row:,} products")
    multiply = _side_by_side if count <= _MOST_SIDE_BY_SIDE else _one_by_one
    pieces = [
        multiply(site, site.take(rows, 1, start, min(step, height - start)), columns)
        for start in range(0, height, step)
    ]
    return site.concat(pieces, 1)


def _side_by_side(site: Site, rows: Tensor, columns: Tensor) -> Tensor:
    """Attention heads share the channels, as before they were split, so transposes cancel."""
    (count, height, depth), width = rows.shape, columns.shape[1]
    rows = site.reshape(site.transpose(rows, (1, 0, 2)), (1, height, 1, count * depth))
    columns = site.reshape(site.transpose(columns, (1, 0, 2)), (1, 1, width, count * depth))
    products = site.elementwise("mul", rows, columns)
    weights = np.eye(count, dtype=FLOAT32).repeat(depth, axis=1)[:, None, None]
    sums = site.emit(ops.Convolution(weights, None), [products], (1, height, width, count))
    return site.transpose(site.reshape(sums, sums.shape[1:]), (2, 0, 1))


def _one_by_one(site: Site, rows: Tensor, columns: Tensor) -> Tensor:
    (count, height, depth), width = rows.shape, columns.shape[1]
    rows = site.reshape(rows, (count, height, 1, depth))
    products = site.elementwise("mul", rows, site.reshape(columns, (count, 1, width, depth)))
    return site.emit(ops.Reduce("sum", (3,)), [products], (count, height, width))


RULES = (product_as_layer, product_as_sum)
