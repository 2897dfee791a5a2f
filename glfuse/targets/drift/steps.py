"""The kernels of each operation of ML Drift."""

import math
from dataclasses import dataclass, replace

from glfuse.ir import ops
from glfuse.ir.layout import LANES, divide_up, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.limits import Limits, limits_for
from glfuse.targets.planner.operations import (
    Attention,
    ComputedWeights,
    Split,
)
from glfuse.targets.planner.steps import Steps

_LONGEST_TOP_K_ROW = 4096 * LANES  # for one kernel in each step
_SWAP_LAST = 0, 1, 3, 2
_SWAP_MIDDLE = 0, 2, 1, 3


@dataclass(kw_only=True)
class _Steps(Steps):
    limits: Limits

    def softmax_sums(self, x: Tensor) -> Tensor:
        return self.add("softmax_sums", [x], with_size(x.shape, 3, LANES))

    def softmax(self, x: Tensor) -> Tensor:
        if math.prod(x.shape[:3]) < self.limits.softmax_pixels:
            return self.add("softmax", [x], x.shape)
        return self.elementwise("softmax", x, self.softmax_sums(x))


def steps_of(node: Operator, options: PlanOptions) -> list[Operator]:
    limits = limits_for(options)
    steps = _Steps(node, limits=limits)
    match node.op:
        case ops.Convolution() as op if limits.winograd.pays(node, op):
            steps.winograd()
        case ComputedWeights() as op if not _reads_weights_in_place(node, op, limits):
            steps.with_computed_weights()
        case ops.MatMul() as op:
            _matrix_product(steps, op)
        case Attention() as op:
            _attention(steps, op)
        case ops.Concat(axis) if len(node.inputs) > limits.concat_inputs:
            steps.concat_in_parts(axis, limits.concat_inputs)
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


def _split_in_parts(node: Operator, most: int) -> list[Operator]:
    steps = []
    while len(node.outputs) > most:
        pieces, others = node.outputs[: most - 1], node.outputs[most - 1 :]
        rest = Tensor(f"{node.inputs[0].name}/rest", (1, 1, 1, sum(x.size for x in others)))
        steps.append(replace(node, outputs=(*pieces, rest)))
        node = replace(node, inputs=(rest,), outputs=others)
    return [*steps, node]
