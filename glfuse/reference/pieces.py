"""The pieces that a tensor was joined from.

A detector returns its boxes, in pixels, beside its scores. Judged as one, wrong scores would pass.
"""

from typing import Any

import numpy as np

from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.reference.registry import compute

_DEEPEST = 8


def pieces_of(graph: Graph[Any], tensor: Tensor) -> dict[Tensor, Array]:
    """For each piece, a mask of its elements. Nothing, unless there are several."""
    numbers: dict[Tensor, int] = {}

    def labels(own: Tensor, depth: int) -> Array:
        key = graph.producer(own) if own in graph.dag else None
        op = None if key is None else getattr(graph[key], "op", None)
        if key is None or not depth or not isinstance(op, ops.Concat | ops.Reshape | ops.Transpose):
            return np.broadcast_to(np.int32(numbers.setdefault(own, len(numbers))), own.shape)
        operands = [labels(operand, depth - 1) for operand in graph[key].inputs]
        return np.reshape(compute(op, operands, own.shape), own.shape)

    whole = labels(tensor, _DEEPEST)
    return {piece: whole == number for piece, number in numbers.items()} if len(numbers) > 1 else {}
