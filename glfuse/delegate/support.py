"""Which operators the delegate claims. One that it declines is left to the CPU."""

from collections.abc import Set
from typing import Any

import numpy as np

from glfuse.ir import ops
from glfuse.ir.model import FileOperator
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
# It claims these for its OpenCL back end; on OpenGL the whole delegate then fails to start.
WITHOUT_KERNEL = {
    *[
        "CAST",
        "CUMSUM",
        "GATHER",
        "LOGICAL_AND",
        "ONE_HOT",
        "SELECT",
        "SELECT_V2",
        "SIGN",
        "TRANSPOSE",
    ],
    *["REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"],
    *["EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"],
}
SPLITS = {"SPLIT", "SPLIT_V", "UNPACK"}  # with one output they are reshapes, else without a kernel
UNPACKERS = {"DENSIFY", "DEQUANTIZE"}  # the only operators that it folds into a constant


def reason_to_decline(operator: FileOperator, computed: Set[Tensor]) -> str | None:
    """`computed` are the tensors that the delegate sees an operator write."""
    name = operator.origin.name
    tensors = [t for t in (*operator.inputs, *operator.outputs) if t and t.data is None]
    if name not in WITH_KERNEL and name not in WITHOUT_KERNEL | SPLITS:
        return f"the delegate does not know {name}"
    if operator.version > WITH_KERNEL.get(name, operator.version):
        return f"it is version {operator.version}, and the delegate stops at {WITH_KERNEL[name]}"
    if not operator.parts:
        return "it reads only constants, and the delegate does not fold those"
    for tensor in filter(None, operator.inputs):
        if tensor in computed and tensor.data is not None and tensor.dtype.kind != "f":
            return f"its operand {tensor.name!r} is computed, and must be stored in the file"
    for tensor in tensors:
        if tensor.rank > 4:
            return f"{tensor.name!r} has rank {tensor.rank}, and the delegate stops at 4"
        if name not in WITHOUT_KERNEL and not _is_real(tensor):
            return f"{tensor.name!r} is {tensor.dtype}, not float or quantized to 8 bits"
    return _declined_options(operator, operator.options)


def _is_real(tensor: Tensor) -> bool:
    if tensor.quantization:
        return tensor.dtype.itemsize == 1
    return tensor.dtype in (np.float16, np.float32)


def _declined_options(operator: FileOperator, options: Any) -> str | None:
    name, first = operator.origin.name, operator.parts[0]
    x = first.inputs[0]
    match first.op:
        case ops.Slice() if name in ("SLICE", "STRIDED_SLICE"):
            masks = ("ellipsisMask", "newAxisMask", "shrinkAxisMask")
            if any(getattr(options, mask, 0) for mask in masks):
                return "it has an ellipsis, new-axis or shrink-axis mask"
            if x.rank < 3:
                return f"it slices a tensor of rank {x.rank}, not 3 or 4"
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
        case ops.Depthwise() if x.shape[3] not in (1, first.output.shape[3]):
            return "it has a depth multiplier and more than one input channel"
        case ops.Elementwise("add") if name == "ADD_N" and len(operator.inputs) > 2:
            return "it has more than two operands"
        case ops.Elementwise("add" | "mul") if not _ranks_combine(*first.inputs):
            return f"it broadcasts {x.describe()} with {first.inputs[1].describe()} across ranks"
        case ops.Elementwise("mul") if _broadcast_each_other(*first.inputs):
            return f"{x.describe()} and {first.inputs[1].describe()} each have to broadcast"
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
