"""The operations that take more than one kernel, written out as one step for each."""

import math
from dataclasses import dataclass, field, replace

from glfuse.ir import ops
from glfuse.ir.layout import LANES, Shape, divide_up, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.limits import Limits
from glfuse.targets.drift.operations import (
    Attention,
    ComputedWeights,
    Opaque,
    Split,
    WithRepackedWeights,
)

_WINOGRAD_TILE = 4
_LONGEST_TOP_K_ROW = 4096 * LANES  # for one kernel in each step
_SWAP_LAST = 0, 1, 3, 2
_SWAP_MIDDLE = 0, 2, 1, 3


@dataclass
class _Steps:
    node: Operator
    limits: Limits
    steps: list[Operator] = field(default_factory=list)

    def add(
        self, label: str, inputs: list[Tensor], shape: Shape, op: ops.Op | None = None
    ) -> Tensor:
        result = Tensor(f"{self.node.output.name}/{label}", shape)
        origins = self.node.origins[:1]
        self.steps.append(Operator(label, tuple(inputs), (result,), origins, op or Opaque()))
        return result

    def finished(self) -> list[Operator]:
        """The last step writes the node's result."""
        last = replace(self.steps[-1], outputs=self.node.outputs, origins=self.node.origins)
        return [*self.steps[:-1], last]

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return self.add("reshape", [x], shape, ops.Reshape())

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        shape = tuple(x.shape[axis] for axis in order)
        return self.add("transpose", [x], shape, ops.Transpose(order))

    def elementwise(self, label: str, *operands: Tensor) -> Tensor:
        return self.add(label, list(operands), operands[0].shape, ops.Elementwise(label))

    def repacked(self, weights: Tensor) -> Tensor:
        return self.add("repack_weights", [weights], weights.shape)

    def softmax_sums(self, x: Tensor) -> Tensor:
        return self.add("softmax_sums", [x], with_size(x.shape, 3, LANES))

    def softmax(self, x: Tensor) -> Tensor:
        if math.prod(x.shape[:3]) < self.limits.softmax_pixels:
            return self.add("softmax", [x], x.shape)
        return self.elementwise("softmax", x, self.softmax_sums(x))

    def product(self, left: Tensor, right: Tensor, *others: Tensor) -> Tensor:
        shape = with_size(left.shape, 3, right.shape[3])
        operands = [left, self.repacked(right), *others]
        return self.add("batched_matmul", operands, shape, WithRepackedWeights())


def steps_of(node: Operator, limits: Limits) -> list[Operator]:
    steps = _Steps(node, limits)
    match node.op:
        case ops.Convolution() as op if _pays_as_winograd(node, op, limits):
            _winograd(steps)
        case ComputedWeights() as op if not _reads_weights_in_place(node, op, limits):
            x, weights = node.inputs
            operands = [x, steps.repacked(weights)]
            steps.add(node.label, operands, node.output.shape, WithRepackedWeights())
        case ops.MatMul() as op:
            _matrix_product(steps, op)
        case Attention() as op:
            _attention(steps, op)
        case ops.Concat(axis) if len(node.inputs) > limits.concat_inputs:
            _concat_in_parts(steps, axis)
        case Split():
            return _split_in_parts(node, limits.split_outputs)
        case _ if node.label == "top_k":
            return _top_k(steps)
        case _ if node.label == "softmax":
            steps.softmax(node.inputs[0])
        case _ if node.label == "rms_normalization":
            steps.elementwise("mul", steps.add(node.label, [*node.inputs], node.output.shape))
        case _:
            return [node]
    return steps.finished()


def _in_slices(*sizes: int) -> bool:
    return all(size % LANES == 0 for size in sizes)


def _reads_weights_in_place(node: Operator, op: ComputedWeights, limits: Limits) -> bool:
    x, weights = node.inputs
    is_dense = op.is_pointwise and math.prod(x.shape[:3]) <= limits.dense_pixels
    return is_dense and _in_slices(*weights.shape[::3]) and weights.shape[2] == 1


def _tiles(shape: Shape) -> int:
    return divide_up(shape[1], _WINOGRAD_TILE) * divide_up(shape[2], _WINOGRAD_TILE)


