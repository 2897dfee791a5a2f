"""Follows what ML Drift leaves in the lanes past a tensor's last channel."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glfuse.faults.lanes import SPARE_LANES
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import LANES, Array
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.reference.elementwise import FUNCTIONS
from glfuse.targets.drift.hazards.wiring import Wiring, hazard

# A GPU's own min and max drop a NaN, and its tanh clamps first.
_ON_GPU: dict[str, Callable[..., Array]] = {
    **FUNCTIONS,
    "clamp": lambda x, low, high: np.fmin(np.fmax(x, low), high),
    "maximum": np.fmax,
    "minimum": np.fmin,
    "tanh": lambda x: np.tanh(np.nan_to_num(x)),
}


class _Spare(NamedTuple):
    value: float = 0
    way: tuple[FileOperator, ...] = ()  # the operators that made it what it is


def poisoned_sums(wiring: Wiring) -> Iterator[Hazard]:
    """A sum over the channels takes the spare lanes times 0, which does not clear a NaN."""
    spares: dict[Tensor, _Spare] = {}
    for operator in wiring.operators:
        for part in operator.parts:
            read = spares.get(part.inputs[0], _Spare()) if part.inputs else _Spare()
            if _sums_channels(part) and not math.isfinite(read.value):
                message = f"{read.way[-1].origin} leaves {read.value} in the spare lanes"
                found = hazard(SPARE_LANES, operator, f"{message}, and {operator.origin} sums them")
                pattern = tuple(sorted({own.origin for own in (*read.way, operator)}))
                yield replace(found, pattern=pattern, spare_value=read.value)
            if part.output.layout.channels % LANES and (value := _spare_value(part, spares)):
                earlier = (own for x in part.inputs for own in spares.get(x, _Spare()).way)
                spares[part.output] = _Spare(value, tuple(dict.fromkeys([*earlier, operator])))


def _sums_channels(part: Operator) -> bool:
    match op := part.op:
        case ops.Reduce(function, axes):
            return function in ("sum", "mean", "prod") and part.inputs[0].rank - 1 in axes
        case ops.MatMul():
            return not op.transpose_left
    return isinstance(op, ops.Weighted) and not isinstance(op, ops.Depthwise)


def _spare_value(part: Operator, spares: dict[Tensor, _Spare]) -> float:
    def operand(x: Tensor) -> float:
        if x.data is not None and x.size == 1:
            return float(x.data.item())
        if x.layout.channels < part.output.layout.channels:
            return 1  # its one channel is repeated, and that holds an ordinary number
        return spares.get(x, _Spare()).value

    if isinstance(op := part.op, ops.Elementwise):
        with np.errstate(all="ignore"):
            operands = (np.float64(operand(x)) for x in part.inputs)
            return float(_ON_GPU[op.function](*operands, **op.parameters))
    values = [spares[x].value for x in part.inputs if x in spares and _keeps_lanes(part)]
    return max(values, key=lambda value: not math.isfinite(value), default=0)


def _keeps_lanes(part: Operator) -> bool:
    """Whether its kernel moves whole slices of four lanes."""
    x, output = part.inputs[0], part.output
    last, same_channels = x.rank - 1, x.layout.channels == output.layout.channels
    match op := part.op:
        case ops.Slice(start, step):
            return start[-1] % LANES == 0 and step[-1] == 1
        case ops.Transpose(permutation):
            return permutation[-1] == last
        case ops.Reduce(function, axes):
            return function not in ("max", "min") and last not in axes
        case ops.Pool(function):
            return function == "mean"
        case ops.Reshape():
            return x.layout == output.layout
    return same_channels and isinstance(op, ops.Depthwise | ops.Resize | ops.Pad | ops.Concat)
