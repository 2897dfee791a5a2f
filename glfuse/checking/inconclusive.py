"""An output proves nothing if a wrong model would give much the same."""

from typing import Any

import numpy as np

from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.reference.compare import TOLERANCES, largest_magnitude

_NEAR = TOLERANCES["fp32"]
# Where these still have a slope to speak of.
_RANGES = {"sigmoid": (_NEAR, 1 - _NEAR), "tanh": (_NEAR - 1, 1 - _NEAR)}
_PASS_ON = (
    *(ops.Reshape, ops.Transpose, ops.Slice, ops.Tile, ops.Resize, ops.Pool),
    *(ops.DepthToSpace, ops.SpaceToDepth),
)


def why_inconclusive(graph: Graph[Any], tensor: Tensor, values: Array) -> str | None:
    """One word for what is the matter with the right values of a tensor."""
    if not values.size:
        return "empty"
    numbers = values.astype(np.float64)
    if not np.isfinite(numbers).any():
        return "NaN" if np.isnan(numbers).any() else "infinite"
    if any(_is_at_ends(numbers, ends) for ends in _bounds(graph, tensor)):
        return "saturated"
    spread = _NEAR * largest_magnitude(numbers) if values.dtype.kind == "f" else 0
    with np.errstate(invalid="ignore"):
        is_flat = values.size > 1 and np.ptp(numbers) <= spread
    return "constant" if is_flat or tensor.data is not None else None


def _is_at_ends(values: Array, ends: tuple[float, float]) -> bool:
    return bool(np.all((values <= ends[0]) | (values >= ends[1])))


def _bounds(graph: Graph[Any], tensor: Tensor) -> list[tuple[float, float]]:
    """The ranges that a tensor was squeezed into, looking back through mere movements."""
    bounds = []
    while True:
        if tensor.quantization:
            bounds.append(tensor.real_range)
        key = graph.producer(tensor)
        op = None if key is None else getattr(graph[key], "op", None)
        match op:
            case ops.Softmax(logarithm=False):
                # Over many classes every share is small, so "near 0" is relative to an even one.
                return [*bounds, (_NEAR / tensor.layout.channels, 1 - _NEAR)]
            case ops.Elementwise("clamp", ends):
                return [*bounds, (ends["low"], ends["high"])]
            case ops.Elementwise(function) if function in _RANGES:
                return [*bounds, _RANGES[function]]
        if key is None or not (isinstance(op, _PASS_ON) or op == ops.Elementwise("copy")):
            return bounds
        tensor = graph[key].inputs[0]