def _pays_as_winograd(node: Operator, op: ops.Convolution, limits: Limits) -> bool:
    channels, _, _, depth = op.weights.shape
    window, shape = op.window, node.output.shape
    return (
        (window.size, window.stride, window.dilation) == ((3, 3), (1, 1), (1, 1))
        and depth == node.inputs[0].shape[3]
        and divide_up(depth, LANES) >= limits.winograd_input_slices
        and divide_up(channels, LANES) >= limits.winograd_output_slices
        and shape[0] * _tiles(shape) >= limits.winograd_tiles
    )


def _winograd(steps: _Steps) -> None:
    (x,), shape = steps.node.inputs, steps.node.output.shape
    sides = shape[0], (_WINOGRAD_TILE + 2) ** 2, _tiles(shape)
    tiles = steps.add("winograd_forward", [x], (*sides, x.shape[3]))
    steps.add("winograd_backward", [steps.add("convolution", [tiles], (*sides, shape[3]))], shape)


def _matrix_product(steps: _Steps, op: ops.MatMul) -> None:
    left, right = steps.node.inputs
    if op.transpose_left:
        left = steps.transpose(left, _SWAP_LAST)
    is_dense = left.shape[2] <= steps.limits.dense_pixels and _in_slices(*right.shape[2:])
    if op.transpose_right and is_dense:
        steps.add("batched_matmul", [left, right], steps.node.output.shape)
    else:
        steps.product(left, steps.transpose(right, _SWAP_LAST) if op.transpose_right else right)


def _attention(steps: _Steps, op: Attention) -> None:
    queries, keys, values, *mask = steps.node.inputs
    batch = queries.shape[0]

    def in_one_batch(x: Tensor) -> Tensor:
        return x if batch == 1 else steps.reshape(x, (1, batch * x.shape[1], *x.shape[2:]))

    queries = steps.transpose(queries, _SWAP_MIDDLE)
    keys = steps.transpose(keys, (0, 2, 3, 1))
    values = steps.transpose(values, _SWAP_MIDDLE)
    if op.is_scaled:
        queries = steps.elementwise("mul", queries)
    queries, keys, values, *mask = map(in_one_batch, (queries, keys, values, *mask))
    scores = steps.product(queries, keys)
    if mask:
        scores = steps.elementwise("add", scores, *mask)
    if scores.shape[2] > steps.limits.dense_pixels:
        mixed = steps.product(scores, values, steps.softmax_sums(scores))
    else:
        mixed = steps.product(steps.softmax(scores), values)
    heads = steps.reshape(mixed, (batch, mixed.shape[1] // batch, *mixed.shape[2:]))
    steps.transpose(heads, _SWAP_MIDDLE)


def _top_k(steps: _Steps) -> list[Operator]:
    """Each step finds four more."""
    node = steps.node
    (x,), (*sides, k) = node.inputs, node.output.shape
    rows = steps.reshape(x, (1, math.prod(sides), x.shape[3] // LANES, LANES))
    shape, found = (1, rows.shape[1], 1, k), list[Tensor]()
    for _ in range(divide_up(k, LANES) * (1 + (x.shape[3] > _LONGEST_TOP_K_ROW))):
        found = [steps.add("top_k", [rows, *found], shape)]
    indices = Tensor(f"{node.outputs[1].name}/top_k", shape, node.outputs[1].dtype)
    steps.steps[-1] = replace(steps.steps[-1], outputs=(*found, indices))
    pairs = zip((*found, indices), node.outputs, strict=True)
    return [*steps.steps, *(Operator.of(ops.Reshape(), [a], b, node) for a, b in pairs)]


def _concat_in_parts(steps: _Steps, axis: int) -> None:
    node, most = steps.node, steps.limits.concat_inputs
    joined: list[Tensor] = []
    for start in range(0, len(node.inputs), most):
        pieces = [*joined, *node.inputs[start : start + most]]
        size = sum(x.shape[axis] for x in pieces)
        joined = [steps.add("concat", pieces, with_size(node.output.shape, axis, size))]


def _split_in_parts(node: Operator, most: int) -> list[Operator]:
    steps = []
    while len(node.outputs) > most:
        pieces, others = node.outputs[: most - 1], node.outputs[most - 1 :]
        rest = Tensor(f"{node.inputs[0].name}/rest", (1, 1, 1, sum(x.size for x in others)))
        steps.append(replace(node, outputs=(*pieces, rest)))
        node = replace(node, inputs=(rest,), outputs=others)
    return [*steps, node]
