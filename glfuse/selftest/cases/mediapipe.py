"""MediaPipe's custom operators, which LiteRT cannot run."""

import struct
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any

from glfuse.ir.layout import Shape
from glfuse.selftest.cases.table import ODD, Constant, Input, case

CUSTOM_OPERATORS = (
    "Convolution2DTransposeBias",
    "Landmarks2TransformMatrix",
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
    "Resampler",
    "TransformLandmarks",
    "TransformTensorBilinear",
)

SAME, VALID = 1, 2  # in the C API's numbering


def transposed_options(padding: int, stride: Shape) -> bytes:
    return struct.pack("<3i", padding, stride[1], stride[0])


def pool_options(padding: int, size: Shape, stride: Shape) -> bytes:
    return struct.pack("<10i", padding, stride[1], stride[0], size[1], size[0], *[0] * 5)


def box_options(subset: Sequence[int], left: int, right: int, **fields: Any) -> dict[str, object]:
    typed = array("i", subset)  # MediaPipe crashes on a vector of untyped values
    named = {"subset_idxs": typed, "left_rotation_idx": left, "right_rotation_idx": right}
    crop = {"output_height": 4, "output_width": 6, "scale_x": 1.5, "scale_y": 1.25}
    return named | crop | {"target_rotation_radians": 0.0} | fields


for variant, shape, size, padding, stride in [
    ("plain", (1, 4, 6, 8), (2, 2), SAME, (2, 2)),
    ("overlapping", (1, 4, 6, 3), (4, 4), SAME, (2, 2)),
    ("odd", ODD, (3, 3), SAME, (2, 2)),
    ("valid", ODD, (3, 2), VALID, (2, 3)),
]:
    operands = [Input(shape), Constant((5, *size, shape[3])), Constant((5,))]
    custom = transposed_options(padding, stride)
    case(f"Convolution2DTransposeBias-{variant}", operands, custom=custom)

for variant, shape, size, padding, stride in [
    ("plain", (1, 4, 6, 8), (2, 2), SAME, (2, 2)),
    ("padded", ODD, (3, 3), SAME, (2, 2)),
    ("oblong", (1, 4, 6, 3), (2, 3), VALID, (2, 3)),
]:
    custom = pool_options(padding, size, stride)
    case(f"MaxPoolingWithArgmax2D-{variant}", [Input(shape)], custom=custom, outputs=2)
    places = Input(shape, values=[(i * i // 3) % (size[0] * size[1]) for i in range(23)])
    custom = pool_options(padding, size, size)
    case(f"MaxUnpooling2D-{variant}", [Input(shape), places], custom=custom)

geometry = partial(case, version=2)
LANDMARKS = Input((1, 12, 3), span=(0, 10))
MATRIX = Input((1, 4, 4), values=[0.9, -0.3, 0, 1.23, 0.3, 0.8, 0, -0.41, 0, 0, 1, 0, 0, 0, 0, 1])
geometry("Landmarks2TransformMatrix-plain", [LANDMARKS], custom=box_options([0, 3, 4, 7], 0, 7))
turned = box_options([1, 2, 5, 8, 10, 11], 9, 2, target_rotation_radians=0.7)
geometry("Landmarks2TransformMatrix-turned", [LANDMARKS], custom=turned)
geometry("TransformLandmarks-plain", [LANDMARKS, MATRIX])
geometry("TransformLandmarks-flat", [Input((1, 6, 2)), MATRIX])
crop = {"output_height": 4, "output_width": 6}
geometry("TransformTensorBilinear-plain", [Input(), MATRIX], custom=crop)
geometry("TransformTensorBilinear-odd", [Input(ODD), MATRIX], custom=crop)
case("Resampler-plain", [Input(), Input((1, 5, 6, 2), span=(0, 4))])
case("Resampler-outside", [Input(ODD), Input((1, 3, 5, 2), span=(-2, 6))])
