"""Which operators the delegate claims. One that it declines is left to the CPU."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from glfuse.ir import ops
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor


def _up_to(version: int, names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), version)


ANY_VERSION = 1 << 31
# The operators that it has a GL kernel for, and the newest version of each that it accepts.
WITH_KERNEL = {
    **_up_to(1, "DENSIFY PRELU RESHAPE"),
    **_up_to(2, "ABS COS ELU EXP FLOOR GELU LOG LOGISTIC NEG RSQRT SIN SQRT SQUARE TANH"),
    **_up_to(2, "ADD DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW SQUARED_DIFFERENCE SUB"),
    **_up_to(2, "AVERAGE_POOL_2D MAX_POOL_2D LEAKY_RELU RELU RELU6 RELU_N1_TO_1"),
    **_up_to(2, "CONCATENATION MIRROR_PAD PAD PADV2 QUANTIZE SLICE SOFTMAX SPACE_TO_DEPTH"),
    **_up_to(3, "DEQUANTIZE MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV"),
    **_up_to(4, "LSTM STRIDED_SLICE"),
    **_up_to(6, "CONV_2D DEPTHWISE_CONV_2D"),
    **_up_to(9, "FULLY_CONNECTED"),
    **_up_to(ANY_VERSION, "ADD_N BATCH_MATMUL DEPTH_TO_SPACE HARD_SWISH MEAN PACK TILE"),
    **_up_to(
        ANY_VERSION, "Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D Resampler"
    ),
    **_up_to(ANY_VERSION, "Landmarks2TransformMatrix TransformLandmarks TransformTensorBilinear"),
}
COMPARISONS = {"EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"}
_SELECTS = {"SELECT", "SELECT_V2"}
# It claims these for its OpenCL back end; on OpenGL the whole delegate then fails to start.
WITHOUT_KERNEL = {
    *COMPARISONS,
    *_SELECTS,
    *["CAST", "CUMSUM", "GATHER", "LOGICAL_AND", "ONE_HOT", "SIGN", "TRANSPOSE"],
    *["REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"],
}
SPLITS = {"SPLIT", "SPLIT_V", "UNPACK"}  # with one output they are reshapes, else without a kernel
NEWEST = dict.fromkeys(WITHOUT_KERNEL | SPLITS, ANY_VERSION) | WITH_KERNEL
UNPACKERS = {"DENSIFY", "DEQUANTIZE"}  # the only operators that it folds into a constant
# It does not ask whether these have an operand that is no constant.
_CLAIMED_ON_CONSTANTS = {
    *SPLITS,
    *_SELECTS,
    *["ADD", "ADD_N", "MUL", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"],
    *["LEAKY_RELU", "PRELU", "RELU", "RELU6", "RELU_N1_TO_1", "SOFTMAX"],
    *["CONCATENATION", "DEQUANTIZE", "PACK", "SLICE", "STRIDED_SLICE"],
}
_WITH_STORED_INTEGERS = {
    *["CUMSUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM", "MIRROR_PAD", "PAD"],
    *["RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "TILE", "TRANSPOSE"],
}
# Beside floats: the types that an operator may read, and those that it may write.
_OTHER_TYPES = {
    **dict.fromkeys(COMPARISONS, ((), ("bool",))),
    **dict.fromkeys(_SELECTS, (("bool",), ())),
    **dict.fromkeys(("GATHER", "ONE_HOT"), (("int32",), ())),
    "CAST": (("bool", "int32"), ("bool", "int32")),
    "LOGICAL_AND": (("bool",), ("bool",)),
}
_MASKS = "ellipsisMask", "newAxisMask", "shrinkAxisMask"
_CASTS = {
    *[("bool", "float16"), ("bool", "float32"), ("float16", "bool"), ("float32", "bool")],
    *[(source, target) for source in ("float32", "int32") for target in ("float32", "int32")],
}


class Claims(NamedTuple):
    """What differs from one version of the delegate's parser to another."""

    newest: Mapping[str, int]  # the operators that it knows, and the newest version of each
    declines: Callable[[FileOperator, Set[Tensor]], str | None]  # besides what all versions do
    casts_any_booleans: bool = False  # and not only those of a comparison


