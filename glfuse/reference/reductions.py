"""Operations that combine the elements along an axis."""

import math

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Array, Shape
from glfuse.reference.registry import Operands, compute


@compute.register
def _reduce(op: ops.Reduce, operands: Operands, shape: Shape) -> Array:
    x = operands[0]
    if x.dtype.kind == "f":
        lowest, highest = -math.inf, math.inf
    elif x.dtype.kind == "b":
        lowest, highest = False, True
    else:
        lowest, highest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    results = {
        "sum": lambda: x.sum(op.axes),
        "mean": lambda: x.sum(op.axes) / np.float64(math.prod(x.shape[a] for a in op.axes)),
        "prod": lambda: x.prod(op.axes),
        "max": lambda: x.max(op.axes, initial=lowest),
        "min": lambda: x.min(op.axes, initial=highest),
    }
    return np.asarray(results[op.function]())


@compute.register
def _cumulative_sum(op: ops.CumulativeSum, operands: Operands, shape: Shape) -> Array:
    x = np.flip(operands[0], op.axis) if op.reverse else operands[0]
    sums = np.cumulative_sum(x, axis=op.axis, include_initial=True)
    sums = np.delete(sums, -1 if op.exclusive else 0, op.axis)
    return np.flip(sums, op.axis) if op.reverse else sums


@compute.register
def _softmax(op: ops.Softmax, operands: Operands, shape: Shape) -> Array:
    logits = operands[0] * op.beta
    logits -= logits.max(-1, keepdims=True, initial=-math.inf)
    if op.logarithm:
        return np.asarray(logits - np.log(np.exp(logits).sum(-1, keepdims=True)))
    shares: Array = np.exp(logits, out=logits)  # in place, since attention's scores are many
    shares /= shares.sum(-1, keepdims=True)
    return shares


@compute.register
def _matmul(op: ops.MatMul, operands: Operands, shape: Shape) -> Array:
    left, right = operands
    product: Array = (left.mT if op.transpose_left else left) @ (
        right.mT if op.transpose_right else right
    )
    return product
