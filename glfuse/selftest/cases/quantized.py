"""Quantized operators, and float operators with quantized weights."""

import numpy as np

from glfuse.ir.layout import Shape
from glfuse.selftest.builder import Grid, options
from glfuse.selftest.cases import arithmetic, movement  # noqa: F401  (plain cases first)
from glfuse.selftest.cases.table import MAP, ODD, Activation, Constant, Input, case
from glfuse.selftest.cases.windows import window

STEP = 0.02
SIGNED, UNSIGNED = (STEP, -5), (STEP, 120)
COARSE = (0.047, 3)
PROBABILITY = (1 / 256, -128)


def int8(shape: Shape = ODD, quantization: Grid | None = SIGNED) -> Input:
    return Input(shape, "int8", quantization=quantization)


def uint8(shape: Shape = ODD) -> Input:
    return Input(shape, "uint8", quantization=UNSIGNED)


def weights_and_bias(
    shape: Shape, axis: int | None = None, dtype: str = "int8"
) -> tuple[Constant, Constant]:
    """With an `axis`, each channel along it has a scale of its own."""
    channels = shape[axis or 0]
    scales = np.linspace(0.001, 0.003, 1 if axis is None else channels)
    zeros = np.zeros(len(scales), int)
    grid = scales, zeros + (131 if dtype == "uint8" else 0), axis or 0
    weights = Constant(shape, dtype, (-127, 127) if dtype == "int8" else None, grid)
    return weights, Constant((channels,), "int32", (-9000, 9000), (scales * STEP, zeros, 0))


def exactly_quantizable(shape: Shape, steps: int) -> Input:
    """LiteRT quantizes what meets dynamic-range weights; these values lose nothing by that."""
    return Input(shape, values=np.array([steps, 0, 17, 90, 3, 64, 111, 45, 29, 8, 77]) / steps)


case("QUANTIZE-plain", [Input(MAP, span=(-3, 3))], dtype="int8", quantization=SIGNED)
case("QUANTIZE-uint8", [Input(ODD, span=(-3, 3))], dtype="uint8", quantization=UNSIGNED)
case("QUANTIZE-int16", [Input(ODD)], dtype="int16", quantization=(1e-4, 0))
case("QUANTIZE-int8_to_uint8", [int8()], dtype="uint8", quantization=(0.031, 100))
case("DEQUANTIZE-plain", [int8(MAP)], dtype="float32")
case("DEQUANTIZE-uint8", [uint8()], dtype="float32")
case("DEQUANTIZE-float16", [Input(ODD, "float16")], dtype="float32")
case("CAST-quantized", [int8()], dtype="float32")

relu6 = window("Conv2D", stride=(2, 1), activation=Activation.RELU6)
case("CONV_2D-int8", [int8(), *weights_and_bias((5, 3, 3, 7), 0)], relu6, quantization=COARSE)
case("CONV_2D-uint8", [uint8(), *weights_and_bias((5, 2, 2, 7), dtype="uint8")], window("Conv2D"))
operands = [exactly_quantizable(ODD, 255), weights_and_bias((5, 3, 3, 7), 0)[0], Constant((5,))]
case("CONV_2D-dynamic_range", operands, window("Conv2D"))
table = window("DepthwiseConv2D", depthMultiplier=1)
case("DEPTHWISE_CONV_2D-int8", [int8(), *weights_and_bias((1, 3, 3, 7), 3)], table)
weights, bias = weights_and_bias((4, 3, 3, 7), 0)
table = window("TransposeConv", stride=(2, 2))
case("TRANSPOSE_CONV-int8", [[1, 6, 10, 4], weights, int8(), bias], table)
table = options("FullyConnected")
case("FULLY_CONNECTED-int8", [int8((2, 9)), *weights_and_bias((5, 9))], table)
case("FULLY_CONNECTED-per_channel", [int8((2, 9)), *weights_and_bias((5, 9), 0)], table)
operands = [exactly_quantizable((1, 16), 127), weights_and_bias((5, 16))[0], Constant((5,))]
case("FULLY_CONNECTED-dynamic_range", operands, table)
operands = [int8((2, 3, 5)), int8((2, 5, 4))]
case("BATCH_MATMUL-int8", operands, options("BatchMatMul"), quantization=(0.11, 0))

case("ADD-int8", [int8(), int8(quantization=(0.013, 9))], options("Add"), quantization=COARSE)
case("SUB-uint8", [uint8(), Constant((7,), "uint8", None, (0.013, 99))], options("Sub"))
case("MUL-int8", [int8(), int8((1, 1, 1, 7))], options("Mul"), quantization=COARSE)
case("GREATER-int8", [int8(), int8()], dtype="bool")
case("RELU-int8", [int8()], quantization=(0.011, -128))
case("HARD_SWISH-int8", [int8()])
case("LOGISTIC-int8", [int8()], quantization=PROBABILITY)
case("TANH-uint8", [uint8()], quantization=(1 / 128, 128))
case("SOFTMAX-int8", [int8()], options("Softmax", beta=1), quantization=PROBABILITY)
case("MEAN-int8", [int8(), [1, 2]], options("Reducer", keepDims=True), quantization=(0.007, 2))
table = window("Pool2D", filterHeight=3, filterWidth=3, stride=(2, 2))
case("AVERAGE_POOL_2D-uint8", [uint8()], table)
case("MAX_POOL_2D-int8", [int8()], table)
case("RESIZE_BILINEAR-int8", [int8(), [6, 10]], options("ResizeBilinear", halfPixelCenters=True))
case("PAD-int8", [int8(), movement.AROUND])
case("RESHAPE-uint8", [uint8(), [1, -1]])
operands = [uint8(), Input(ODD, "uint8", quantization=(0.013, 99))]
case("CONCATENATION-uint8_rescaled", operands, options("Concatenation", axis=3))