def is_folded(operator: FileOperator) -> bool:
    """Whether the delegate takes the result for a constant of the file."""
    if operator.parts or operator.origin.name not in UNPACKERS:
        return False
    source = operator.inputs[0]
    return operator.origin.name == "DENSIFY" or bool(source and source.dtype == np.float16)


def sparse_weights(model: Model) -> set[Tensor]:
    """The constants that are unpacked from sparse ones."""
    sparse: set[Tensor] = set()
    for operator in model.file_operators:
        unpacks_sparse = not operator.parts and not sparse.isdisjoint(operator.inputs)
        if operator.origin.name == "DENSIFY" or unpacks_sparse:
            sparse.update(operator.outputs)
    return sparse


def is_stored(tensor: Tensor, computed: Set[Tensor]) -> bool:
    """The importer folds all that it can. To the delegate, most of that is no constant."""
    return tensor.data is not None and tensor not in computed


def reason_to_decline(
    operator: FileOperator, computed: Set[Tensor], early: Set[Tensor], claims: Claims
) -> str | None:
    """`computed` are the tensors that the delegate sees an operator write.

    Quirk: it does not look at the type of those that the interpreter has worked out `early`.
    """
    name = operator.origin.name
    if name not in claims.newest:
        return f"the delegate does not know {name}"
    if operator.version > claims.newest[name]:
        return f"it is version {operator.version}, and the delegate stops at {claims.newest[name]}"
    read = [t for t in operator.inputs if t and not is_stored(t, computed)]
    if not read and name not in _CLAIMED_ON_CONSTANTS:
        return "it reads only constants, and the delegate does not fold those"
    if name in _WITH_STORED_INTEGERS and any(t in read for t in operator.inputs[1:]):
        return "its shape or its axes are computed, and must be stored in the file"
    if (rank := max(t.rank for t in (*operator.inputs, *operator.outputs) if t)) > 4:
        return f"a tensor has rank {rank}, and the delegate stops at 4"
    sides = zip((read, operator.outputs), _OTHER_TYPES.get(name, ((), ())), strict=True)
    for tensors, other_types in sides:
        for tensor in tensors:
            if not (is_real(tensor) or tensor in early or tensor.dtype.name in other_types):
                kind = tensor.file_type or tensor.dtype
                return f"a tensor is {kind}, not float or quantized to 8 bits"
    if reason := _declined_operands(operator, computed):
        return reason
    reason = _declined_options(operator) if operator.parts else None
    return reason or claims.declines(operator, computed)


def reason_to_decline_mask(
    operator: FileOperator,
    writers: Mapping[Tensor | None, FileOperator],
    readers: Mapping[Tensor | None, Sequence[FileOperator]],
    claims: Claims,
) -> str | None:
    """It claims booleans only on their way from a comparison back to floats."""
    name, x, result = operator.origin.name, operator.inputs[0], operator.outputs[0]
    followers = readers.get(result, ())
    if name in COMPARISONS:
        is_used = len(followers) == 1 and followers[0].origin.name in ("CAST", *_SELECTS)
        if not (is_used and _gives_floats(followers[0])):
            return "its result is not read by just one CAST or SELECT that gives floats"
    elif name == "CAST" and x and x.dtype.kind == "b":
        if x not in writers or readers[x][1:]:
            return "its booleans do not come from an operator whose result it alone reads"
        if not claims.casts_any_booleans and writers[x].origin.name not in COMPARISONS:
            return "its booleans do not come from a comparison"
        if len(followers) != 1:
            return "it casts booleans, and not just one operator reads its result"
    return None


def _gives_floats(operator: FileOperator) -> bool:
    return operator.outputs[0].dtype in (np.float16, np.float32)


