"""Writes a planner's operations out as glfuse's own, with the faults that its trace records."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace

from glfuse.faults.lanes import SPARE_LANES
from glfuse.faults.operators import POOL_FLOOR
from glfuse.ir import ops
from glfuse.ir.builder import Builder, substituted
from glfuse.ir.graph import Graph
from glfuse.ir.layout import with_size
from glfuse.ir.ops import Operator
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.targets.planner.operations import (
    ROUNDING,
    FlooredPool,
    Opaque,
    Split,
    fitted,
    in_floats,
    pad_of,
    padded,
)


def written_out(plan: Plan) -> tuple[Graph[Operator], set[Tensor]]:
    """The graph, and those of its tensors that are the results of whole operations."""
    trace = plan.trace
    with_lanes = {hazard.tensor for hazard in trace.hazards if hazard.fault is SPARE_LANES}
    lost = {tensor: replace(tensor, index=None) for tensor in trace.lost_outputs}
    nodes: list[Operator] = []
    results: set[Tensor] = set()
    for operation in trace.stage_before("kernels").nodes:
        assert isinstance(operation, Operator)
        nodes += (substituted(node, lost) for node in _nodes_of(operation, with_lanes))
        results.update(lost.get(tensor, tensor) for tensor in operation.outputs)
    return Graph(plan.graph.inputs, _with_constant_outputs(plan), nodes), results


def _with_constant_outputs(plan: Plan) -> Sequence[Tensor]:
    """The delegate never sees an output that is stored in the file, but the caller gets it."""
    if plan.on_cpu:
        return plan.graph.outputs
    written, seen = iter(plan.graph.outputs), set(plan.counterparts.values())
    return [next(written) if x.data is None or x in seen else x for x in plan.outputs]


def _nodes_of(node: Operator, with_lanes: Container[Tensor]) -> list[Operator]:
    if isinstance(node.op, ops.Unrunnable):
        return [node]
    builder = Builder.replacing(node)
    results = _computed(builder, node)
    if node.output in with_lanes and node.label != "pad":  # it sums an infinity times 0
        results = [builder.elementwise("add", results[0], math.nan)]
    shaped = [builder.reshape(x, y.shape) for x, y in zip(results, node.outputs, strict=True)]
    return builder.finish(shaped, node.outputs)


def _computed(builder: Builder, node: Operator) -> Sequence[Tensor]:
    inputs, shape, dtype = node.inputs, node.output.shape, node.output.value_dtype
    if pad := pad_of(node.op):
        return [padded(builder, inputs[0], pad, shape)]
    match op := node.op:
        case Opaque():
            assert op.arithmetic, f"{node} has no arithmetic"
            return op.arithmetic(builder, *inputs)
        case Split(axis):
            return _pieces(builder, node, axis)
        case ops.WithConstant():
            constant = Tensor.constant(op.constant.astype(inputs[0].value_dtype, copy=False))
            operands = (constant, *inputs) if op.constant_first else (*inputs, constant)
            return [builder.emit(ops.Elementwise(op.function), operands, shape, dtype)]
        case ops.Elementwise() if node.label == ROUNDING:  # the tensor that it writes has the steps
            return [builder.elementwise("copy", *inputs)]
        case ops.Elementwise("add"):  # a pad of the channels may have been merged into it
            inputs = tuple(_with_channels(builder, x, shape[3]) for x in inputs)
        case FlooredPool():
            pooled = builder.emit(ops.Pool(op.function, op.window), inputs, shape)
            return [builder.elementwise("maximum", pooled, POOL_FLOOR)]
    types = [(tensor.shape, tensor.value_dtype) for tensor in node.outputs]
    return builder.emit_several(in_floats(op), inputs, types)


def _with_channels(builder: Builder, x: Tensor, channels: int) -> Tensor:
    return x if x.shape[3] == 1 else builder.pad_end(x, with_size(x.shape, 3, channels))


def _pieces(builder: Builder, node: Operator, axis: int) -> list[Tensor]:
    """A faulty rewrite may have given it other results than its pieces."""
    (x,), start, pieces = node.inputs, 0, []
    for piece in node.outputs:
        start = min(start, x.shape[axis] - 1)
        size = min(piece.shape[axis], x.shape[axis] - start)
        pieces.append(fitted(builder, builder.take(x, axis, start, size), piece.shape))
        start += size
    return pieces
