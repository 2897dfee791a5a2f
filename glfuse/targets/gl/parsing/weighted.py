"""How the delegate reads the operators that have weights."""

from dataclasses import replace

from ai_edge_litert import schema_py_generated as schema

from glfuse.faults.padding import TRANSPOSE_CONV_PADDING
from glfuse.faults.weighted import MATMUL_TRANSPOSE_IGNORED
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.deferred import zero_padded
from glfuse.ir.fault import Effect
from glfuse.ir.layout import Shape
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.trace import Trace

_CUSTOM_SAME = 1  # the padding that a custom operator's options start with


def has_same_padding(operator: FileOperator) -> bool:
    if isinstance(operator.options, bytes):
        return int.from_bytes(operator.options[:4], "little") == _CUSTOM_SAME
    return bool(operator.options.padding == schema.Padding.SAME)


def convert(node: Operator, operator: FileOperator, trace: Trace) -> Operator:
    op, x = node.op, node.inputs[0]
    _, height, width, channels = x.shape if x.data is None else (1, 0, 0, 0)
    match op:
        case ops.FullyConnected() if op.weights.shape[3] != channels:
            op = ops.Unrunnable(op.label, "its input's last axis is not as wide as its weights")
        case ops.FullyConnected() if height * width > 1:
            op = ops.Convolution(op.weights, op.bias)
        case ops.Convolution() if not op.was_sparse and op.weights.shape[::3] == (channels, 1):
            op = ops.Depthwise(op.weights, op.bias, op.window)
        case ops.TransposedConvolution() if operator.origin.name == "TRANSPOSE_CONV":
            if has_same_padding(operator):
                op = _padded_from_input(op, node, trace)
    return replace(node, op=op)


def matrix_product(op: ops.MatMul, node: Operator, trace: Trace) -> list[Operator]:
    """A pointwise convolution.

    Quirk: it never transposes. What the real one then reads past its weights is zero here.
    """
    x, matrix = node.inputs[0], node.inputs[1].data
    if matrix is None or matrix.ndim != 2:
        reason = "its second operand is not a constant matrix"
        return [replace(node, op=ops.Unrunnable("batched_matmul", reason))]
    builder, channels = Builder.replacing(node), node.output.shape[3]
    fits = matrix.shape == (x.shape[-1], channels)
    effect = Effect.WRONG_NUMBERS if fits else Effect.BROKEN_MEMORY
    message = f"{node} ignores adj_x and adj_y"
    if op != ops.MatMul() and not trace.hazard(MATMUL_TRANSPOSE_IGNORED, node, message, effect):
        matrix = matrix.T if op.transpose_right else matrix
        x = builder.transpose(x, (0, 1, 3, 2)) if op.transpose_left else x
    depth = x.shape[-1]
    weights = zero_padded(matrix[:depth, :channels], (depth, channels))
    pointwise = ops.Convolution(weights.T[:, None, None], None)
    return [*builder.nodes, replace(node, inputs=(x,), op=pointwise)]


def same_padding(window: ops.Window, sides: Shape) -> Shape:
    """The rows and the columns that SAME adds to a map of these sides."""
    axes = zip(window.size, sides, window.stride, strict=True)
    return tuple(max(taps - (size - 1) % stride - 1, 0) for taps, size, stride in axes)


def _padded_from_input(op: ops.TransposedConvolution, node: Operator, trace: Trace) -> ops.Op:
    """SAME padding as a forward convolution would need it over the input, not over the output."""
    top, left = (total // 2 for total in same_padding(op.window, node.inputs[0].shape[1:3]))
    if (top, left) != op.window.before:
        message = f"{node} pads its top and left by {(top, left)}, not {op.window.before}"
        if not trace.hazard(TRANSPOSE_CONV_PADDING, node, f"{message}, so its result is shifted"):
            return op
    return replace(op, window=replace(op.window, before=(top, left)))
