"""The operators that it claims, and then fails on. One of them stops the whole delegate."""

from collections.abc import Set

import numpy as np

from glfuse.ir import ops
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.parsing import miscounts, spread
from glfuse.targets.gl.support import is_real, is_stored
from glfuse.targets.planner.parsing.elementwise import BINARY

WITHOUT_KERNEL = "FLOOR", "FLOOR_DIV", "FLOOR_MOD"
_WITH_CONSTANT_PIECES = "CONCATENATION", "PACK"
_CONVOLUTIONS = "CONV_2D", "DEPTHWISE_CONV_2D"
_WEIGHTED = *_CONVOLUTIONS, "FULLY_CONNECTED", "TRANSPOSE_CONV"
_TWICE = "it takes the same tensor twice"


def reason_to_fail(
    operator: FileOperator, computed: Set[Tensor], sparse: Set[Tensor]
) -> str | None:
    name, operands = operator.origin.name, list(filter(None, operator.inputs))
    read = [x for x in operands if not is_stored(x, computed)]
    if name in WITHOUT_KERNEL:
        return f"the OpenCL back end has no kernel for {name}"
    if reason := next(filter(None, map(_unfit_tensor, (*read, *operator.outputs))), None):
        return reason
    if foreign := [part.op for part in operator.parts if isinstance(part.op, ops.Foreign)]:
        return foreign[0].reason
    if not sparse.isdisjoint(operands) and name not in _CONVOLUTIONS:
        return "only a convolution can take sparse weights"
    if name == "DEQUANTIZE" and not read:
        return None if operands[0].rank == 4 else "it unpacks a constant whose rank is not 4"
    if name == "DEQUANTIZE" and not operands[0].quantization:
        return "it unpacks half floats that are no constant"
    if name == "LSTM" and any(isinstance(part.op, ops.ReadVariable) for part in operator.parts):
        return "it keeps its state in variable tensors"
    if not read and name not in _WITH_CONSTANT_PIECES:
        return "it reads only constants"
    if name in _WEIGHTED:
        return _failing_layer(operator, operands, read)
    return _failing_operands(operator, operands, read)


def _unfit_tensor(tensor: Tensor) -> str | None:
    if tensor.is_per_axis:
        return "a tensor that is no constant has a scale for each channel"
    if not tensor.rank or not tensor.size:
        return "a tensor is a scalar or empty"
    if not is_real(tensor) and tensor.dtype.name not in ("bool", "int32"):
        return "it takes integers that were computed from shapes"
    return None


def _failing_layer(
    operator: FileOperator, operands: list[Tensor], read: list[Tensor]
) -> str | None:
    name = operator.origin.name
    x, weights = (operands[2 if name == "TRANSPOSE_CONV" else 0], operands[1])
    if read not in ([x], [x, weights], [weights, x]):
        return "its input is a constant, or its bias or its shape is computed"
    if x is weights:
        return _TWICE
    channels = spread(x.shape, 1)[3]
    if name == "FULLY_CONNECTED" and channels != weights.shape[-1]:
        return "its input's last axis is not as wide as its weights"
    if name == "CONV_2D" and weights in read and channels != weights.shape[3]:
        return "it has groups, and its weights are computed"
    if name == "DEPTHWISE_CONV_2D" and weights in read and channels != weights.shape[3]:
        return "it has a depth multiplier, and its weights are computed"
    return None


def _failing_operands(
    operator: FileOperator, operands: list[Tensor], read: list[Tensor]
) -> str | None:
    name, constants = operator.origin.name, [x for x in operands if x not in read]
    match name, operands:
        case "CONCATENATION" | "PACK", _ if any(x.rank != 4 for x in constants):
            return "it joins a constant whose rank is not 4"
        case "PACK", _ if _packs_one_tensor_twice(operator, read):
            return _TWICE
        case "BATCH_MATMUL", [left, right] if left in constants or (
            right in constants and right.rank != 2
        ):
            return "its left operand is a constant, or its right one a constant of rank 3 or more"
        case "GATHER", [table, _] if table in constants:
            return "it looks values up in a constant"
        case "SELECT" | "SELECT_V2", _:
            return _failing_select(operands, read)
        case "PRELU", [x, slopes] if slopes in read or not _slopes_fit(x, slopes):
            return "its slopes are not a constant for each channel or for each element"
        case "TRANSPOSE", [x, _] if x.rank < 2:
            return "it transposes a vector"
        case "SLICE" | "STRIDED_SLICE", [x, *_] if read != [x]:
            return "its bounds are computed"
        case "SLICE" | "STRIDED_SLICE", [_, *bounds] if any(x.dtype != np.int32 for x in bounds):
            return "its bounds are not int32"
        case "STRIDED_SLICE", _ if _miscounts(operator):
            return "a stride is negative, or a bound missing or out of range"
        case _, [a, b] if a is b and name not in ("ADD", "ADD_N", "MUL", *_WITH_CONSTANT_PIECES):
            return _TWICE
        case _ if name in BINARY and any(x.rank == 4 and x.shape[0] > 1 for x in constants):
            return "its constant has a batch"
    return None


def _packs_one_tensor_twice(operator: FileOperator, read: list[Tensor]) -> bool:
    """A piece that has to be reshaped is a tensor of its own."""
    result = operator.outputs[0]
    axis = operator.options.axis % result.rank
    piece = spread((*result.shape[:axis], 1, *result.shape[axis + 1 :]), 1)
    return len(set(read)) < len(read) and spread(read[0].shape, 1) == piece


def _failing_select(operands: list[Tensor], read: list[Tensor]) -> str | None:
    condition, *branches = operands
    if condition not in read:
        return "its condition is a constant"
    for branch, ranks in zip(branches, ((4,), (3, 4)), strict=True):
        if branch not in read and branch.size > 1 and branch.rank not in ranks:
            return "a branch is a constant of rank below 4"
    return _TWICE if len(set(read)) < len(read) else None


def _slopes_fit(x: Tensor, slopes: Tensor) -> bool:
    _, *sides = spread(x.shape, 1)
    if slopes.shape[-1:] == (slopes.size,):
        return slopes.size == sides[2]
    return slopes.shape in (tuple(sides), (1, *sides))


def _miscounts(operator: FileOperator) -> bool:
    op, x = operator.parts[0].op if operator.parts else None, operator.inputs[0]
    if not isinstance(op, ops.Slice) or x is None:
        return False
    return miscounts(op, operator) or (x.rank == 3 and _miscounts_rows(operator, x, op))


def _miscounts_rows(operator: FileOperator, x: Tensor, op: ops.Slice) -> bool:
    """At rank 3 it applies the first bounds to a height of 1, and leaves the batch whole."""
    begin, end = (int(t.data[0]) for t in operator.inputs[1:3] if t and t.data is not None)
    begin = 0 if operator.options.beginMask & 1 else begin + (begin < 0)
    end = 1 if operator.options.endMask & 1 else end + (end < 0)
    return len(range(begin, end, op.step[0])) != 1 or operator.outputs[0].shape[0] != x.shape[0]
