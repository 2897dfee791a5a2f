"""Sorts operations by what they do to a rounding error."""

import math
from collections.abc import Collection

from glfuse.ir import ops, xla
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Op, Operator
from glfuse.ir.tensor import Tensor

_MOVEMENTS = (
    *(ops.Reshape, ops.Transpose, ops.Concat, ops.Slice, ops.Pad, ops.Tile),
    *(ops.DepthToSpace, ops.SpaceToDepth, Gather, xla.Broadcast, xla.DynamicUpdateSlice),
)
_CHOICES = (ops.MaxUnpool, ops.ReadVariable, xla.Sort, xla.TopK, xla.GetTupleElement)
_EXACT_FUNCTIONS = {
    *("abs", "neg", "copy", "clamp", "maximum", "minimum", "select"),
    *("ceil", "floor", "round", "round_away", "sign"),
    *("bits_to_bfloat", "bits_to_float", "bits_to_half"),
}
_DELICATE = {"log": 0, "pow": 0, "rsqrt": 0, "sqrt": 0, "div": 1}
_JUMPS = {
    *("atan2", "ceil", "floor", "floor_div", "floor_mod"),
    *("remainder", "round", "round_away", "sign"),
}


def function_of(op: Op) -> str | None:
    return op.function if isinstance(op, ops.Elementwise) else None


def delicate_operand(node: Operator) -> Tensor | None:
    """The one whose smallest values matter as much as its largest."""
    slot = _DELICATE.get(function_of(node.op) or "")
    return None if slot is None else node.inputs[slot]


def only_moves(op: Op) -> bool:
    """Whether each value of its result is a copy, from a place that no float decides."""
    if isinstance(op, ops.Resize):
        return op.method == "nearest"
    return isinstance(op, _MOVEMENTS)


def is_exact(op: Op) -> bool:
    """Whether it makes no rounding error of its own."""
    if isinstance(op, ops.Pool | ops.Reduce):
        return op.function in ("max", "min")
    return only_moves(op) or isinstance(op, _CHOICES) or function_of(op) in _EXACT_FUNCTIONS


def can_jump(node: Operator) -> bool:
    """Whether the last bit of an operand can change its result by much."""
    reads_floats = any(tensor.value_dtype.kind == "f" for tensor in node.inputs)
    writes_others = any(tensor.value_dtype.kind != "f" for tensor in node.outputs)
    records_places = isinstance(node.op, ops.Pool) and len(node.outputs) > 1
    cuts_off = isinstance(node.op, ops.TransformTensor)
    is_stepwise = function_of(node.op) in _JUMPS
    return reads_floats and (writes_others or records_places or cuts_off or is_stepwise)


def terms_of(node: Operator) -> int:
    """How many values go into each of its results; 0 if it is not a sum or the like."""
    match op := node.op:
        case ops.Weighted():
            return math.prod(op.weights.shape[1:])
        case ops.MatMul():
            return node.inputs[0].shape[-2 if op.transpose_left else -1]
        case ops.Reduce():
            return math.prod(node.inputs[0].shape[axis] for axis in op.axes)
        case ops.Pool():
            return op.window.taps
        case ops.CumulativeSum():
            return node.inputs[0].shape[op.axis]
        case ops.Resize() | ops.Resample() | ops.TransformTensor() | ops.TransformLandmarks():
            return 4
    return 0


def steering_tensors(graph: Graph[Operator]) -> Collection[object]:
    """All that loops and branches depend on. A loop may count in floats, and must still end."""
    read = {x for node in graph if isinstance(node.op, xla.Control) for x in node.inputs}
    return graph.upstream_of(read)
