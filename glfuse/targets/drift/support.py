"""Which operators ML Drift claims. One that it declines is left to the CPU."""

from collections.abc import Set

import numpy as np

from glfuse.ir import ops
from glfuse.ir.layout import Shape
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.parsing import PARSERS
from glfuse.targets.drift.parsing.composites import COMPOSITES, composite_name
from glfuse.targets.gl.parsing import miscounts, spread
from glfuse.targets.gl.support import COMPARISONS, is_stored
from glfuse.targets.planner.parsing.elementwise import BINARY


def _names(text: str) -> set[str]:
    return set(text.split())


def _up_to(version: int, names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), version)


_NEWEST = {
    **_up_to(1, "CUMSUM PRELU RESHAPE SELECT SELECT_V2 TOPK_V2"),
    **_up_to(2, "ATAN2 CEIL COS ELU EXP FLOOR LOG LOGISTIC NEG ROUND RSQRT SIGN SIN SQRT SQUARE"),
    **_up_to(2, "DIV FLOOR_MOD POW SQUARED_DIFFERENCE SUB TANH LOGICAL_AND LOGICAL_NOT LOGICAL_OR"),
    **_up_to(2, "LEAKY_RELU RELU RELU6 RELU_N1_TO_1"),
    **_up_to(2, "AVERAGE_POOL_2D MAX_POOL_2D SPACE_TO_DEPTH STRIDED_SLICE"),
    **dict.fromkeys(COMPARISONS, 2),
    **_up_to(3, "FLOOR_DIV GELU RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV"),
    **_up_to(4, "LSTM MAXIMUM MINIMUM QUANTIZE SOFTMAX"),
    **_up_to(5, "ABS MIRROR_PAD PAD PADV2"),
    **_up_to(6, "ADD CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE"),
    **_up_to(8, "MUL SLICE"),
    **_up_to(9, "TRANSPOSE"),
    **_up_to(14, "FULLY_CONNECTED"),
}

_REALS = {"float32", "float16", "int8", "uint8"}
_SIGNED = {"int8", "int16", "int32"}
_INTEGERS = {*_SIGNED, "uint8", "uint16", "uint32"}
_OF_ANY_TYPE = _names(
    "BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE REVERSE_V2 "
    "SELECT SELECT_V2 SLICE STRIDED_SLICE TRANSPOSE"
)
_OF_INTEGERS = _names(
    "ABS ADD ATAN2 COS DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL NEG REDUCE_MAX REDUCE_MIN "
    "REDUCE_PROD RIGHT_SHIFT SIGN SIN SUB SUM TILE"
)
_LOGICAL = _names("BITWISE_XOR LOGICAL_AND LOGICAL_NOT LOGICAL_OR")
# The types that an operator may read, and those that it may write.
_TYPES = {
    **dict.fromkeys(_OF_ANY_TYPE, 2 * ({*_REALS, *_INTEGERS, "bool", "bfloat16"},)),
    **dict.fromkeys(_OF_INTEGERS, 2 * (_REALS | _SIGNED,)),
    **dict.fromkeys(_LOGICAL, 2 * ({*_SIGNED, "bool"},)),
    **dict.fromkeys(COMPARISONS, ({*_REALS, *_INTEGERS, "bool"}, {"bool"})),
    **dict.fromkeys(("REDUCE_ALL", "REDUCE_ANY"), 2 * ({"bool"},)),
    **dict.fromkeys(("EMBEDDING_LOOKUP", "ONE_HOT"), ({*_REALS, "int32"}, _REALS)),
    "ARG_MAX": ({*_REALS, "int32"}, {"int32"}),
    "TOPK_V2": (_REALS, {*_REALS, "int32"}),
}

