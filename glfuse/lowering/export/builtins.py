"""The TFLite operator for each operation that lowering leaves."""

from typing import Any

import numpy as np
import numpy.typing as npt
from ai_edge_litert import schema_py_generated as schema

from glfuse.editing.editor import options
from glfuse.ir import ops
from glfuse.ir.graph import BrokenGraph
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import INT32, Tensor
from glfuse.lowering.file_ops import Builtin
from glfuse.lowering.rewriting import floats
from glfuse.lowering.rules.functions import RELUS

Call = tuple[Builtin, list[Tensor]]  # an operator, and its operands

_RENAMED = {"sigmoid": "LOGISTIC", "squared_diff": "SQUARED_DIFFERENCE", "subtract": "SUB"}
_WITH_OPTIONS = ("ADD", "DIV", "MUL", "SUB")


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
        case ops.Tile():
            times = [new // old for new, old in zip(shape, x.shape, strict=True)]
            return Builtin("TILE"), [x, whole_numbers(times)]
        case ops.Concat(axis):
            return Builtin("CONCATENATION", options("Concatenation", axis=axis)), [*node.inputs]
        case ops.SpaceToDepth((block, _)):
            return Builtin("SPACE_TO_DEPTH", options("SpaceToDepth", blockSize=block)), [x]
        case ops.DepthToSpace((block, _)):
            return Builtin("DEPTH_TO_SPACE", options("DepthToSpace", blockSize=block)), [x]
        case ops.Softmax():
            return Builtin("SOFTMAX", options("Softmax", beta=1.0)), [x]
        case ops.Reduce("mean", axes):
            return Builtin("MEAN", options("Reducer", keepDims=True)), [x, whole_numbers(axes)]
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
            return Builtin("DEQUANTIZE", version=1 if x.dtype == np.uint8 else 2), [x]
        case "clamp":
            return Builtin(RELUS[op.parameters["low"], op.parameters["high"]]), [x]
        case "leaky_relu":
            return Builtin("LEAKY_RELU", options("LeakyRelu", **op.parameters)), [x]
        case "gelu" | "gelu_tanh":
            return Builtin("GELU", options("Gelu", approximate=op.function != "gelu")), [x]
        case "prelu":
            slopes = node.inputs[1].data
            assert slopes is not None
            return Builtin("PRELU"), [x, floats(np.resize(slopes, (1, 1, x.shape[3])))]
    name = _RENAMED.get(op.function, op.function.upper())
    table = options(name.title()) if name in _WITH_OPTIONS else None
    return Builtin(name, table), list(map(_as_operand, node.inputs))


def _as_operand(x: Tensor) -> Tensor:
    """The delegate takes a constant for a number or a row only if it has one axis."""
    is_row = x.data is not None and x.size == (x.shape or (1,))[-1]
    return floats(x.data.ravel()) if x.data is not None and is_row else x


def _slice(op: ops.Slice, node: Operator) -> Call:
    x, shape = node.inputs[0], node.output.shape
    steps = [step if size > 1 else 1 for step, size in zip(op.step, shape, strict=True)]
    if set(steps) == {1}:
        return Builtin("SLICE"), [x, whole_numbers(op.start), whole_numbers(shape)]
    ends = np.add(op.start, np.subtract(shape, 1) * steps) + 1
    bounds = map(whole_numbers, (op.start, ends, steps))
    return Builtin("STRIDED_SLICE", options("StridedSlice")), [x, *bounds]


def _pad(op: ops.Pad, node: Operator) -> Call:
    x = node.inputs[0]
    after = np.subtract(node.output.shape, x.shape) - op.before
    amounts = whole_numbers(np.stack([op.before, after], axis=1))
    if op.mode == "reflect":
        return Builtin("MIRROR_PAD", options("MirrorPad")), [x, amounts]
    if op.value:
        return Builtin("PADV2"), [x, amounts, floats([op.value])]
    return Builtin("PAD"), [x, amounts]


def _resize(op: ops.Resize) -> Builtin:
    fields = {"alignCorners": op.align_corners, "halfPixelCenters": op.half_pixel_centers}
    if op.method == "bilinear":
        version = 3 if op.half_pixel_centers else 1
        return Builtin("RESIZE_BILINEAR", options("ResizeBilinear", **fields), version)
    version = 3 if any(fields.values()) else 1
    return Builtin("RESIZE_NEAREST_NEIGHBOR", options("ResizeNearestNeighbor", **fields), version)
