"""The delegate's graph rewrites. Each is one pass of its own, and none is repeated."""

from dataclasses import replace

import numpy as np

from glfuse.faults.fusion import DUPLICATE_INPUT
from glfuse.faults.padding import PAD_MERGED_INTO_POOL
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph
from glfuse.ir.layout import with_size
from glfuse.ir.ops import Operator
from glfuse.ir.trace import Refusal, Trace
from glfuse.targets.gl.rewrites.edits import absorb_follower, absorb_leader, bypass
from glfuse.targets.gl.walk import walk_pairs


def _is_no_op(node: Operator, kind: type[ops.Op]) -> bool:
    if isinstance(node.op, ops.Slice) and set(node.op.step) != {1}:
        return False  # even along an axis of size 1, where the step cannot matter
    return isinstance(node.op, kind) and [t.shape for t in node.inputs] == [node.output.shape]


def drop_no_ops(kind: type[ops.Op], graph: Graph[Operator], trace: Trace) -> None:
    """A resize or a concat goes only as the second of a pair; the others wherever they stand."""
    drop = _drop_following if kind in (ops.Resize, ops.Concat) else _drop_each
    drop(kind, graph, trace)


def _drop_following(kind: type[ops.Op], graph: Graph[Operator], trace: Trace) -> None:
    def rewrite(first: int, second: int) -> bool:
        a, b = graph[first], graph[second]
        if not _is_no_op(b, kind) or len(a.outputs) > 1:
            return False
        if applied := trace.decide("drop_no_op", f"{b} changes nothing", a, b):
            absorb_follower(graph, trace, first, second, a.op)
        return applied

    walk_pairs(graph, rewrite)


def _drop_each(kind: type[ops.Op], graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        node = graph[key]
        if not _is_no_op(node, kind):
            continue
        source, verdict = node.inputs[0], f"{node} changes nothing"
        producer = graph.producer(source)
        if not graph.is_output(node.output):
            if trace.decide("drop_no_op", verdict, node):
                _bypass_unless_duplicating(graph, trace, key)
        elif kind is ops.Slice and producer is not None and graph.consumer_count(source) == 1:
            if trace.decide("drop_no_op", verdict, graph[producer], node):
                absorb_follower(graph, trace, producer, key, graph[producer].op)
        else:
            trace.decide(
                "drop_no_op", Refusal("model_output", f"{node} writes a model output"), node
            )


def _bypass_unless_duplicating(graph: Graph[Operator], trace: Trace, key: int) -> None:
    node = graph[key]
    for reader in map(graph.__getitem__, graph.consumers(node.output)):
        if node.inputs[0] in reader.inputs:
            message = f"dropping {node} gives {reader} the tensor {node.inputs[0].name!r} twice"
            trace.hazard_of_decision(
                DUPLICATE_INPUT, node, message, Effect.NO_START, needs=[reader]
            )
            return
    bypass(graph, key)


def concat_to_pad(graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        node = graph[key]
        if not isinstance(node.op, ops.Concat) or len(node.inputs) != 2 or not node.op.axis:
            continue
        for zeros, x in (node.inputs, node.inputs[::-1]):
            if zeros.data is not None and not np.any(zeros.data):
                axis = node.op.axis
                amount = (node.output.shape[axis] - x.shape[axis]) * (zeros is node.inputs[0])
                if trace.decide("concat_to_pad", f"{node} only adds zeros", node):
                    pad = ops.Pad(with_size((0,) * 4, axis, amount))
                    graph.replace(key, Operator.of(pad, [x], node.output, node))


def convolution_to_fully_connected(graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        node = graph[key]
        if not isinstance(op := node.op, ops.Convolution) or op.was_sparse:
            continue
        is_dense = op.window.is_pointwise and node.inputs[0].shape[1:] == (
            1,
            1,
            op.weights.shape[3],
        )
        if is_dense and trace.decide("to_fully_connected", f"{node} sees a 1x1 map", node):
            dense = ops.FullyConnected(op.weights, op.bias)
            graph.replace(key, Operator.of(dense, node.inputs, node.output, node))


def merge_pads(kind: type[ops.Op], graph: Graph[Operator], trace: Trace) -> None:
    def rewrite(first: int, second: int) -> bool:
        pad, node = graph[first], graph[second]
        op, amounts = node.op, ops.zero_border(pad)
        if not amounts or not isinstance(op, kind) or not isinstance(op, ops.Weighted | ops.Pool):
            return False
        if not trace.decide("merge_pad", f"{node} pads by itself", pad, node):
            return False
        merged = replace(op, window=op.window.padded_by(*amounts))
        if isinstance(merged, ops.Pool) and any(amounts[0] + amounts[1]):
            _note_padded_pool(merged, pad, node, trace)
        absorb_leader(graph, trace, first, second, merged)
        return True

    walk_pairs(graph, rewrite)


def _note_padded_pool(op: ops.Pool, pad: Operator, node: Operator, trace: Trace) -> None:
    (top, left), (height, width) = op.window.before, op.window.size
    effect, outcome = Effect.WRONG_NUMBERS, "skips the border instead of reading zeros"
    if op.function == "max" and (top > height or left > width):
        effect, outcome = Effect.NO_START, "rejects a border that is larger than its window"
    message = f"{pad} is merged into {node}, which {outcome}"
    trace.hazard_of_decision(PAD_MERGED_INTO_POOL, node, message, effect)
