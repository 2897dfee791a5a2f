"""What a graph costs to run, counted from its shapes."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from glfuse.ir import ops
from glfuse.ir.ops import Operator

_BYTES_PER_VALUE = 4


class Costs(NamedTuple):
    multiply_adds: int
    bytes_moved: int  # read and written in fp32, with no operators fused


def costs_of(nodes: Iterable[Operator]) -> Costs:
    multiply_adds = values = 0
    for node in nodes:
        multiply_adds += _multiply_adds(node)
        values += _values_moved(node)
    return Costs(multiply_adds, values * _BYTES_PER_VALUE)


def _multiply_adds(node: Operator) -> int:
    match op := node.op:
        case ops.TransposedConvolution():
            return node.inputs[0].size * len(op.weights) * op.window.taps
        case ops.Weighted():
            return node.output.size * math.prod(op.weights.shape[1:])
        case ops.MatMul():
            return node.output.size * node.inputs[0].shape[-2 if op.transpose_left else -1]
        case ops.Elementwise("mul" | "square"):
            return node.output.size
    return 0


def _values_moved(node: Operator) -> int:
    written = sum(tensor.size for tensor in node.outputs)
    read = sum(tensor.size for tensor in node.inputs)
    if isinstance(node.op, ops.Weighted):
        read += node.op.weights.size
    elif node.label in ("slice", "gather"):
        read = written
    return read + written