def _declined_operands(operator: FileOperator, computed: Set[Tensor]) -> str | None:
    operands, result = list(filter(None, operator.inputs)), operator.outputs[0]
    match operator.origin.name, operands:
        case "CAST", [x] if (x.dtype.name, result.dtype.name) not in _CASTS:
            return f"it casts {x.dtype} to {result.dtype}"
        case "GATHER", [_, indices] if indices.rank != 1 or indices.dtype != np.int32:
            return "its indices are not a vector of int32"
        case "SELECT" | "SELECT_V2", [_, *branches] if any(
            x.shape != result.shape and (x.rank > 1 or x.size > 1) for x in branches
        ):
            return "a branch is neither a scalar nor shaped like the result"
        case "ONE_HOT", [indices, *_] if any(n > 1 for n in indices.shape[indices.rank > 3 : -1]):
            return "its indices have several rows"
        case "SLICE" | "STRIDED_SLICE", _ if any(getattr(operator.options, m, 0) for m in _MASKS):
            return "it has an ellipsis, new-axis or shrink-axis mask"
        case "SLICE" | "STRIDED_SLICE", [x, *_] if x.rank < 3:
            return f"it slices a tensor of rank {x.rank}, not 3 or 4"
        case "FULLY_CONNECTED", [x, *_] if is_stored(x, computed):
            return "its input is a constant"
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED", _ if (
            sum(not is_stored(x, computed) for x in operands) > 2
        ):
            return "neither its weights nor its bias are stored in the file"
    return None


def is_real(tensor: Tensor) -> bool:
    if tensor.quantization or tensor.is_per_axis:
        return tensor.dtype.itemsize == 1
    return not tensor.file_type and tensor.dtype in (np.float16, np.float32)


def _declined_options(operator: FileOperator) -> str | None:
    name, first = operator.origin.name, operator.parts[0]
    x = next(iter(first.inputs), first.output)
    match first.op:
        case ops.Foreign(reason=reason) if name not in ("LSTM", "SLICE", "STRIDED_SLICE"):
            return reason  # the delegate knows no more options than glfuse does
        case ops.Pad(mode="symmetric"):
            return "its mode is SYMMETRIC"
        case ops.Pad() if x.rank < 3 or first.inputs[1:]:
            return "it pads a tensor of rank below 3, or with a value known only at run time"
        case ops.Resize("bilinear", True, True):
            return "it sets both align_corners and half_pixel_centers"
        case ops.DepthToSpace((1, 1)) | ops.SpaceToDepth((1, 1)):
            return "its block size is 1"
        case ops.Softmax(beta) if beta != 1:
            return f"its beta is {beta:g}, not 1"
        case ops.Elementwise("add") if name == "ADD_N" and len(operator.inputs) > 2:
            return "it has more than two operands"
        case ops.Elementwise("add" | "mul") if not _ranks_combine(*first.inputs):
            return "it broadcasts across ranks"
    return None


def _broadcast_each_other(a: Tensor, b: Tensor) -> bool:
    return a.rank == b.rank and np.broadcast_shapes(a.shape, b.shape) not in (a.shape, b.shape)


def _ranks_combine(a: Tensor, b: Tensor) -> bool:
    short, long = sorted((a.shape, b.shape), key=len)
    if len(short) == len(long) or len(short) <= 1:
        return True
    if len(long) == 4 and len(short) == 3:
        return long[0] == 1
    return len(long) == 4 and short in ((1, 1), long[::3])


def _declined_by_this_version(operator: FileOperator, computed: Set[Tensor]) -> str | None:
    for first in operator.parts[:1]:
        match first.op:
            case ops.Depthwise() if first.inputs[0].shape[3] not in (1, first.output.shape[3]):
                return "it has a depth multiplier and more than one input channel"
            case ops.Elementwise("mul") if _broadcast_each_other(*first.inputs):
                return "its operands each have to broadcast"
    return None


CLAIMS = Claims(NEWEST, _declined_by_this_version)
