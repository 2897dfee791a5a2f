"""Follows what the kernels leave in the lanes past a tensor's last channel."""

import math
from collections.abc import Callable, Mapping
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
_ORDINARY = 1.0  # stands for the value of a real channel
_SLICEWISE = ops.Concat, ops.Depthwise, ops.Pad, ops.Resize, Split, UnmergedPad


class Spare(NamedTuple):
    value: float = 0
    path: tuple[Operator, ...] = ()  # the nodes that made it what it is


def spares_in(
    graph: Graph[Operator], fills_with_data: Callable[[Operator], bool] = lambda node: False
) -> dict[Tensor, Spare]:
    """Of the tensors that have anything but zeros there."""
    spares: dict[Tensor, Spare] = {}
    for node in graph:
        read = [spares[x] for x in node.inputs if x in spares]
        ragged = [tensor for tensor in node.outputs if tensor.shape[3] % LANES]
        if not (ragged and node.inputs):
            continue
        if value := _ORDINARY if fills_with_data(node) else _spare_value(node, spares):
            path = dict.fromkeys(earlier for spare in read for earlier in spare.path)
            spares.update(dict.fromkeys(ragged, Spare(value, (*path, node))))
    return spares


def note_sums(state: Compilation, spares: Mapping[Tensor, Spare]) -> None:
    """A sum over the channels takes the spare lanes times 0, which does not clear a NaN."""
    for node in state.graph:
        if _sums_channels(node) and (spare := spares.get(node.inputs[0])):
            _note_sum(state, node, spare)


def _note_sum(state: Compilation, node: Operator, spare: Spare) -> None:
    if math.isfinite(spare.value) or not state.trace.emulates(SPARE_LANES, node):
        return
    origin, writer = node.origins[0], spare.path[-1].last_origin
    message = f"{writer} leaves {spare.value} in the spare lanes, and {origin} sums them"
    hazard = Hazard(SPARE_LANES, origin, node.output, message, spare_value=spare.value)
    state.trace.record(hazard, *spare.path, node)


def _sums_channels(node: Operator) -> bool:
    match op := node.op:
        case ops.Reduce():
            return 3 in op.axes and op.function not in ("max", "min")
        case ops.MatMul():
            return not op.transpose_left
    return node.label in _PRODUCTS


def _spare_value(node: Operator, spares: Mapping[Tensor, Spare]) -> float:
    def operand(x: Tensor) -> float:
        if x.data is not None and x.size == 1:
            return float(x.data.item())
        if x.shape[3] < node.output.shape[3]:
            return _ORDINARY  # its one channel is repeated
        return spares.get(x, Spare()).value

    match op := node.op:
        case ops.Elementwise():
            return _apply(op.function, list(map(operand, node.inputs)), op.parameters)
        case ops.WithConstant():
            operands = [operand(node.inputs[0]), operand(Tensor.constant(op.constant[None]))]
            return _apply(op.function, operands[::-1] if op.constant_first else operands, {})
        case _ if node.label == "select_v2":
            return _apply("select", list(map(operand, node.inputs)), {})
    values = [spares[x].value for x in node.inputs if x in spares and _keeps_lanes(node)]
    return max(values, key=lambda value: not math.isfinite(value), default=0)


def _apply(function: str, operands: list[float], parameters: Mapping[str, float]) -> float:
    if function not in _ON_GPU:  # a function of integers, which are always finite
        return 0
    with np.errstate(all="ignore"):
        return float(_ON_GPU[function](*map(np.float64, operands), **parameters))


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
