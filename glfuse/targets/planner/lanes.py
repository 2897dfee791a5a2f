"""Follows what the kernels leave in the lanes past a tensor's last channel."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glfuse.faults.lanes import SPARE_LANES
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.layout import LANES, Array
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import Tensor
from glfuse.reference.elementwise import FUNCTIONS
from glfuse.targets.planner.operations import ROUNDING, Split, UnmergedPad

# A GPU's own min and max drop a NaN, and its tanh clamps first.
_ON_GPU: dict[str, Callable[..., Array]] = {
    **FUNCTIONS,
    "clamp": lambda x, low, high: np.fmin(np.fmax(x, low), high),
    "gelu_tanh_approx": FUNCTIONS["gelu_tanh"],
    "maximum": np.fmax,
    "minimum": np.fmin,
    "tanh": lambda x: np.tanh(np.nan_to_num(x)),
    ROUNDING: lambda x: np.nan_to_num(x, posinf=1, neginf=-1),
}
_PRODUCTS = {
    "batched_matmul",
    "conv_transposed",
    "convolution",
    "fully_connected",
    "fully_connected_int8",
}
# Two values that stand for those of real channels, in each lane.
_DATA = np.array([[0.7] * LANES, [1.3] * LANES])
_SLICEWISE = ops.Concat, ops.Depthwise, ops.Pad, ops.Resize, Split, UnmergedPad


class Spare(NamedTuple):
    lanes: Array = np.zeros(LANES)  # of the last slice; two rows, if they depend on the data
    path: tuple[Operator, ...] = ()  # the nodes that made them what they are

    def past(self, channels: int) -> Array:
        return np.atleast_2d(self.lanes)[0, channels % LANES :]


def spares_in(
    graph: Graph[Operator],
    in_inputs: Sequence[float] = (0,) * LANES,
    fills_with_data: Callable[[Operator], bool] = lambda node: False,
) -> dict[Tensor, Spare]:
    """Of the tensors that have anything but zeros there."""
    given = Spare(np.array(in_inputs, float))
    spares = {x: given for x in graph.inputs if any(in_inputs) and x.shape[3] % LANES}
    for node in graph:
        ragged = [tensor for tensor in node.outputs if tensor.shape[3] % LANES]
        if not (ragged and node.inputs):
            continue
        lanes = _DATA if fills_with_data(node) else _spare_lanes(node, spares)
        if lanes.any():
            read = (spares[x] for x in node.inputs if x in spares)
            path = dict.fromkeys(earlier for spare in read for earlier in spare.path)
            spares.update(dict.fromkeys(ragged, Spare(lanes, (*path, node))))
    return spares


def note_sums(state: Compilation, spares: Mapping[Tensor, Spare]) -> None:
    """A sum over the channels takes the spare lanes times 0, which does not clear a NaN."""
    for node in state.graph:
        if sums_channels(node) and (spare := spares.get(node.inputs[0])):
            _note_sum(state, node, spare)


def _note_sum(state: Compilation, node: Operator, spare: Spare) -> None:
    value = next((x for x in spare.past(node.inputs[0].shape[3]) if not math.isfinite(x)), None)
    if value is None or not state.trace.emulates(SPARE_LANES, node):
        return
    origin, writer = node.origins[0], spare.path[-1].last_origin
    message = f"{writer} leaves {value} in the spare lanes, and {origin} sums them"
    hazard = Hazard(SPARE_LANES, origin, node.output, message, spare_value=float(value))
    state.trace.record(hazard, *spare.path, node)


def sums_channels(node: Operator) -> bool:
    match op := node.op:
        case ops.Reduce():
            return 3 in op.axes and op.function not in ("max", "min")
        case ops.MatMul():
            return not op.transpose_left
    return node.label in _PRODUCTS


def _spare_lanes(node: Operator, spares: Mapping[Tensor, Spare]) -> Array:
    def operand(x: Tensor) -> Array:
        if x.data is not None and x.size == 1:
            return np.array(x.data.item(), float)
        if x.shape[3] < node.output.shape[3] or (x.shape[3] == 1 and x is not node.inputs[0]):
            return _DATA  # its one channel is repeated
        return spares.get(x, Spare()).lanes

    match op := node.op:
        case ops.Elementwise():
            return _apply(op.function, list(map(operand, node.inputs)), op.parameters)
        case ops.WithConstant():
            operands = [operand(node.inputs[0]), operand(Tensor.constant(op.constant[None]))]
            return _apply(op.function, operands[::-1] if op.constant_first else operands, {})
        case _ if node.label == "select_v2" and len(node.inputs) == 3:
            return _apply("select", list(map(operand, node.inputs)), {})
    kept = [spares[x].lanes for x in node.inputs if x in spares and _keeps_lanes(node)]
    return max(kept, key=lambda lanes: not np.isfinite(lanes).all(), default=Spare().lanes)


def _apply(function: str, operands: list[Array], parameters: Mapping[str, float]) -> Array:
    if function not in _ON_GPU:  # a function of integers, which are always finite
        return Spare().lanes
    if all(x is _DATA or not x.ndim for x in operands):  # as harmless as in the real channels
        return _DATA
    with np.errstate(all="ignore"):
        lanes = np.asarray(_ON_GPU[function](*operands, **parameters), float)
    first, second = np.broadcast_to(lanes, _DATA.shape)
    return first if np.array_equal(first, second, equal_nan=True) else _DATA


def _keeps_lanes(node: Operator) -> bool:
    """Whether its kernel moves whole slices of four lanes."""
    match op := node.op:
        case ops.Slice(start, step):
            return start[3] % LANES == 0 and step[3] == 1
        case ops.Transpose(permutation):
            return permutation[3] == 3
        case ops.Reduce():
            return 3 not in op.axes
        case ops.Pool(function):
            return function == "mean"
    keeps_channels = node.inputs[0].shape[3] == node.output.shape[3]
    return keeps_channels and isinstance(op, _SLICEWISE)
