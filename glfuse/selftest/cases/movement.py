"""Operators that move elements, or that describe shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from glfuse.ir.layout import Array, Shape
from glfuse.selftest.builder import ModelBuilder, Ref, options
from glfuse.selftest.cases.table import (
    BATCH,
    EMPTY,
    MAP,
    ODD,
    RANK5,
    RANK6,
    Constant,
    Input,
    Operand,
    Sparse,
    case,
)


class StoredSparse(Sparse):
    def add_to(self, builder: ModelBuilder, rng: Generator, inputs: list[Array]) -> Ref:
        return self.stored(builder, rng)


# These fold into constants, so their models have nothing left to run.
case("SHAPE-plain", [Input()], options("Shape", outType=2), dtype="int32")
case("RANK-plain", [Input()], dtype="int32")
case("ZEROS_LIKE-plain", [Input()])
case("BROADCAST_ARGS-plain", [[2, 1, 3], [4, 1]], dtype="int32")
case("RANGE-plain", [np.float32(1), np.float32(3), np.float32(0.25)], dtype="float32")
case("RANGE-downwards", [9, -2, -3], dtype="int32")
case("DENSIFY-plain", [StoredSparse(MAP)], dtype="float32")

case("RESHAPE-plain", [Input(), [1, 10, 6, 4]])
case("RESHAPE-odd", [Input(ODD), [1, 7, 5, 3]])
case("RESHAPE-inferred", [Input(ODD), [1, -1]])
case("RESHAPE-same_channels", [Input(ODD), [1, 15, 7]])
case("RESHAPE-from_options", [Input(BATCH)], options("Reshape", newShape=[6, -1, 2]))
case("RESHAPE-to_scalar", [Input((1, 1)), []])
case("RESHAPE-rank6_int64", [Input(BATCH, "int64"), RANK6])
case("RESHAPE-empty", [Input(EMPTY), [0, 6]])
case("SQUEEZE-plain", [Input((1, 5, 1, 8))], options("Squeeze"))
case("SQUEEZE-last", [Input((1, 5, 3, 1))], options("Squeeze", squeezeDims=[-1]))
case("EXPAND_DIMS-plain", [Input(), 1])
case("EXPAND_DIMS-last", [Input((3, 5)), -1])

case("TRANSPOSE-plain", [Input(), [0, 3, 1, 2]])
case("TRANSPOSE-same_channels", [Input(BATCH), [2, 0, 1, 3]])
case("TRANSPOSE-matrix_int32", [Input((5, 7), "int32"), [-1, 0]])
case("TRANSPOSE-rank6", [Input(RANK6), [5, 2, 0, 4, 1, 3]])

for variant, (axis, operands) in {
    "plain": (3, [Input(), Input((1, 5, 6, 4))]),
    "odd_channels": (-1, [Input(ODD), Input((1, 3, 5, 1)), Input((1, 3, 5, 2))]),
    "height": (1, [Input(ODD), Input((1, 2, 5, 7))]),
    "width": (2, [Input(ODD), Input((1, 3, 1, 7))]),
    "batch": (0, [Input(BATCH), Input((1, 3, 4, 5))]),
    "constant": (3, [Constant(ODD), Input(ODD)]),
    "single": (3, [Input(ODD)]),
    "many": (1, [Input((2, 1 + i % 3)) for i in range(20)]),
    "rank5_bool": (2, [Input(RANK5, "bool")] * 2),
    "empty_operand": (1, [Input(EMPTY), Input((2, 4, 3))]),
}.items():
    case(f"CONCATENATION-{variant}", operands, options("Concatenation", axis=axis))
case("PACK-plain", [Input((1, 5, 8))] * 2, options("Pack", valuesCount=2, axis=1))
case("PACK-last", [Input(ODD)] * 3, options("Pack", valuesCount=3, axis=-1))
case("PACK-scalars", [Input((), "int32"), 4, Input((), "int32")], options("Pack", valuesCount=3))
case("UNPACK-plain", [Input((1, 2, 6, 8))], options("Unpack", num=2, axis=1), outputs=2)
case("UNPACK-last", [Input(BATCH)], options("Unpack", num=5, axis=-1), outputs=5)
case("UNPACK-single", [Input(ODD)], options("Unpack", num=1))
case("SPLIT-plain", [3, Input()], options("Split", numSplits=2), outputs=2)
case("SPLIT-odd", [-1, Input((2, 3, 9))], options("Split", numSplits=3), outputs=3)
case("SPLIT-single", [1, Input(ODD)], options("Split", numSplits=1))
case("SPLIT_V-plain", [Input(), [2, 4], 2], options("SplitV", numSplits=2), outputs=2)
case("SPLIT_V-inferred", [Input(ODD), [1, -1, 2], 3], options("SplitV", numSplits=3), outputs=3)

case("SLICE-plain", [Input(), [0, 1, 2, 0], [1, 3, 3, 4]])
case("SLICE-to_the_end", [Input(ODD), [0, 1, 0, 2], [-1, -1, 2, -1]])
case(
    "SLICE-rank5",
    [Input(RANK5), np.array([1, 0, 0, 1, 1], "int64"), np.array([1, 2, 1, 3, 2], "int64")],
)
case("SLICE-empty", [Input((4, 5)), [2, 1], [0, 3]])
case("REVERSE_V2-plain", [Input(), [2]])
case("REVERSE_V2-two_axes", [Input(ODD), [2, 3]])


def strided(
    variant: str,
    shape: Shape,
    begin: Sequence[int],
    end: Sequence[int],
    step: Sequence[int],
    **masks: Any,
) -> None:
    operands: list[Operand] = [Input(shape), begin, end, step]
    case(f"STRIDED_SLICE-{variant}", operands, options("StridedSlice", **masks))


strided("plain", MAP, [0, 1, 0, 0], [1, 5, 6, 8], [1, 2, 2, 1])
strided("channels", ODD, [0, 0, 0, 1], [1, 3, 5, 7], [1, 1, 1, 2])
strided("masks", ODD, [0, 2, 1, 3], [0, 2, 2, 6], [1, 1, 1, 1], beginMask=0b0011, endMask=0b0101)
strided("from_the_end", ODD, [0, -2, -4, -5], [1, 3, -1, -1], [1, 1, 1, 1])
strided("clamped", ODD, [0, -9, 1, 0], [7, 9, 99, 5], [1, 1, 1, 1])
strided("backwards", BATCH, [0, 2, 9, -1], [0, 0, -9, 0], [-1, -1, -2, -3], beginMask=1, endMask=9)
strided("shrink", BATCH, [1, 0, 0, -2], [2, 3, 4, -1], [1, 1, 1, 1], shrinkAxisMask=0b1001)
strided("to_scalar", (7,), [-1], [0], [1], shrinkAxisMask=1)
strided("ellipsis", RANK5, [1, 0, 1], [2, 0, 3], [1, 1, 1], ellipsisMask=0b010)
strided("new_axis", (4, 5), [1, 0, 0], [3, 0, 5], [1, 1, 2], newAxisMask=0b010)
strided("fewer_axes", BATCH, [0, 1], [2, 3], [1, 1])
strided("offset", ODD, [0, 1, 2, 3], [1, 2, 2, 3], [1, 1, 1, 1], offset=True)

AROUND = [[0, 0], [1, 2], [2, 1], [0, 0]]
EVERYWHERE = [[1, 0], [0, 2], [2, 1], [3, 2]]
case("PAD-plain", [Input(), AROUND])
case("PAD-channels_after", [Input(ODD), [[0, 0], [0, 0], [0, 0], [0, 6]]])
case("PAD-whole_slices", [Input(ODD), [[0, 0], [1, 0], [0, 0], [4, 1]]])
case("PAD-everywhere", [Input(BATCH), np.array(EVERYWHERE, "int64")])
case("PAD-rank1_int32", [Input((5,), "int32"), [[2, 3]]])
case("PAD-rank5", [Input(RANK5), [[0, 1], *EVERYWHERE]])
case("PADV2-plain", [Input(), AROUND, np.float32(1.5)])
case("PADV2-runtime_value", [Input(BATCH), EVERYWHERE, Input(())])
for variant, shape, amounts, mode in [
    ("plain", MAP, AROUND, 0),
    ("everywhere", BATCH, EVERYWHERE, 0),
    ("symmetric", ODD, [[1, 1], [3, 0], [1, 2], [2, 7]], 1),
]:
    case(f"MIRROR_PAD-{variant}", [Input(shape), amounts], options("MirrorPad", mode=mode))

case("TILE-plain", [Input(), [1, 2, 3, 1]])
case("TILE-odd_channels", [Input(ODD), [1, 1, 2, 3]])
case("TILE-batch_int32", [Input((2, 3), "int32"), np.array([3, 2], "int64")])
case("BROADCAST_TO-plain", [Input((1, 1, 6, 8)), MAP], version=2)
case("BROADCAST_TO-more_axes", [Input((4, 1)), RANK5], version=2)
case("FILL-plain", [ODD, Input(())])
case("FILL-constant", [[2, 3], 7], dtype="int32")
for variant, block, (batch, height, width, channels) in [
    ("plain", 2, (1, 2, 3, 4)),
    ("odd", 2, (1, 2, 3, 3)),
    ("batch", 3, (2, 2, 1, 1)),
]:
    deep = Input((batch, height, width, channels * block * block))
    wide = Input((batch, height * block, width * block, channels))
    case(f"DEPTH_TO_SPACE-{variant}", [deep], options("DepthToSpace", blockSize=block))
    case(f"SPACE_TO_DEPTH-{variant}", [wide], options("SpaceToDepth", blockSize=block))
case("SPACE_TO_BATCH_ND-plain", [Input(), [2, 3], [[1, 0], [1, 2]]])
case("SPACE_TO_BATCH_ND-rank3", [Input((2, 5, 3)), [2], [[0, 1]]])
case("BATCH_TO_SPACE_ND-plain", [Input((6, 2, 3, 8)), [2, 3], [[1, 0], [1, 2]]])
case("BATCH_TO_SPACE_ND-rank3", [Input((4, 3, 3)), [2], [[0, 1]]])