# All their operands but the first have to be stored in the file.
_WITH_STORED_OPERANDS = _names(
    "ARG_MAX CUMSUM MEAN MIRROR_PAD ONE_HOT PAD PADV2 PRELU REDUCE_ALL REDUCE_ANY REDUCE_MAX "
    "REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE "
    "SPLIT_V STRIDED_SLICE SUM TILE TOPK_V2 TRANSPOSE"
)
_CLAIMED_ON_CONSTANTS = _names(
    "ADD_N CONCATENATION DEQUANTIZE PACK PAD SELECT SELECT_V2 STRIDED_SLICE"
)
_WITH_INT32 = _names("ARG_MAX MIRROR_PAD PAD PADV2 SLICE STRIDED_SLICE TRANSPOSE")
_OF_RESOURCES = _names("CALL_ONCE IF READ_VARIABLE STABLEHLO_COMPOSITE WHILE")
_MASKS = "ellipsisMask", "newAxisMask", "shrinkAxisMask"


def is_folded(operator: FileOperator, computed: Set[Tensor]) -> bool:
    """Whether it takes the result for a constant of the file."""
    source = operator.inputs[0] if operator.origin.name == "DEQUANTIZE" else None
    return bool(source and source.dtype == np.float16 and is_stored(source, computed))


def reason_to_refuse(operator: FileOperator, computed: Set[Tensor]) -> str | None:
    """Why the whole model does not start, whoever would run this operator."""
    name, operands = operator.origin.name, [t for t in operator.inputs if t]
    has_state = any(isinstance(part.op, ops.ReadVariable) for part in operator.parts)
    if has_state and name not in _OF_RESOURCES:
        return "it keeps its state in variable tensors, which LiteRT's CompiledModel refuses"
    if name in ("PRELU", "SPLIT") and all(is_stored(t, computed) for t in operands):
        return "it reads only constants, on which ML Drift crashes"
    is_empty = any(not t.size for t in (*operands, *operator.outputs) if t.data is None)
    if is_empty and name in PARSERS:
        return "a tensor is empty, on which ML Drift crashes"
    return None


def reason_to_crash(operator: FileOperator, computed: Set[Tensor]) -> str | None:
    """The same, but only if ML Drift takes this operator."""
    if operator.origin.name in (*BINARY, "CONCATENATION") and _int16_constants(operator, computed):
        return "it reads a constant of int16, on which ML Drift crashes"
    return None


def _int16_constants(operator: FileOperator, computed: Set[Tensor]) -> list[Tensor]:
    """They are held as floats here, but have the type of the result in the file."""
    constants = [t for t in operator.inputs if t and is_stored(t, computed)]
    return constants if operator.outputs[0].dtype == np.int16 else []


def reason_to_decline(
    operator: FileOperator, computed: Set[Tensor], early: Set[Tensor]
) -> str | None:
    """It does not look at the type of a tensor that the interpreter has worked out `early`."""
    name = operator.origin.name
    if name not in PARSERS:
        return f"ML Drift does not know {name}"
    if name == "STABLEHLO_COMPOSITE" and composite_name(operator) not in COMPOSITES:
        return f"ML Drift has no kernel for the composite {composite_name(operator)!r}"
    if operator.version > _NEWEST.get(name, operator.version):
        return f"it is version {operator.version}, and ML Drift stops at {_NEWEST[name]}"
    read = [t for t in operator.inputs if t and not is_stored(t, computed)]
    if not read and name not in _CLAIMED_ON_CONSTANTS:
        return "it reads only constants, and ML Drift does not fold those"
    if name in _WITH_STORED_OPERANDS and any(t in read for t in operator.inputs[1:]):
        return "an operand is computed that must be stored in the file"
    if (rank := max(t.rank for t in (*operator.inputs, *operator.outputs) if t)) > 4:
        return f"a tensor has rank {rank}, and ML Drift stops at 4"
    sides = zip((read, operator.outputs), _TYPES.get(name, (_REALS, _REALS)), strict=True)
    for tensors, types in sides:
        for tensor in tensors:
            if (kind := tensor.file_type or tensor.dtype.name) not in types and tensor not in early:
                return f"a tensor is {kind}"
            if tensor.is_per_axis:
                return "a tensor that is no constant has a scale for each channel"
    if name in BINARY and any(t.size == 1 for t in _int16_constants(operator, computed)):
        return "it reads a scalar of int16"
    return _declined_operands(operator, read) or _declined_options(operator)


