"""Tiny models that each show one trait of the real delegate, and its recorded answers to them.

`python -m benchmarks.record` writes the record.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from glfuse.ir.options import PlanOptions
from glfuse.selftest.builder import options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import CASES, mediapipe
from tests.support import random_steps as steps

RECORD = Path(__file__).parents[1] / "data" / "quirks.json"
MAP = (1, 2, 2, 3)


class Sketch(steps.Draft):
    """Short words for the operators that tests of the delegate are made of."""

    def input(self, shape=MAP):
        return self.new_input(shape)

    def unary(self, name, x):
        return self.op(name, [x])

    def binary(self, name, a, b):
        """A number, or the shape of a random constant, may stand for `b`."""
        if isinstance(b, float):
            b = self.builder.constant(b)
        b = self.constant(b, 0.5, 1.5) if isinstance(b, tuple) else b
        return self.op(name, [a, b], np.broadcast_shapes(a.shape, b.shape), steps._BINARY[name])

    def pad(self, x, rows=(0, 0), channels=(0, 0)):
        amounts = np.array([(0, 0), rows, (0, 0), channels])
        return self.op("PAD", [x, self.integers(amounts)], x.shape + amounts.sum(1))

    def concat(self, operands, axis=3, **fields):
        shape = list(operands[0].shape)
        shape[axis] = sum(x.shape[axis] for x in operands)
        return self.op("CONCATENATION", operands, shape, "Concatenation", axis=axis, **fields)

    def reshape(self, x, shape):
        return self.op("RESHAPE", [x, self.integers(shape)], shape)

    def convolution(self, x, size=1, channels=4, groups=1, padding=0):
        weights = self.constant((channels, size, size, x.shape[3] // groups))
        sides = [n - (size - 1) * padding for n in x.shape[1:3]]
        operands = [x, weights, self.constant((channels,))]
        fields = {"strideH": 1, "strideW": 1, "padding": padding}
        return self.op("CONV_2D", operands, (1, *sides, channels), "Conv2D", **fields)

    def depthwise(self, x, multiplier=1):
        channels = x.shape[3] * multiplier
        operands = [x, self.constant((1, 2, 2, channels)), self.constant((channels,))]
        fields = {"strideH": 1, "strideW": 1, "depthMultiplier": multiplier}
        shape = *x.shape[:3], channels
        return self.op("DEPTHWISE_CONV_2D", operands, shape, "DepthwiseConv2D", **fields)

    def pool(self, x, name="MAX_POOL_2D"):
        fields = {"filterHeight": 2, "filterWidth": 2, "strideH": 1, "strideW": 1}
        return self.op(name, [x], kind="Pool2D", **fields)

    def resize(self, x, sides):
        operands, shape = [x, self.integers(sides)], (1, *sides, x.shape[3])
        return self.op("RESIZE_BILINEAR", operands, shape, "ResizeBilinear", halfPixelCenters=True)

    def strided(self, x, end, step, shape):
        operands = [x, *map(self.integers, ([0] * len(end), end, step))]
        return self.op("STRIDED_SLICE", operands, shape, "StridedSlice")

    def unpooled(self, x, padding):
        custom = mediapipe.pool_options(padding, (2, 2), (2, 2))
        shape = 1, x.shape[1] // 2, x.shape[2] // 2, x.shape[3]
        pooled = [self.builder.tensor(shape) for _ in range(2)]
        self.builder.operator("MaxPoolingWithArgmax2D", [x], pooled, custom=custom)
        return self.builder.op("MaxUnpooling2D", pooled, x.shape, custom=custom)

    def transposed_with_bias(self, x, size, rows=None):
        operands = [x, self.constant((4, size, size, x.shape[3])), self.constant((4,))]
        shape = 1, rows or 2 * x.shape[1], 2 * x.shape[2], 4
        custom = mediapipe.transposed_options(mediapipe.SAME, (2, 2))
        return self.builder.op("Convolution2DTransposeBias", operands, shape, custom=custom)

    def infinite_spare_lanes(self):
        return self.binary("DIV", self.builder.constant(1.0), self.binary("ADD", self.size(), (3,)))

    def size(self):
        return self.unary("ABS", self.input())


def sketched(draw):
    """The model whose output, or list of outputs, `draw` returns."""
    sketch = Sketch(np.random.default_rng(0))
    outputs = draw(sketch)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return Case(sketch.builder.build(*outputs), sketch.inputs)


@dataclass(frozen=True)
class Quirk:
    source: object  # a function for `sketched`, or the name of an operator case
    fault: str | None = None
    precision: str = "fp32"
    device: str = "generic"

    @property
    def options(self):
        return PlanOptions("delegate", self.device, self.precision)

    def case(self):
        return CASES[self.source]() if isinstance(self.source, str) else sketched(self.source)


def _concat_then_pad(*channels):
    def draw(s):
        operands = [s.unary("LOGISTIC", s.input((1, 1, 2, count))) for count in channels]
        return s.pad(s.concat(operands), channels=(0, 3))

    return draw


def _two_wide_convolutions(s):
    return s.binary("ADD", *(s.convolution(s.input((1, 6, 6, 1)), 2, 32) for _ in range(2)))


def _level_landmarks(s):
    s.inputs.append(np.float32([4, 1, 0, 2, 3, 0, 0, 1, 0, 1, 0, 0]).reshape(1, 1, 1, 12))
    points = s.binary("MUL", s.reshape(s.builder.input((1, 1, 1, 12)), (1, 4, 3)), 2.0)
    custom = mediapipe.box_options([0, 1, 2, 3], 0, 2)
    return s.builder.op("Landmarks2TransformMatrix", [points], (1, 4, 4), custom=custom, version=2)


def _reshape_to_its_shape(s):
    x = s.input()
    shape = s.builder.op("SHAPE", [x], (4,), options("Shape", outType=2), "int32")
    return s.op("RESHAPE", [x, shape])


def _matmul_transposed(s):
    operands = [s.input((1, 2, 3)), s.constant((3, 3))]
    return s.op("BATCH_MATMUL", operands, kind="BatchMatMul", adjY=True)


def _with_a_row(name):
    return lambda s: s.binary(name, s.input(), s.input((1, 1, 1, 3)))


def _softmax_of_infinite_spare_lanes(s):
    return steps.softmax(s, s.infinite_spare_lanes())


def _square_by_pow(s):
    return s.binary("POW", s.input(), 2.0)


QUIRKS = {
    # In fp32 a scalar is a uniform. In fp16 it is a literal, which Mesa folds.
    "pow_of_negatives": Quirk(_square_by_pow, "pow_negative_base"),
    "pow_of_negatives_folded": Quirk(_square_by_pow, precision="fp16"),
    "softmax_mask": Quirk(_softmax_of_infinite_spare_lanes, "spare_lanes"),
    "softmax_mask_folded": Quirk(_softmax_of_infinite_spare_lanes, precision="fp16"),
    # Spare lanes.
    "dot_meets_infinity": Quirk(lambda s: s.convolution(s.infinite_spare_lanes()), "spare_lanes"),
    "reshape_clears_lanes": Quirk(
        lambda s: s.convolution(s.reshape(s.infinite_spare_lanes(), (1, 1, 4, 3)))
    ),
    "concat_aligned_end": Quirk(_concat_then_pad(4, 1), "spare_lanes"),
    "concat_shifted_end": Quirk(_concat_then_pad(3, 2), "spare_lanes"),
    "concat_shifted_whole_slice": Quirk(_concat_then_pad(1, 4), "spare_lanes"),
    "add_does_not_fill_lanes": Quirk(
        lambda s: s.pad(
            s.binary("ADD", s.input((1, 2, 2, 1)), s.input((1, 1, 1, 1))), channels=(0, 2)
        )
    ),
    # Wrong by design.
    "mul_of_one_number": Quirk(
        lambda s: s.binary("MUL", s.input((1, 1, 1, 1)), (1, 2, 1, 3)), "constant_broadcast"
    ),
    "mul_by_a_row": Quirk(lambda s: s.binary("MUL", s.input(), (1, 1, 2, 3)), "constant_broadcast"),
    "add_of_a_row": Quirk(lambda s: s.binary("ADD", s.input(), (1, 1, 2, 3))),
    "groups": Quirk(lambda s: s.convolution(s.input((1, 1, 2, 8)), 1, 8, 2), "groups_ignored"),
    "groups_in_textures": Quirk(
        lambda s: s.convolution(s.input((1, 1, 2, 8)), 1, 8, 2),
        "groups_ignored",
        device="adreno630",
    ),
    "steep_slope": Quirk(
        lambda s: s.op("LEAKY_RELU", [s.input()], kind="LeakyRelu", alpha=1.5), "leaky_relu_slope"
    ),
    "matmul_transposed": Quirk(_matmul_transposed, "matmul_transpose_ignored"),
    "pad_value": Quirk("PADV2-plain", "pad_value_ignored"),
    "transposed_activation": Quirk("TRANSPOSE_CONV-stride_one", "activation_ignored"),
    "transposed_with_bias_on_an_odd_map": Quirk(
        lambda s: s.resize(s.transposed_with_bias(s.input((1, 3, 2, 3)), 3), (6, 4)),
        "transpose_conv_padding",
    ),
    "transposed_with_bias_and_gaps": Quirk(
        lambda s: s.resize(s.transposed_with_bias(s.input(), 1), (4, 4)), "transpose_conv_padding"
    ),
    "transposed_with_bias_declared_small": Quirk(
        lambda s: s.transposed_with_bias(s.input((1, 3, 2, 3)), 3, rows=5)
    ),
    "returned_indices": Quirk("MaxPoolingWithArgmax2D-oblong", "argmax_indices"),
    "level_landmarks": Quirk(_level_landmarks, "landmarks_rotation"),
    "unpooling": Quirk(lambda s: s.unpooled(s.input((1, 6, 2, 3)), mediapipe.VALID)),
    "unpooling_odd_map": Quirk(
        lambda s: s.pool(s.unpooled(s.input((1, 6, 2, 3)), mediapipe.SAME)), "unpooling_size"
    ),
    # Refusals, and their near misses.
    "unpooling_by_an_input": Quirk("MaxUnpooling2D-plain", "unsupported"),
    "concat_of_one": Quirk("CONCATENATION-single", "unsupported"),
    "concat_activated": Quirk(
        lambda s: s.concat([s.input(), s.input()], fusedActivationFunction=1), "unsupported"
    ),
    "mul_both_broadcast": Quirk(
        lambda s: s.binary("MUL", s.input((1, 2, 2, 1)), (1, 1, 1, 3)), "unsupported"
    ),
    "prelu_matrix": Quirk(
        lambda s: s.op("PRELU", [s.input((1, 2, 3)), s.constant((2, 3))]), "unsupported"
    ),
    "slice_offset": Quirk("STRIDED_SLICE-offset", "unsupported"),
    "slice_fewer_axes": Quirk(
        lambda s: s.strided(s.input(), [1, 1], [1, 1], (1, 1, 2, 3)), "unsupported"
    ),
    "slice_past_the_end": Quirk(
        lambda s: s.strided(s.input(), [1, 2, 2, 4], [1] * 4, MAP), "unsupported"
    ),
    "slice_past_the_end_same_count": Quirk(
        lambda s: s.strided(s.input(), [1, 2, 2, 4], [1, 1, 1, 2], (1, 2, 2, 2))
    ),
    "slice_with_an_idle_step": Quirk(
        lambda s: s.unary(
            "RELU",
            s.pool(s.strided(s.input((1, 1, 2, 3)), [1, 1, 2, 3], [1, 2, 1, 1], (1, 1, 2, 3))),
        )
    ),
    "operator_on_constants": Quirk(
        lambda s: s.binary("ADD", s.input(), s.unary("RELU", s.constant((3,)))), "unsupported"
    ),
    "computed_shape": Quirk(_reshape_to_its_shape, "unsupported"),
    "border_larger_than_window": Quirk(
        lambda s: s.pool(s.pad(s.input(), rows=(3, 0))), "pad_merged_into_pool"
    ),
    # What is rounded in fp16.
    "half_convolution": Quirk(lambda s: s.convolution(s.input(), 2), precision="fp16"),
    "half_depthwise": Quirk(lambda s: s.depthwise(s.input()), precision="fp16"),
    "half_multiplier": Quirk(lambda s: s.depthwise(s.input((1, 2, 2, 1)), 3), precision="fp16"),
    "half_pool": Quirk(lambda s: s.pool(s.input(), "AVERAGE_POOL_2D"), precision="fp16"),
    "half_resize": Quirk(lambda s: s.resize(s.input(), (3, 5)), precision="fp16"),
    "half_subtract": Quirk(_with_a_row("SUB"), precision="fp16"),
    "half_squared_difference": Quirk(_with_a_row("SQUARED_DIFFERENCE"), precision="fp16"),
    "half_add": Quirk(_with_a_row("ADD"), precision="fp16"),
    "half_stored": Quirk(lambda s: s.pool(s.unary("NEG", s.input())), precision="fp16"),
    # Devices.
    "two_wide_convolutions": Quirk(lambda s: steps.mean(s, _two_wide_convolutions(s))),
    "two_heavy_convolutions": Quirk(
        lambda s: steps.mean(s, _two_wide_convolutions(s)), device="adreno630"
    ),
    **{
        f"pointwise_{device}_{precision}": Quirk(
            lambda s: s.unary("RELU", s.convolution(s.input((1, 1, 4, 3)), channels=16)),
            precision=precision,
            device=device,
        )
        for device in ("generic", "amd", "mali", "adreno630")
        for precision in ("fp32", "fp16")
    },
}


@cache
def recorded():
    """By name: `dispatches` and flat `outputs`, or None where the real delegate failed."""
    return json.loads(RECORD.read_text())
