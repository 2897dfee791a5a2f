"""Any tile must give the same result, whichever the cost model or `tune` picks."""

import numpy as np
import pytest

from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from tests.support.any_tiles import assert_right_with_any_tiles


def windowed(builder, rng, x, name, channels, pointwise=False):
    size, stride, dilation = rng.integers(1, [[5, 5], [3, 3], [3, 3]]).tolist()
    if pointwise:
        size = stride = dilation = [1, 1]
    same = rng.random() < 0.7 or min(x.shape[1:3]) < 8
    reach = [1 if same else (n - 1) * gap + 1 for n, gap in zip(size, dilation, strict=True)]
    sides = [(n - r) // s + 1 for n, r, s in zip(x.shape[1:3], reach, stride, strict=True)]
    is_depthwise = name == "DEPTHWISE_CONV_2D"
    table = options(
        "DepthwiseConv2D" if is_depthwise else "Conv2D",
        padding=int(not same),
        strideH=stride[0],
        strideW=stride[1],
        dilationHFactor=dilation[0],
        dilationWFactor=dilation[1],
        fusedActivationFunction=int(rng.choice([0, 3])),
    )
    shape = (1, *size, channels) if is_depthwise else (channels, *size, x.shape[3])
    operands = [
        x,
        builder.constant(rng.normal(size=shape)),
        builder.constant(rng.normal(size=channels)),
    ]
    return builder.op(name, operands, (x.shape[0], *sides, channels), table)


@pytest.mark.parametrize("seed", range(40))
def test_random_tiles_on_random_windows(seed, context):
    rng, builder = np.random.default_rng(seed), ModelBuilder()
    shape = rng.integers(1, [3, 14, 14, 8]).tolist()
    x = windowed(builder, rng, builder.input(shape), "CONV_2D", int(rng.choice([4, 6, 8])))
    x = windowed(builder, rng, x, "DEPTHWISE_CONV_2D", x.shape[3])
    x = windowed(builder, rng, x, "CONV_2D", int(rng.integers(1, 14)), pointwise=True)
    case = Case(builder.build(x), [rng.normal(size=shape).astype(np.float32)])

    assert_right_with_any_tiles(case, context, rng)


@pytest.mark.parametrize("seed", range(10))
def test_random_tiles_on_matrix_products(seed, context):
    rng, builder = np.random.default_rng(seed), ModelBuilder()
    rows, depth, columns = rng.integers(1, 20, 3).tolist()
    shapes = (2, 1, rows, depth), (3, depth, columns)
    operands = [builder.input(shape) for shape in shapes]
    product = builder.op("BATCH_MATMUL", operands, (2, 3, rows, columns), options("BatchMatMul"))
    inputs = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    assert_right_with_any_tiles(
        Case(builder.build(builder.op("ABS", [product])), inputs), context, rng
    )


def random_case(builder, output, shape, rng):
    return Case(builder.build(output), [rng.normal(size=shape).astype(np.float32)])


@pytest.mark.parametrize("seed", range(30))
def test_a_depthwise_convolution_slides_down_any_window(seed, context):
    rng, builder = np.random.default_rng(seed), ModelBuilder()
    shape = rng.integers([1, 20, 6, 1], [3, 30, 12, 7]).tolist()
    stride = rng.integers(1, 3, 2).tolist()
    size = [int(rng.integers(stride[0] + 1, 6)), int(rng.integers(1, 6))]
    valid = int(rng.integers(2))
    triples = zip(shape[1:3], size, stride, strict=True)
    sides = [(n - (k if valid else 1)) // s + 1 for n, k, s in triples]
    table = options("DepthwiseConv2D", padding=valid, strideH=stride[0], strideW=stride[1])
    constants = [builder.constant(rng.normal(size=s)) for s in ((1, *size, shape[3]), shape[3])]
    operands = [builder.input(shape), *constants]
    y = builder.op("DEPTHWISE_CONV_2D", operands, (shape[0], *sides, shape[3]), table)

    case = random_case(builder, y, shape, rng)
    (dispatch,) = assert_right_with_any_tiles(case, context, rng, rare_share=1).dispatches

    assert any("++turn" in line.text for line in dispatch.shader.kernel.source)


@pytest.mark.parametrize("seed", range(24))
def test_random_tiles_on_pools(seed, context):
    rng, builder = np.random.default_rng(seed), ModelBuilder()
    shape = rng.integers([1, 6, 6, 1], [3, 14, 14, 7]).tolist()
    size, stride = rng.integers(2, 6, 2).tolist(), rng.integers(1, 3, 2).tolist()
    valid = int(rng.integers(2))
    triples = zip(shape[1:3], size, stride, strict=True)
    sides = [(n - (k if valid else 1)) // s + 1 for n, k, s in triples]
    window = {"filterHeight": size[0], "filterWidth": size[1]}
    table = options("Pool2D", padding=valid, strideH=stride[0], strideW=stride[1], **window)
    name = ("MAX_POOL_2D", "AVERAGE_POOL_2D")[seed % 2]
    y = builder.op(name, [builder.input(shape)], (shape[0], *sides, shape[3]), table)
    assert_right_with_any_tiles(random_case(builder, y, shape, rng), context, rng)


@pytest.mark.parametrize("seed", range(16))
def test_random_tiles_on_reductions(seed, context):
    rng, builder = np.random.default_rng(seed), ModelBuilder()
    shape = rng.integers(1, [3, 60, 60, 11]).tolist()
    axes = sorted(rng.choice(4, rng.integers(1, 4), replace=False).tolist())
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    operands = [builder.input(shape), builder.constant(axes, "int32")]
    name = ("MEAN", "REDUCE_MAX")[seed % 2]
    y = builder.op(name, operands, kept, options("Reducer", keepDims=True))
    assert_right_with_any_tiles(random_case(builder, y, shape, rng), context, rng)


@pytest.mark.parametrize("length", [1, 2, 7, 21, 32, 33, 200])
@pytest.mark.parametrize("name", ["SOFTMAX", "LOG_SOFTMAX"])
def test_a_short_row_of_a_softmax_takes_one_dispatch(name, length, context):
    rng, builder, shape = np.random.default_rng(length), ModelBuilder(), (2, 3, 5, length)
    table = options("Softmax", beta=-40.0) if name == "SOFTMAX" else None
    y = builder.op(name, [builder.input(shape)], shape, table)
    plan = assert_right_with_any_tiles(random_case(builder, y, shape, rng), context, rng)
    assert length > 32 or len(plan.dispatches) == 1
