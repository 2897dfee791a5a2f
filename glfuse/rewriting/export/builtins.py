"""The TFLite operator for each operation that lowering leaves."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt
from ai_edge_litert import schema_py_generated as schema

from glfuse.ir import ops
from glfuse.ir.gather import Gather
from glfuse.ir.graph import BrokenGraph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, INT32, Tensor
from glfuse.module.operators import Builtin
from glfuse.module.tables import options
from glfuse.rewriting.constants import stored_like
from glfuse.rewriting.rule import floats

Call = tuple[Builtin, list[Tensor]]  # an operator, and its operands

RELUS: dict[tuple[float, float], str] = {
    (0, math.inf): "RELU",
    (0, 6): "RELU6",
    (-1, 1): "RELU_N1_TO_1",
}

_RENAMED = {
    "select": "SELECT_V2",
    "sigmoid": "LOGISTIC",
    "squared_diff": "SQUARED_DIFFERENCE",
    "subtract": "SUB",
}
_WITH_OPTIONS = ("ADD", "DIV", "MUL", "SUB")
_REDUCTIONS = {
    "max": "REDUCE_MAX",
    "mean": "MEAN",
    "min": "REDUCE_MIN",
    "prod": "REDUCE_PROD",
    "sum": "SUM",
}
_OF_BOOLEANS = {"max": "REDUCE_ANY", "min": "REDUCE_ALL"}


def whole_numbers(values: npt.ArrayLike) -> Tensor:
    return Tensor.constant(np.array(values, INT32))


def window_fields(window: ops.Window) -> dict[str, Any]:
    """Lowering pads a window only as the file did, and a file knows SAME and VALID."""
    padding = schema.Padding.SAME if window.is_padded else schema.Padding.VALID
    return {"padding": padding, "strideH": window.stride[0], "strideW": window.stride[1]}


def call_of(node: Operator) -> Call:
    x, shape = node.inputs[0], node.output.shape
    match op := node.op:
        case ops.Elementwise():
            return _elementwise(op, node)
        case ops.Reshape():
            table = options("Reshape", newShape=list(shape))
            return Builtin("RESHAPE", table), [x, whole_numbers(shape)]
        case ops.Slice():
            return _slice(op, node)
        case ops.Pad():
            return _pad(op, node)
        case ops.Tile() if x.rank == len(shape):
            times = [new // old for new, old in zip(shape, x.shape, strict=True)]
            return Builtin("TILE"), [x, whole_numbers(times)]
        case ops.Concat(axis):
            return Builtin("CONCATENATION", options("Concatenation", axis=axis)), [*node.inputs]
        case ops.Transpose(permutation):
            return Builtin("TRANSPOSE"), [x, whole_numbers(permutation)]
        case Gather() if op == Gather.along(x.shape, axis := op.start_index_map[0], 1):
            return Builtin("GATHER", options("Gather", axis=axis)), [*node.inputs]
        case ops.MatMul(left, right):
            table = options("BatchMatMul", adjX=left, adjY=right)
            return Builtin("BATCH_MATMUL", table), [*node.inputs]
        case ops.CumulativeSum(axis, exclusive, reverse):
            table = options("Cumsum", exclusive=exclusive, reverse=reverse)
            return Builtin("CUMSUM", table), [x, whole_numbers(axis)]
        case ops.SpaceToDepth((block, _)):
            return Builtin("SPACE_TO_DEPTH", options("SpaceToDepth", blockSize=block)), [x]
        case ops.DepthToSpace((block, _)):
            return Builtin("DEPTH_TO_SPACE", options("DepthToSpace", blockSize=block)), [x]
        case ops.Softmax(beta, logarithm=False):
            return Builtin("SOFTMAX", options("Softmax", beta=beta)), [x]
        case ops.Reduce(function, axes):
            name = (_OF_BOOLEANS if x.dtype == BOOL else _REDUCTIONS)[function]
            table = options("Reducer", keepDims=len(shape) == x.rank)
            return Builtin(name, table), [x, whole_numbers(axes)]
        case ops.Pool(function, window):
            sides = {"filterHeight": window.size[0], "filterWidth": window.size[1]}
            table = options("Pool2D", **sides, **window_fields(window))
            return Builtin("MAX_POOL_2D" if function == "max" else "AVERAGE_POOL_2D", table), [x]
        case ops.Resize():
            return _resize(op), [x, whole_numbers(shape[1:3])]
    raise BrokenGraph(f"after lowering: no operator computes {node}")


def _elementwise(op: ops.Elementwise, node: Operator) -> Call:
    x = node.inputs[0]
    match op.function:
        case "copy" if node.output.quantization:
            return Builtin("QUANTIZE"), [x]
        case "copy":
            return Builtin("DEQUANTIZE"), [x]
        case "clamp" if (op.parameters["low"], op.parameters["high"]) in RELUS:
            return Builtin(RELUS[op.parameters["low"], op.parameters["high"]]), [x]
        case "leaky_relu":
            return Builtin("LEAKY_RELU", options("LeakyRelu", **op.parameters)), [x]
        case "gelu" | "gelu_tanh":
            return Builtin("GELU", options("Gelu", approximate=op.function != "gelu")), [x]
        case "prelu" if (slopes := node.inputs[1]).data is not None and _is_row(slopes):
            shape = (1, 1, x.shape[-1])[-max(x.rank - 1, 1) :] if x.rank else ()
            return Builtin("PRELU"), [x, stored_like(floats(np.resize(slopes.data, shape)), x)]
    name = _RENAMED.get(op.function, op.function.upper())
    if name == "PRELU" or not hasattr(schema.BuiltinOperator, name):
        raise BrokenGraph(f"after lowering: no operator computes {node}")
    table = options(name.title()) if name in _WITH_OPTIONS else None
    return Builtin(name, table), [_as_operand(operand, node) for operand in node.inputs]


def _is_row(constant: Tensor) -> bool:
    return constant.size == (constant.shape or (1,))[-1]


def _as_operand(x: Tensor, node: Operator) -> Tensor:
    """The delegate takes a constant for a number or a row only if it has one axis."""
    ranks = (other.rank for other in node.inputs if other.data is None)
    if x.data is not None and _is_row(x) and 0 < node.output.rank == max(ranks, default=0):
        x = replace(x, shape=(x.size,), data=x.data.ravel(), index=None)
    return stored_like(x, node.output)


def _slice(op: ops.Slice, node: Operator) -> Call:
    x, shape = node.inputs[0], node.output.shape
    steps = [step if size > 1 else 1 for step, size in zip(op.step, shape, strict=True)]
    if min(steps, default=1) < 0:
        axes = [axis for axis, step in enumerate(steps) if step < 0]
        if x.shape != shape or axes[1:]:
            raise BrokenGraph(f"after lowering: no operator computes {node}")
        return Builtin("REVERSE_V2"), [x, whole_numbers(axes)]
    if set(steps) <= {1}:
        return Builtin("SLICE"), [x, whole_numbers(op.start), whole_numbers(shape)]
    ends = np.add(op.start, np.subtract(shape, 1) * steps) + 1
    bounds = map(whole_numbers, (op.start, ends, steps))
    return Builtin("STRIDED_SLICE", options("StridedSlice")), [x, *bounds]


def _pad(op: ops.Pad, node: Operator) -> Call:
    x = node.inputs[0]
    after = np.subtract(node.output.shape, x.shape) - op.before
    amounts = whole_numbers(np.stack([op.before, after], axis=1))
    if op.mode != "constant":
        table = options("MirrorPad", mode=getattr(schema.MirrorPadMode, op.mode.upper()))
        return Builtin("MIRROR_PAD", table), [x, amounts]
    if op.value:
        value = np.array([op.value], x.value_dtype)
        return Builtin("PADV2"), [x, amounts, Tensor("value", (1,), x.dtype, value, x.quantization)]
    return Builtin("PAD"), [x, amounts]


def _resize(op: ops.Resize) -> Builtin:
    fields = {"alignCorners": op.align_corners, "halfPixelCenters": op.half_pixel_centers}
    if op.method == "bilinear":
        return Builtin("RESIZE_BILINEAR", options("ResizeBilinear", **fields))
    return Builtin("RESIZE_NEAREST_NEIGHBOR", options("ResizeNearestNeighbor", **fields))
