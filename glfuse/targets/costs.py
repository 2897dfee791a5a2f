"""What a model costs to run, counted from its shapes. These are estimates, and not timings."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from glfuse.ir import ops
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.plan import Plan

TRIP_TO_CPU = 1 << 26  # the work that a GPU could do while it waits for the CPU once

_BYTES_PER_VALUE = 4
_CPU_SLOWNESS = 8


class Costs(NamedTuple):
    multiply_adds: int
    bytes_moved: int  # read and written in fp32, with no operators fused

    @property
    def work(self) -> int:
        return self.multiply_adds + self.bytes_moved


def cost_of_plan(model: Model, plan: Plan) -> int | None:
    """The work of one run, with the plan's split and fusion. None if a blocker stops the engine."""
    if any(hazard.is_fatal and hazard.fault.is_blocker for hazard in plan.trace.hazards):
        return None
    on_gpu = [node for node in model.graph if node.origins[0] not in plan.on_cpu]
    on_cpu = [node for node in model.graph if node.origins[0] in plan.on_cpu]
    weights = sum(node.op.weights.size for node in on_gpu if isinstance(node.op, ops.Weighted))
    moved = weights * _BYTES_PER_VALUE + sum(map(plan.tensor_bytes_moved, plan.dispatches))
    waiting = TRIP_TO_CPU if plan.on_cpu else 0
    return costs_of(on_gpu).multiply_adds + moved + _CPU_SLOWNESS * costs_of(on_cpu).work + waiting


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
