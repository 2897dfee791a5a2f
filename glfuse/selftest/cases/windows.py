"""Convolutions, pools, resizes and fully connected layers."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.layout import Shape
from glfuse.selftest.builder import options
from glfuse.selftest.cases.table import (
    BATCH,
    MAP,
    ODD,
    SAME,
    VALID,
    Activation,
    Constant,
    Half,
    Input,
    Operand,
    Sparse,
    case,
)

WIDE = (1, 9, 11, 3)


def window(
    kind: str,
    padding: int = SAME,
    stride: Shape = (1, 1),
    dilation: Shape | None = None,
    activation: int = 0,
    **fields: Any,
) -> Any:
    if dilation:
        fields |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    fields |= {"strideH": stride[0], "strideW": stride[1], "fusedActivationFunction": activation}
    return options(kind, padding=padding, **fields)


def convolution(variant: str, shape: Shape, weights: Shape | Constant, **fields: Any) -> None:
    weights = Constant(weights) if isinstance(weights, tuple) else weights
    operands = [Input(shape), weights, Constant(weights.shape[:1])]
    case(f"CONV_2D-{variant}", operands, window("Conv2D", **fields))


convolution("plain", MAP, (4, 3, 3, 8))
convolution("valid", WIDE, (5, 3, 2, 3), padding=VALID)
convolution("strided", (1, 8, 10, 3), (8, 3, 3, 3), stride=(2, 2))
convolution("uneven_strides", WIDE, (2, 5, 4, 3), stride=(3, 2), activation=Activation.RELU)
convolution("dilated", WIDE, (5, 3, 3, 3), dilation=(2, 3), activation=Activation.RELU6)
convolution("dilated_strided", WIDE, (5, 2, 3, 3), dilation=(3, 2), stride=(2, 2), padding=VALID)
convolution("pointwise", MAP, (12, 1, 1, 8))
convolution("pointwise_odd", ODD, (5, 1, 1, 7), activation=Activation.RELU_N1_TO_1)
convolution("pointwise_strided", ODD, (5, 1, 1, 7), stride=(2, 2))
convolution("one_pixel", (1, 1, 1, 9), (6, 3, 3, 9))
convolution("whole_map", ODD, (3, 3, 5, 7), padding=VALID)
convolution("one_channel", (1, 4, 4, 1), (1, 2, 2, 1))
convolution("deep", (1, 3, 3, 70), (37, 3, 3, 70))
convolution("batch", BATCH, (6, 3, 3, 5))
convolution("groups", MAP, (8, 3, 3, 4))
convolution("odd_groups", (1, 4, 5, 9), (6, 2, 2, 3))
convolution("pointwise_groups", MAP, (8, 1, 1, 4))
convolution("half_weights", ODD, Half((4, 3, 3, 7)))
convolution("sparse", MAP, Sparse((6, 1, 1, 8)))
convolution("sparse_half_blocks", MAP, Sparse((6, 1, 1, 8), "float16", block=4))
case("CONV_2D-runtime_bias", [Input(ODD), Constant((5, 2, 2, 7)), Input((5,))], window("Conv2D"))


def depthwise(
    variant: str,
    shape: Shape,
    size: Shape = (3, 3),
    multiplier: int = 1,
    bias: type[Input] = Constant,
    **fields: Any,
) -> None:
    channels = shape[3] * multiplier
    operands = [Input(shape), Constant((1, *size, channels)), bias((channels,))]
    table = window("DepthwiseConv2D", depthMultiplier=multiplier, **fields)
    case(f"DEPTHWISE_CONV_2D-{variant}", operands, table)


depthwise("plain", MAP)
depthwise("valid", WIDE, (2, 4), padding=VALID)
depthwise("strided", (1, 8, 9, 5), (5, 5), stride=(2, 2), activation=Activation.RELU6)
depthwise("dilated", WIDE, dilation=(2, 3))
depthwise("pointwise", ODD, (1, 1), bias=Half)
depthwise("multiplier", WIDE, multiplier=3, stride=(1, 2))
depthwise("multiplier_one_channel", (1, 5, 4, 1), multiplier=6)
depthwise("batch", BATCH, multiplier=2)


def transposed(
    variant: str, shape: Shape, size: Shape, result: Shape, bias: bool = True, **fields: Any
) -> None:
    operands: list[Operand] = [result, Constant((result[3], *size, shape[3])), Input(shape)]
    operands += [Constant(result[3:])] if bias else []
    case(f"TRANSPOSE_CONV-{variant}", operands, window("TransposeConv", **fields))


transposed("plain", MAP, (2, 2), (1, 10, 12, 4), stride=(2, 2))
transposed("overlapping", ODD, (3, 4), (1, 6, 10, 5), stride=(2, 2))
transposed("odd_output", ODD, (3, 3), (1, 5, 9, 2), stride=(2, 2), bias=False)
transposed("valid", ODD, (3, 2), (1, 7, 14, 3), stride=(2, 3), padding=VALID)
transposed("stride_one", ODD, (3, 3), (1, 3, 5, 6), activation=Activation.RELU)
transposed("batch", BATCH, (3, 3), (2, 6, 8, 3), stride=(2, 2))


def dense(
    variant: str, shape: Shape, weights: Input, bias: type[Input] | None = Constant, **fields: Any
) -> None:
    operands = [Input(shape), weights, bias(weights.shape[:1]) if bias else None]
    case(f"FULLY_CONNECTED-{variant}", operands, options("FullyConnected", **fields))


dense("plain", (1, 1, 1, 8), Constant((12, 8)))
dense("rank2", (1, 7), Constant((5, 7)), fusedActivationFunction=Activation.RELU)
dense("batch", (3, 7), Constant((5, 7)), bias=None)
dense("flattening", ODD, Constant((6, 105)))
dense("rows", ODD, Constant((6, 7)))
dense("regrouping", BATCH, Constant((3, 6)))
dense("keep_dims", (2, 3, 7), Constant((6, 7)), keepNumDims=True)
dense("deep", (1, 1030), Constant((9, 1030)))
dense("half_weights", (1, 8), Half((4, 8)), bias=Half)
dense("sparse", (2, 8), Sparse((5, 8), block=2))
dense("runtime_weights", (3, 7), Input((5, 7)))
dense("runtime_bias", (3, 7), Constant((5, 7)), bias=Input)

for variant, batch, width, units in [("plain", 1, 4, 8), ("odd_batch", 2, 5, 3)]:
    state = Input((batch, units))
    weights = Constant((4 * units, width + units), span=(-0.5, 0.5))
    table = options(
        "LSTM", kernelType=schema.LSTMKernelType.BASIC, fusedActivationFunction=Activation.TANH
    )
    operands = [Input((batch, width)), state, weights, Constant((4 * units,)), state]
    case(f"LSTM-{variant}", operands, table, outputs=4)


def pool(name: str, operand: Input, size: Shape, **fields: Any) -> None:
    case(name, [operand], window("Pool2D", filterHeight=size[0], filterWidth=size[1], **fields))


for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]:
    pool(f"{name}-plain", Input(), (2, 2), stride=(2, 2), padding=VALID)
    pool(f"{name}-same", Input(WIDE, span=(-3, -1)), (3, 4), stride=(2, 3))
for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]:
    pool(f"{name}-global", Input(ODD), (3, 5), padding=VALID)
    pool(f"{name}-batch", Input(BATCH), (5, 2), activation=Activation.RELU_N1_TO_1)

for name, kind in [
    ("RESIZE_BILINEAR", "ResizeBilinear"),
    ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
]:
    corners, centres = options(kind, alignCorners=True), options(kind, halfPixelCenters=True)
    case(f"{name}-plain", [Input(), [10, 12]], options(kind))
    case(f"{name}-align_corners", [Input(ODD), [5, 12]], corners)
    case(f"{name}-half_pixel", [Input(ODD), [7, 10]], centres)
    case(f"{name}-smaller", [Input(WIDE), [6, 4]], centres)
    case(f"{name}-to_one_row", [Input(BATCH), [1, 7]], corners)
    case(f"{name}-from_one_pixel", [Input((1, 1, 1, 5)), [3, 4]], options(kind))
both = options("ResizeNearestNeighbor", alignCorners=True, halfPixelCenters=True)
case("RESIZE_NEAREST_NEIGHBOR-both_flags", [Input(ODD), [7, 8]], both)
