import numpy as np
import pytest

import glfuse
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import CASES
from tests.support.outputs import assert_outputs_match

RNG = np.random.default_rng(0)


def assert_matches_reference(case, fusion):
    with glfuse.compile(case.content, fusion) as program:
        assert_outputs_match(case, program(*case.inputs), case.reference_outputs())


@pytest.mark.parametrize("fusion", ["none", "tuned"])
@pytest.mark.parametrize("name", CASES)
def test_every_operator_gives_the_references_result(name, fusion):
    assert_matches_reference(CASES[name](), fusion)


def long_sum(builder, x):
    return builder.op("SUM", [x, builder.constant([0, 1], "int32")], (), options("Reducer"))


def deep_dense_layer(builder, x):
    return builder.op(
        "FULLY_CONNECTED", [x, builder.constant(RNG.random((2, x.shape[1]))), None], (1, 2)
    )


def deep_product(builder, x):
    return builder.op("BATCH_MATMUL", [x, x], (1, 1), options("BatchMatMul", adjY=True))


@pytest.mark.parametrize("operator", [long_sum, deep_dense_layer, deep_product])
def test_no_loop_is_cut_short_by_the_software_renderer(operator):
    builder, shape = ModelBuilder(), (1, 300_000)
    content = builder.build(operator(builder, builder.input(shape)))
    assert_matches_reference(Case(content, [RNG.random(shape, np.float32)]), "tuned")


def test_dynamic_axes_follow_the_inputs():
    builder = ModelBuilder()
    x = builder.input((1, 3))
    builder.graph.tensors[x.index].shapeSignature = [-1, 3]
    program = glfuse.compile(builder.build(builder.op("NEG", [x])))
    for rows in (2, 5, 2):
        np.testing.assert_array_equal(program(np.ones((rows, 3)))[0], -np.ones((rows, 3)))
    with pytest.raises(glfuse.InputError, match=r"shape \[\?, 3\]"):
        program(np.ones((2, 4)))


@pytest.mark.parametrize("fusion", ["none", "tuned"])
def test_a_quantized_layer_rounds_its_exact_integer_sum(fusion):
    """Every fourth sum is a tie, which a float sum would tip one way or the other."""
    builder = ModelBuilder()
    steps, weights = RNG.integers(-3, 4, (1, 9, 9, 24)), RNG.integers(-3, 4, (8, 1, 1, 24))
    unit = float(np.float32(0.3)) * 0.125
    operands = [
        builder.input(steps.shape, "int8", quantization=(0.3, 0)),
        builder.constant(weights, "int8", quantization=(0.125, 0)),
        builder.constant(np.zeros(8), "int32", quantization=(unit, 0)),
    ]
    table = options("Conv2D", strideW=1, strideH=1)
    y = builder.op("CONV_2D", operands, (1, 9, 9, 8), table, quantization=(4 * unit, 0))
    (actual,) = glfuse.compile(builder.build(y), fusion)(steps.astype(np.int8))
    np.testing.assert_array_equal(actual, np.rint(steps @ weights[:, 0, 0].T / 4))
