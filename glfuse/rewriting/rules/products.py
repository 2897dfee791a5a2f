"""Matrix products. The GL delegate can multiply only by constant weights."""

import math
from collections.abc import Sequence

from glfuse.faults.axes import FIRST_AXIS_AS_BATCH
from glfuse.faults.broadcasting import OPERAND_NOT_REPEATED
from glfuse.faults.weighted import MATMUL_TRANSPOSE_IGNORED
from glfuse.ir import ops
from glfuse.ir.layout import divide_up
from glfuse.ir.tensor import Tensor
from glfuse.rewriting.rule import Site, Unlowerable, rule

_LARGEST_PIECE = 1 << 23  # values in one tensor of products: 32 MB
_MOST_PIECES = 256
_LONGEST_SIDE = 8192  # of a map; phones' textures go no further, or to twice that


def _transposed(site: Site, x: Tensor) -> Tensor:
    if not _moved_by_transposing(x):
        return site.reshape(x, (*x.shape[:-2], x.shape[-1], x.shape[-2]))
    return site.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def _moved_by_transposing(x: Tensor) -> int:
    return 0 if 1 in x.shape[-2:] else x.size


def _is_one_matrix(x: Tensor) -> bool:
    return math.prod(x.shape[:-2]) == 1


@rule(ops.MatMul, "made its constant the weights of a layer", cures=[MATMUL_TRANSPOSE_IGNORED])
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


@rule(
    ops.MatMul,
    "gave its operands rank 4 and the same batch",
    cures=[FIRST_AXIS_AS_BATCH, OPERAND_NOT_REPEATED],
)
def product_on_maps(site: Site, op: ops.MatMul) -> Tensor:
    left, right = site.node.inputs
    *batch, height, width = site.output.shape
    if left.data is not None:
        swapped = ops.MatMul(not op.transpose_right, not op.transpose_left)
        shape = (1, math.prod(batch), width, height)
        operands = [_in_one_batch(site, x, batch) for x in (right, left)]
        return _transposed(site, site.emit(swapped, operands, shape))
    return _on_maps(site, op, left, right)


def _on_maps(site: Site, op: ops.MatMul, left: Tensor, right: Tensor) -> Tensor:
    *batch, height, width = site.output.shape
    if _is_one_matrix(right) and not op.transpose_left:
        rows = site.reshape(left, (1, 1, left.size // left.shape[-1], left.shape[-1]))
        matrix = site.reshape(right, (1, 1, *right.shape[-2:]))
        return site.emit_like(site.output, op, [rows, matrix], (*rows.shape[:3], width))
    operands = [_in_one_batch(site, x, batch) for x in (left, right)]
    return site.emit_like(site.output, op, operands, (1, math.prod(batch), height, width))


@rule(ops.MatMul, "transposed its operands beforehand", cures=[MATMUL_TRANSPOSE_IGNORED])
def plain_product(site: Site, op: ops.MatMul) -> Tensor | None:
    """For two computed operands, which may be one tensor."""
    left, right = site.node.inputs
    if left.data is not None or right.data is not None:
        return None
    operands = (left, op.transpose_left), (right, op.transpose_right)
    as_given = sum(_moved_by_transposing(x) for x, is_flagged in operands if is_flagged)
    if_swapped = sum(_moved_by_transposing(x) for x, is_flagged in operands if not is_flagged)
    *batch, height, width = shape = site.output.shape
    # The transpose of a product is that of the transposes, in the other order.
    is_alike = left.shape[:-2] == right.shape[:-2] and 2 < left.rank <= 4
    if is_swapped := is_alike and if_swapped + _moved_by_transposing(site.output) < as_given:
        operands = (right, not op.transpose_right), (left, not op.transpose_left)
        shape = *batch, width, height
    left, right = (_transposed(site, x) if is_flagged else x for x, is_flagged in operands)
    if left is right:
        right = site.elementwise("subtract", right, 0.0)
    if is_alike:
        product = site.emit_like(site.output, ops.MatMul(), [left, right], shape)
        return _transposed(site, product) if is_swapped else product
    return _on_maps(site, ops.MatMul(), left, right)


def _in_one_batch(site: Site, x: Tensor, batch: Sequence[int]) -> Tensor:
    whole = site.expand(x, (*batch, *x.shape[-2:]))
    return site.reshape(whole, (1, math.prod(batch), *x.shape[-2:]))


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
    multiply = _side_by_side if count * width <= _LONGEST_SIDE else _one_by_one
    pieces = [
        multiply(site, site.take(rows, 1, start, min(step, height - start)), columns)
        for start in range(0, height, step)
    ]
    return site.concat(pieces, 1)


def _side_by_side(site: Site, rows: Tensor, columns: Tensor) -> Tensor:
    """Attention heads lie side by side, as before they were split, so transposes cancel."""
    (count, height, depth), width = rows.shape, columns.shape[1]
    rows = site.reshape(site.transpose(rows, (1, 0, 2)), (1, height, count, depth))
    columns = site.reshape(site.transpose(columns, (1, 0, 2)), (1, 1, width * count, depth))
    products = site.elementwise(
        "mul", site.expand(rows, (1, height, width * count, depth)), columns
    )
    sums = site.emit(ops.Reduce("sum", (3,)), [products], (1, height, width * count, 1))
    return site.transpose(site.reshape(sums, (height, width, count)), (2, 0, 1))


def _one_by_one(site: Site, rows: Tensor, columns: Tensor) -> Tensor:
    (count, height, depth), width = rows.shape, columns.shape[1]
    rows = site.reshape(rows, (count, height, 1, depth))
    products = site.elementwise("mul", rows, site.reshape(columns, (count, 1, width, depth)))
    return site.emit(ops.Reduce("sum", (3,)), [products], (count, height, width))


RULES = (product_as_layer, product_as_sum)
