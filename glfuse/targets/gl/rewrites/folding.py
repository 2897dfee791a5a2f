"""Folds a scalar or per-channel constant into the weights next to it."""

from dataclasses import replace

import numpy as np

from glfuse.faults.weighted import SCALE_FOLDED_WRONGLY
from glfuse.ir import ops
from glfuse.ir.deferred import deferred
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array, Shape
from glfuse.ir.ops import Operator
from glfuse.ir.trace import Refusal, Trace
from glfuse.targets.gl.rewrites.edits import absorb_follower, absorb_leader
from glfuse.targets.gl.walk import walk_pairs

PASS = "fold_constant"


def _per_channel(node: Operator, function: str) -> Array | None:
    op, channels = node.op, node.inputs[0].shape[-1]
    if not isinstance(op, ops.WithConstant) or op.function != function or op.kind == "full":
        return None
    return np.resize(op.constant, channels) if node.output.shape[-1] == channels else None


def _note_widening(scaling: Operator, layer: Operator, first: Operator, trace: Trace) -> None:
    """A MUL that repeats one channel is folded too, and the layer then has too few weights."""
    op = scaling.op
    if not (isinstance(op, ops.WithConstant) and op.function == "mul" and op.kind != "full"):
        return
    is_folded = isinstance(layer.op, ops.Weighted) and trace.engine in SCALE_FOLDED_WRONGLY.engines
    if is_folded and scaling.inputs[0].shape[-1] < scaling.output.shape[-1]:
        message = f"{scaling} is folded into {layer}, though it makes several channels of one"
        trace.hazard(SCALE_FOLDED_WRONGLY, first, message, Effect.BROKEN_MEMORY)


def _scaled(weights: Array, factors: Array) -> Array:
    dtype = np.result_type(weights.dtype, factors.dtype)
    return deferred(weights.shape, dtype, np.multiply, weights, factors)


def met_by_weights(constant: Array, shape: Shape) -> Array:
    """The value of an input channel that each weight meets, whatever the grouping."""
    channels, _, _, depth = shape
    groups = constant.reshape(-1, depth)
    rows = deferred((channels, depth), groups.dtype, np.repeat, groups, channels // len(groups), 0)
    return rows[:, None, None]


def _added_to_bias(terms: Array, bias: Array | None) -> Array:
    return np.asarray(terms.sum((1, 2, 3)) + (0 if bias is None else bias))


def fold_following(function: str, graph: Graph[Operator], trace: Trace) -> None:
    def rewrite(first: int, second: int) -> bool:
        a, b = graph[first], graph[second]
        op, constant = a.op, _per_channel(b, function)
        if function == "mul":
            _note_widening(b, a, a, trace)
        if constant is None or not isinstance(op, ops.Weighted):
            return False
        if not trace.decide(PASS, f"{b} is folded into the weights of {a}", a, b):
            return False
        if function == "add":
            op = replace(op, bias=constant if op.bias is None else op.bias + constant)
        else:
            bias = None if op.bias is None else op.bias * constant
            op = replace(op, weights=_scaled(op.weights, constant[:, None, None, None]), bias=bias)
        absorb_follower(graph, trace, first, second, op)
        return True

    walk_pairs(graph, rewrite)


def fold_preceding(function: str, graph: Graph[Operator], trace: Trace) -> None:
    def rewrite(first: int, second: int) -> bool:
        a, b = graph[first], graph[second]
        op, constant = b.op, _per_channel(a, function)
        if function == "mul":
            _note_widening(a, b, a, trace)
        if constant is None or not isinstance(op, ops.Weighted):
            return False
        if function == "add" and not isinstance(op, ops.Convolution):
            return False
        verdict: Refusal | str = f"{a} is folded into the weights of {b}"
        if function == "add" and op.window.is_padded:
            verdict = Refusal("padded", f"{b} pads with zeros, to which {a} must not add")
        channels, _, _, depth = op.weights.shape
        is_grouped = isinstance(op, ops.Convolution) and depth < len(constant)
        has_fault = is_grouped and trace.engine in SCALE_FOLDED_WRONGLY.engines
        if has_fault and function == "add":
            verdict = Refusal("grouped", f"{b} has groups")
        if not trace.decide(PASS, verdict, a, b):
            return False
        if has_fault and (constant != constant[0]).any():
            message = f"every group of {b} gets the factors of {a} that are meant for the first"
            trace.hazard_of_decision(SCALE_FOLDED_WRONGLY, a, message, origin=a.last_origin)
            constant = np.resize(constant[:depth], len(constant))
        scaled = _scaled(op.weights, met_by_weights(constant, op.weights.shape))
        if function == "add":
            bias = deferred((channels,), scaled.dtype, _added_to_bias, scaled, op.bias)
            op = replace(op, bias=bias)
        else:
            op = replace(op, weights=scaled)
        absorb_leader(graph, trace, first, second, op)
        return True

    walk_pairs(graph, rewrite)
