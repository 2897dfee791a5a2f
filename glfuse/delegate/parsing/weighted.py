"""How the delegate reads the operators that have weights."""

from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.ir import ops
from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.trace import Trace


def convert(node: Operator, operator: FileOperator, trace: Trace) -> Operator:
    op, (x, *others) = node.op, node.inputs
    _, height, width, channels = x.shape if x.data is None else (1, 0, 0, 0)
    match op:
        case ops.MatMul() if others[0].data is not None and others[0].rank == 2:
            return replace(node, inputs=(x,), op=_as_pointwise(op, others[0].data, node, trace))
        case ops.MatMul():
            op = ops.Unrunnable("batched_matmul", "its second operand is not a constant matrix")
        case ops.FullyConnected() if op.weights.shape[3] != channels:
            reason = f"its input has {channels} channels, and its weights {op.weights.shape[3]}"
            op = ops.Unrunnable(op.label, reason)
        case ops.FullyConnected() if height * width > 1:
            op = ops.Convolution(op.weights, op.bias)
        case ops.Convolution() if not op.was_sparse and op.weights.shape[::3] == (channels, 1):
            op = ops.Depthwise(op.weights, op.bias, op.window)
        case ops.TransposedConvolution() if operator.origin.name == "TRANSPOSE_CONV":
            if operator.options.padding == schema.Padding.SAME:
                op = _padded_from_input(op, node, trace)
    return replace(node, op=op)


def _as_pointwise(op: ops.MatMul, matrix: Array, node: Operator, trace: Trace) -> ops.Op:
    """Quirk: it never transposes. What the real one then reads past its weights is zero here."""
    depth, channels = node.inputs[0].shape[-1], node.output.shape[3]
    if op != ops.MatMul():
        message, misfits = f"{node} ignores adj_x and adj_y", matrix.shape != (depth, channels)
        trace.fault("matmul_transpose_ignored", node, message, predicted=misfits)
    missing = max(depth - matrix.shape[0], 0), max(channels - matrix.shape[1], 0)
    weights = np.pad(matrix, [(0, count) for count in missing])[:depth, :channels]
    return ops.Convolution(weights.T[:, None, None], None)


def same_padding(window: ops.Window, sides: Shape) -> Shape:
    """The rows and the columns that SAME adds to a map of these sides."""
    axes = zip(window.size, sides, window.stride, strict=True)
    return tuple(max(taps - (size - 1) % stride - 1, 0) for taps, size, stride in axes)


def _padded_from_input(op: ops.TransposedConvolution, node: Operator, trace: Trace) -> ops.Op:
    """SAME padding as a forward convolution would need it over the input, not over the output."""
    top, left = (total // 2 for total in same_padding(op.window, node.inputs[0].shape[1:3]))
    if (top, left) != op.window.before:
        message = f"{node} pads its top and left by {(top, left)}, not {op.window.before}"
        trace.fault("transpose_conv_padding", node, f"{message}, so its result is shifted")
    return replace(op, window=replace(op.window, before=(top, left)))