def _declined_operands(operator: FileOperator, read: list[Tensor]) -> str | None:
    operands, result = list(filter(None, operator.inputs)), operator.outputs[0]
    match operator.origin.name, operands:
        case "ADD_N", [_, _, _, *_]:
            return "it has more than two operands"
        case "DEQUANTIZE", [x] if x in read and not x.quantization:
            return "its input is neither quantized nor stored in the file"
        case "DEQUANTIZE", [x] if not read and x.rank < 2:
            return "it unpacks a constant of rank below 2"
        case "GATHER", [_, indices] if indices.rank != 1 or indices.dtype != np.int32:
            return "its indices are not a vector of int32"
        case "SELECT" | "SELECT_V2", [_, *branches] if any(
            x.shape != result.shape and (x.rank > 1 or x.size > 1) for x in branches
        ):
            return "a branch is neither a scalar nor shaped like the result"
        case "ONE_HOT", _ if operator.options.axis not in (-1, result.rank - 1):
            return "its new axis is not the last"
        case "EMBEDDING_LOOKUP", [_, table] if table in read:
            return "its table is not stored in the file"
        case name, [_, *others] if name in _WITH_INT32 and any(t.dtype == np.int64 for t in others):
            return "its amounts or axes are int64, not int32"
        case name, [a, b] if name in BINARY and len(read) == 2 and bool(a.rank) != bool(b.rank):
            return "one of two computed operands is a scalar"
        case "STRIDED_SLICE", _ if any(getattr(operator.options, mask, 0) for mask in _MASKS):
            return "it has an ellipsis, new-axis or shrink-axis mask"
        case "TRANSPOSE", [x, _] if x.rank < 2:
            return "it transposes a vector"
        case "DYNAMIC_UPDATE_SLICE", [_, _, start] if start not in read:
            return "its start is a constant"
        case "BATCH_MATMUL" | "CONV_2D" | "FULLY_CONNECTED", [x, *_] if x not in read:
            return "its input is a constant"
        case "BATCH_MATMUL", [a, b] if (b in read or b.rank > 2) and _batch(a) != _batch(b):
            return "it would have to repeat an operand along a batch axis"
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED", _ if len(read) > 2:
            return "neither its weights nor its bias are stored in the file"
        case "PRELU", [x, slopes] if not _slopes_fit(x, slopes):
            return "its slopes are neither per channel nor per element"
    return None


def _batch(matrices: Tensor) -> Shape:
    return (1, 1, *matrices.shape)[-4:-2]


def _slopes_fit(x: Tensor, slopes: Tensor) -> bool:
    if slopes.shape[-1:] == (slopes.size,):
        return slopes.size == spread(x.shape, 1)[3]
    return slopes.rank >= 3 and slopes.shape[-3:] == x.shape[-3:]


def _declined_options(operator: FileOperator) -> str | None:
    if not operator.parts or operator.inlined:
        return None
    first = operator.parts[0]
    x = next(iter(first.inputs), first.output)
    match first.op:
        case ops.Foreign(reason=reason):
            return reason
        case ops.Pad(mode="symmetric"):
            return "its mode is SYMMETRIC"
        case ops.Pad() if x.rank < 3:
            return "it pads a tensor of rank below 3"
        case ops.Resize("bilinear", True, True):
            return "it sets both align_corners and half_pixel_centers"
        case ops.DepthToSpace((1, 1)) | ops.SpaceToDepth((1, 1)):
            return "its block size is 1"
        case ops.Softmax(beta) if beta != 1:
            return f"its beta is {beta:g}, not 1"
        case ops.Slice() as op if miscounts(op, operator):
            return "a stride is negative, or a bound missing or out of range"
        case ops.Elementwise() if _takes_one_tensor_twice(operator):
            return "it takes the same tensor twice"
    return None


def _takes_one_tensor_twice(operator: FileOperator) -> bool:
    name = operator.origin.name
    return (
        name in BINARY
        and name not in ("ADD", "ADD_N", "MUL")
        and operator.inputs[:1] == operator.inputs[1:]
    )
