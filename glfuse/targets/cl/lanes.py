"""Where the OpenCL back end lets the lanes past a tensor's last channel into real ones."""

import math
from dataclasses import replace
from functools import partial

from glfuse.faults.lanes import SPARE_LANES
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.layout import LANES, Array, Shape, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import Tensor
from glfuse.targets.cl.softmax import expose_softmaxes
from glfuse.targets.planner import lanes
from glfuse.targets.planner.operations import Opaque, Split, pad_of, padded

_IN_INPUTS = 0, 1, 2, 3  # what the kernel that converts an input leaves there


def follow_spare_lanes(state: Compilation) -> None:
    graph: Graph[Operator] = state.graph
    spares = lanes.spares_in(graph, _IN_INPUTS, _fills_with_data)
    lanes.note_sums(state, spares)
    expose_softmaxes(state, spares)
    for key in graph.walk():
        node = graph[key]
        if (pad := pad_of(node.op)) is None or not _appends_slices(node, pad):
            continue
        origin, channels = node.origins[0], node.inputs[0].shape[3]
        values = spares.get(node.inputs[0], lanes.Spare()).past(channels)
        values = values[: node.output.shape[3] - pad.before[3] - channels]
        if (values != pad.value).any() and state.trace.emulates(SPARE_LANES, node):
            message = f"{origin} takes the spare lanes after {channels} channels for its border"
            worst = float(max(values, key=abs))
            state.trace.record(Hazard(SPARE_LANES, origin, node.output, message, spare_value=worst))
            op = Opaque(partial(_padded_with_lanes, pad, values, node.output.shape))
            graph.replace(key, replace(node, op=op))


def _padded_with_lanes(
    pad: ops.Pad, values: Array, shape: Shape, builder: Builder, x: Tensor
) -> list[Tensor]:
    for value in values.tolist():
        x = builder.pad_end(x, with_size(x.shape, 3, x.shape[3] + 1), value)
    return [padded(builder, x, pad, shape)]


def _appends_slices(node: Operator, pad: ops.Pad) -> bool:
    """Whether it copies whole slices, of which the last reaches into the new channels."""
    (batch, _, _, old), (new_batch, _, _, new) = node.inputs[0].shape, node.output.shape
    first, _, _, before = pad.before
    is_even = node.op is not pad or new_batch - batch == 2 * first
    is_slicewise = pad.mode == "constant" and before % LANES == 0 and is_even
    return is_slicewise and math.isfinite(pad.value) and old % LANES > 0 and new > before + old


def _fills_with_data(node: Operator) -> bool:
    """Whether its kernel leaves values of real channels in the spare lanes."""
    old, new = node.inputs[0].shape[3], node.output.shape[3]
    match op := node.op:
        case ops.Slice(start, step):
            return start[3] + new < old or step[3] > 1 or start[3] % LANES > 0
        case Split():
            return op.axis == 3
        case ops.Concat():
            return op.axis == 3 and new > LANES
        case ops.Reduce():
            return 3 in op.axes and old > 1
    return node.label == "tile"
