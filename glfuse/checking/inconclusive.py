"""An output proves nothing if a wrong model would give much the same."""

from typing import Any

import numpy as np

from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference.compare import TOLERANCES, largest_magnitude

_NEAR = TOLERANCES["fp32"]
# Where these still have a slope to speak of.
_RANGES = {"sigmoid": (_NEAR, 1 - _NEAR), "tanh": (_NEAR - 1, 1 - _NEAR)}
_PASS_ON = (
    *(ops.Reshape, ops.Transpose, ops.Slice, ops.Tile, ops.Resize, ops.Pool),
    *(ops.DepthToSpace, ops.SpaceToDepth),
)


def why_inconclusive(graph: Graph[Any], tensor: Tensor, right: Values) -> str | None:
    """One word for what is the matter with the right values of a tensor."""
    values = right[tensor]
    if not values.size:
        return "empty"
    numbers = values.astype(np.float64, copy=False)
    if not np.isfinite(numbers).any():
        return "NaN" if np.isnan(numbers).any() else "infinite"
    if _is_saturated(graph, tensor, right):
        return "saturated"
    is_fixed = _is_flat(values) if values.size > 1 else _is_cut_off(graph, tensor, right)
    return "constant" if is_fixed else None


def _is_flat(values: Array) -> bool:
    spread = _NEAR * largest_magnitude(values) if values.dtype.kind == "f" else 0
    with np.errstate(invalid="ignore"):
        return bool(np.ptp(values.astype(np.float64, copy=False)) <= spread)


def _is_cut_off(graph: Graph[Any], tensor: Tensor, right: Values) -> bool:
    """Whether every way to it from the inputs leads through a flat, saturated tensor."""
    alive = set(graph.inputs)
    for node in graph:
        for result in node.outputs if alive.intersection(node.inputs) else ():
            values = right[result]
            if not (values.size > 1 and _is_flat(values) and _is_saturated(graph, result, right)):
                alive.add(result)
    return tensor not in alive


def _is_saturated(graph: Graph[Any], tensor: Tensor, right: Values) -> bool:
    """Whether it lies at the ends of a range that it was squeezed into, before mere movements."""
    values = right[tensor]
    while True:
        key = graph.producer(tensor)
        op = None if key is None else getattr(graph[key], "op", None)
        stored = tensor.real_range if tensor.quantization else None
        for low, high in filter(None, [stored, _range(op, tensor)]):
            if np.all((values <= low) | (values >= high)):
                return True
        if key is None:
            return False
        inputs = graph[key].inputs
        if isinstance(op, ops.Concat):
            return all(x.data is not None or _is_saturated(graph, x, right) for x in inputs)
        if not (isinstance(op, _PASS_ON) or op == ops.Elementwise("copy")):
            return False
        tensor = inputs[0]


def _range(op: object, result: Tensor) -> tuple[float, float] | None:
    match op:
        case ops.Softmax(logarithm=False):
            # Over many classes every share is small, so "near 0" is relative to an even one.
            return _NEAR / result.layout.channels, 1 - _NEAR
        case ops.Elementwise("clamp", ends):
            return ends["low"], ends["high"]
        case ops.Elementwise(function):
            return _RANGES.get(function)
    return None
