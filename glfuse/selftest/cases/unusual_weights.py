"""Cases whose weights come at run time or in a rare type, and activations with per-axis scales."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.random import Generator

from glfuse.ir.layout import Array, Shape
from glfuse.selftest.builder import ModelBuilder, Ref, options
from glfuse.selftest.cases import movement, quantized, windows  # noqa: F401 - plain first
from glfuse.selftest.cases.control import counted_loop, dense, integer, written
from glfuse.selftest.cases.table import ODD, VALID, Activation, Constant, Input, case
from glfuse.selftest.cases.windows import window

_PER_AXIS = ([0.02, 0.01, 0.005], [0, -7, 12], 1)

case("CONV_2D-runtime_weights", [Input(), Input((4, 3, 3, 8)), Constant((4,))], window("Conv2D"))
case(
    "CONV_2D-runtime_groups",
    [Input((2, 7, 6, 4)), Input((6, 2, 3, 2)), Input((6,))],
    window("Conv2D", stride=(2, 1), dilation=(2, 1), activation=Activation.RELU),
)
case(
    "DEPTHWISE_CONV_2D-runtime_weights",
    [Input(ODD), Input((1, 3, 2, 7)), Constant((7,))],
    window("DepthwiseConv2D", stride=(1, 2), depthMultiplier=1),
)
case(
    "DEPTHWISE_CONV_2D-runtime_multiplier",
    [Input((1, 4, 4, 3)), Input((1, 2, 2, 6)), Constant((6,))],
    window("DepthwiseConv2D", padding=VALID, depthMultiplier=2),
)
for variant, shape, fields in [
    ("weights", [1, 6, 9, 2], {}),
    ("valid", [1, 7, 12, 2], {"padding": VALID}),
]:
    case(
        f"TRANSPOSE_CONV-runtime_{variant}",
        [shape, Input((2, 3, 4, 7)), Input(ODD)],
        window("TransposeConv", stride=(2, 2), **fields),
    )

case("SLICE-runtime_start", [Input(ODD), Input((4,), "int32", values=[0, 1, 2, 3]), [1, 2, 2, 4]])
case("DYNAMIC_UPDATE_SLICE-plain", [Input(ODD), Input((1, 2, 2, 7)), [0, 1, 9, 0]])
case(
    "DYNAMIC_UPDATE_SLICE-runtime_start",
    [Input(ODD), Input((1, 2, 2, 3)), Input((4,), "int32", values=[0, -1, 2, 9])],
)


@written("DYNAMIC_UPDATE_SLICE-in_a_loop")
def collecting_loop(builder: ModelBuilder, rng: Generator, steps: int = 4) -> list[Ref]:
    """As TensorFlow converts a recurrent layer that returns its sequence."""

    def step(inner: ModelBuilder, i: Ref, rows: Ref, y: Ref) -> list[Ref]:
        y = dense(inner, rng, y)
        starts = inner.op("PACK", [i, integer(inner, 0)], (2,), options("Pack", valuesCount=2))
        return [inner.op("DYNAMIC_UPDATE_SLICE", [rows, y, starts]), y]

    carried = [builder.constant(np.zeros((steps, 8))), builder.input((1, 8))]
    return counted_loop(builder, steps, carried, step)[:1]


@written("QUANTIZE-per_axis")
def _per_axis(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    steps = builder.op("QUANTIZE", [builder.input((2, 3, 4))], dtype="int8", quantization=_PER_AXIS)
    return [builder.op("DEQUANTIZE", [steps], dtype="float32")]


case(
    "DEQUANTIZE-per_axis_input", [Input((2, 3, 4), "int8", quantization=_PER_AXIS)], dtype="float32"
)


def stored(builder: ModelBuilder, raw: Array, shape: Shape, kind: str) -> Ref:
    ref = builder.retyped(builder.constant(raw.view(np.uint8), "uint8"), kind)
    builder.graph.tensors[ref.index].shape = list(shape)
    return ref


@written("CAST-bfloat16_weights")
def _bfloat16(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    upper_halves = (rng.normal(size=32).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    weights = builder.op(
        "CAST", [stored(builder, upper_halves, (4, 8), "BFLOAT16")], (4, 8), dtype="float32"
    )
    return [builder.op("FULLY_CONNECTED", [builder.input((1, 8)), weights, None], (1, 4))]


def blockwise_layer(
    builder: ModelBuilder, rng: Generator, shape: Shape = (4, 64), block: int = 32
) -> tuple[Ref, Array]:
    """Also returns the numbers that its weights stand for."""
    steps = rng.integers(-8, 8, shape)
    scales = rng.uniform(0.01, 0.2, (shape[0], shape[1] // block)).astype(np.float16)
    nibbles = (steps & 15).astype(np.uint8).reshape(-1, 2)
    weights = stored(builder, nibbles[:, 0] | nibbles[:, 1] << 4, shape, "INT4")
    blocks = schema.BlockwiseQuantizationT(builder.constant(scales, "float16").index, -1, block)
    builder.graph.tensors[weights.index].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=blocks
    )
    x, table = builder.input((1, shape[1])), options("FullyConnected")
    y = builder.op("FULLY_CONNECTED", [x, weights, None], (1, shape[0]), table, version=13)
    return y, steps * scales.astype(np.float32).repeat(block, 1)
