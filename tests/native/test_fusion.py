from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

import glfuse
from benchmarks.tuned import hlo_chain
from glfuse.base.choices import FUSIONS
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.native.fusion.grouping import MAX_INPUTS
from glfuse.native.targets import HARDWARE, Target
from glfuse.runtime.llvmpipe.targets import SOFTWARE
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from tests.support.graph_shapes import SHAPES
from tests.support.outputs import assert_outputs_match
from tests.support.random_models import random_model
from tests.support.reported import ROWS, arrays_of, model_of

RNG = np.random.default_rng(0)


def reported(name):
    return Case(model_of(name).read_bytes(), arrays_of(name, "arg"))


def case_of(builder, *outputs):
    shapes = [builder.graph.tensors[index].shape for index in builder.graph.inputs]
    return Case(builder.build(*outputs), [RNG.normal(size=s).astype(np.float32) for s in shapes])


def refusals(plan):
    return {decision.reason for decision in plan.trace.decisions if not decision.applied}


def convolve(builder, x, channels=None, size=1):
    """Depthwise, if `channels` is None."""
    kind = ("CONV_2D", "Conv2D") if channels else ("DEPTHWISE_CONV_2D", "DepthwiseConv2D")
    shape = (channels or 1, size, size, x.shape[3])
    channels = channels or x.shape[3]
    operands = [
        x,
        builder.constant(RNG.normal(size=shape)),
        builder.constant(RNG.normal(size=channels)),
    ]
    table = options(kind[1], strideW=1, strideH=1, fusedActivationFunction=1)
    return builder.op(kind[0], operands, (*x.shape[:3], channels), table)


@pytest.mark.parametrize("name", ROWS)
def test_every_reported_model_gets_the_cpus_answer(name):
    for actual, wanted in zip(
        glfuse.compile(model_of(name))(*arrays_of(name, "arg")), arrays_of(name, "out"), strict=True
    ):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=2e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("seed", range(1000, 1015))
def test_the_hardware_defaults_are_right_too(seed, tuned):
    tuned(random_model(seed), HARDWARE)


@pytest.mark.parametrize("name", ["diamond", "residual_block", "concat_same_tensor"])
def test_a_shared_input_is_bound_once(name, tuned):
    (dispatch,) = tuned(reported(name)).dispatches
    assert len(set(dispatch.shader.inputs)) == len(dispatch.shader.inputs)


def test_squeeze_and_excite_takes_fewer_dispatches_than_on_the_delegate(tuned):
    assert (
        len(tuned(reported("squeeze_excite")).dispatches)
        <= 3
        < len(ROWS["squeeze_excite"]["dispatches"])
    )


def test_a_depthwise_and_a_pointwise_convolution_become_one_shader_with_the_residual(tuned):
    builder = ModelBuilder()
    x = builder.input((1, 32, 32, 8))
    case = case_of(
        builder, builder.op("ADD", [x, convolve(builder, convolve(builder, x, size=3), 8)])
    )
    assert [d.shader.label for d in tuned(case).dispatches] == [
        "depthwise+relu+convolution+relu+add"
    ]
    assert len(tuned(case, switched_off=frozenset({"separable"})).dispatches) == 2


def test_a_wide_separable_block_stays_apart(tuned):
    builder = ModelBuilder()
    case = case_of(
        builder, convolve(builder, convolve(builder, builder.input((1, 16, 16, 64)), size=5), 512)
    )
    assert "too_costly" in refusals(tuned(case))


def test_a_model_output_is_never_lost(tuned):
    assert "model_output" in refusals(tuned(reported("output_feeds_relu")))


def test_no_shader_binds_more_than_opengl_promises(tuned):
    builder = ModelBuilder()
    total = builder.input((1, 2, 2, 4))
    for _ in range(40):
        total = builder.op("ADD", [total, builder.input((1, 2, 2, 4))])
    plan = tuned(case_of(builder, total))
    assert [len(d.shader.inputs) for d in plan.dispatches] == [11, MAX_INPUTS, MAX_INPUTS]
    assert refusals(plan) == {"buffer_limit"}


def test_a_producer_is_recomputed_only_while_that_is_cheaper_than_a_dispatch(tuned):
    builder = ModelBuilder()
    x = builder.op("SIN", [builder.input((1, 16, 16, 8))])
    case = case_of(builder, convolve(builder, x, 8, size=3))
    assert len(tuned(case).dispatches) == 1
    assert refusals(tuned(case, replace(SOFTWARE, dispatch=0, store=0))) == {"too_costly"}


def test_fp16_halves_what_is_stored_between_dispatches():
    case = reported("squeeze_excite")
    plan = make_plan(case.model(), PlanOptions("tuned", precision="fp16"))
    assert {plan.texel_bytes(t) for t in (*plan.inputs, *plan.outputs)} == {16}
    # The sum within a MEAN stays a float, since a half could overflow before it is divided.
    assert [plan.texel_bytes(dispatch.shader.output) for dispatch in plan.dispatches] == [16, 8, 16]
    actual = glfuse.compile(case.content, precision="fp16")(*case.inputs)
    assert_outputs_match(case, actual, case.reference_outputs(), tolerance=2e-3)


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_graph_deeper_than_pythons_stack_is_planned(shape, fusion):
    model = Case(
        SHAPES[shape](2400),
        [np.zeros((1, 2, 2, 4))] * {"chain": 1, "tree": 1200, "ladder": 2}[shape],
    ).model()
    plan = make_plan(model, PlanOptions(fusion))
    assert len({origin for d in plan.dispatches for origin in d.shader.origins}) == len(model.graph)


@pytest.mark.parametrize(("size", "is_swapped"), [(1, True), (3, False)])
def test_only_a_pointwise_convolution_moves_before_a_resize(size, is_swapped, tuned):
    builder = ModelBuilder()
    operands = [builder.input((1, 3, 5, 6)), builder.constant([7, 10], "int32")]
    large = builder.op("RESIZE_BILINEAR", operands, (1, 7, 10, 6), options("ResizeBilinear"))
    plan = tuned(case_of(builder, convolve(builder, large, 5, size)))
    assert ("swap_resize" in {d.pass_name for d in plan.trace.decisions}) == is_swapped


@pytest.mark.parametrize("fusion", ["tuned", "delegate"])
@pytest.mark.parametrize("function", ["tanh", "sine"])
def test_a_long_chain_is_cut_into_shaders_that_compile_quickly(function, fusion):
    """Compile time grows faster than a shader's length, and Ctrl-C has to wait for a shader."""
    module = open_model(hlo_chain(function, 1000).encode()).model()

    plan = make_plan(module, PlanOptions(fusion), Target(SOFTWARE))

    links = [len(dispatch.shader.origins) for dispatch in plan.dispatches]
    assert sum(links) == 1000
    assert 10 <= max(links) <= 70


def test_a_chain_in_several_shaders_gives_the_right_numbers():
    x = np.linspace(-2, 2, 64, dtype=np.float32)
    with glfuse.compile(hlo_chain("tanh", 100).encode()) as program:
        (result,) = program(x)
    np.testing.assert_allclose(result, reduce(lambda v, _: np.tanh(v), range(100), x), rtol=1e-4)
