"""The kernel for a SOFTMAX of few rows takes the exponential of the spare lanes too.

It multiplies that by 0, which does not clear an infinity, and leaves it in the result's lanes.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from glfuse.faults.lanes import SOFTMAX_SPARE_LANES
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph
from glfuse.ir.layout import LANES, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import FLOAT32, LARGEST_HALF, Tensor
from glfuse.targets.planner.lanes import Spare, sums_channels
from glfuse.targets.planner.operations import Opaque

_MOST_ROWS = 256
_LARGEST_EXPONENT = math.log(np.finfo(FLOAT32).max)


def expose_softmaxes(state: Compilation, spares: Mapping[Tensor, Spare]) -> None:
    graph: Graph[Operator] = state.graph
    exposed = {key: graph[key] for key in graph.walk() if _is_exposed(graph[key])}
    for key, node in exposed.items():
        source = graph.producer(node.inputs[0])
        before = exposed[source].inputs if source in exposed else ()
        x = (*before, *node.inputs)[0]
        spare = spares.get(x, Spare())
        if spare.lanes.ndim > 1:  # they are as harmless as the real channels
            continue
        message = f"{node.origins[0]} takes the exponential of the lanes after its last channel"
        if state.trace.hazard(SOFTMAX_SPARE_LANES, node, message):
            highest = float(np.nan_to_num(spare.past(x.shape[3]), nan=math.inf).max())
            lane = min(highest, float(np.finfo(FLOAT32).max))
            is_summed = any(sums_channels(graph[reader]) for reader in _first_readers(graph, node))
            op = Opaque(partial(_with_lane, lane, state.options.fp16 and is_summed))
            graph.replace(key, replace(node, op=op, inputs=(*node.inputs, *before)))


def _first_readers(graph: Graph[Operator], node: Operator) -> list[int]:
    """Those that have its result as their first operand."""
    return [key for key in graph.consumers(node.output) if graph[key].inputs[0] is node.output]


def _is_exposed(node: Operator) -> bool:
    _, height, width, channels = node.output.shape
    has_few_rows = height * width <= min(channels, _MOST_ROWS)
    return isinstance(node.op, ops.Softmax) and has_few_rows and channels % LANES > 0


def _with_lane(
    lane: float, is_summed_half: bool, builder: Builder, x: Tensor, *before: Tensor
) -> list[Tensor]:
    """If `x` is a softmax itself, the `lane` is that of the logits `before` it.

    A lane that is too large for a half makes NaN of a sum that follows, and here of the row itself.
    """

    def above_row(value: Tensor | float, rows: Tensor) -> Tensor:
        return builder.elementwise("subtract", value, largest_of(rows))

    def largest_of(rows: Tensor) -> Tensor:
        return builder.emit(ops.Reduce("max", (3,)), [rows], with_size(rows.shape, 3, 1))

    value: Tensor | float = lane
    for logits in before:
        ratio = builder.elementwise("exp", above_row(lane, logits))
        value = builder.elementwise("mul", ratio, largest_of(x))
    result, exponent = builder.emit(ops.Softmax(), [x], x.shape), above_row(value, x)
    overflows = builder.elementwise("greater", exponent, _LARGEST_EXPONENT)
    if is_summed_half:
        stored = builder.elementwise(
            "add", exponent, builder.elementwise("log", largest_of(result))
        )
        is_infinite = builder.elementwise("greater", stored, math.log(LARGEST_HALF))
        overflows = builder.elementwise("logical_or", overflows, is_infinite)
    return [builder.elementwise("select", overflows, math.nan, result)]
