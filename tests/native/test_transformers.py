"""What `tuned` does for attention, layer norms and long softmaxes."""

import math

import numpy as np
import pytest

from benchmarks.real_models import Transformer
from glfuse.ir import ops
from glfuse.native.targets import HARDWARE
from glfuse.native.views import View
from glfuse.selftest.builder import options
from glfuse.selftest.case import Case
from tests.support.any_tiles import assert_right_with_any_tiles


def case_of(net, *outputs):
    shapes = [net.graph.tensors[index].shape for index in net.graph.inputs]
    inputs = [net.rng.normal(size=shape).astype(np.float32) for shape in shapes]
    return Case(net.build(*outputs), inputs)


def applied(plan, name):
    return [d for d in plan.trace.decisions if d.pass_name == name and d.applied]


@pytest.fixture
def expected_of():
    return Case.litert_outputs


def sliced(net, x, start, size):
    return net.op("SLICE", [x, net.integers(start), net.integers(size)], size)


def elements_seen(view, array):
    places = np.indices(view.shape)
    at = [np.full(view.shape, first) for first in view.start]
    for place, (axis, stride) in zip(places, view.steps, strict=True):
        at[axis] += place * stride
    return array[tuple(at)]


def test_a_view_shows_what_numpy_shows():
    rng, split = np.random.default_rng(0), 0
    for _ in range(300):
        factors = rng.integers(1, 5, 5).tolist()
        expected = array = np.arange(math.prod(factors)).reshape(factors[0], -1, factors[4])
        shape = tuple(rng.permutation(factors).tolist() if rng.random() < 0.5 else factors)
        if (view := View.of(array.shape).reshaped(shape)) is None:
            assert shape != tuple(factors)
            continue
        split += 1
        order = tuple(rng.permutation(5).tolist())
        expected = expected.reshape(shape).transpose(order)
        start = tuple(rng.integers(expected.shape).tolist())
        step = tuple(rng.choice([1, 2, -1], 5).tolist())
        expected = expected[tuple(slice(a, None, k) for a, k in zip(start, step, strict=True))]

        view = view.transposed(order).sliced(ops.Slice(start, step), expected.shape)

        np.testing.assert_array_equal(elements_seen(view, array), expected)
    assert split > 100


@pytest.mark.parametrize("seed", range(12))
def test_attention_is_right_with_any_heads_and_tiles(seed, context):
    rng, net = np.random.default_rng(seed), Transformer()
    tokens, heads = rng.integers([2, 1], [45, 4]).tolist()
    depth = int(rng.choice([1, 3, 4, 6, 8]))
    y = net.attention(net.input((1, tokens, heads * depth)), heads)
    assert_right_with_any_tiles(case_of(net, y), context, rng)


def test_attention_stores_no_transpose(tuned):
    net = Transformer()
    case = case_of(net, net.attention(net.input((1, 70, 24)), heads=3))

    plan = tuned(case)

    kinds = [dispatch.shader.label.split("+")[0] for dispatch in plan.dispatches]
    assert sorted(kinds) == [*["fully_connected"] * 4, "mat_mul", "mat_mul", "reduce"]
    assert not applied(tuned(case, switched_off=frozenset({"views"})), "views")


@pytest.mark.parametrize("depth", [4, 6])
def test_queries_and_keys_are_cut_from_one_tensor(depth, tuned):
    """As PyTorch exports them. Only cuts at whole slices can be views."""
    net = Transformer()
    both = net.transpose(net.reshape(net.input((2, 9, 4 * depth)), 2, 9, 4, depth), 0, 2, 1, 3)
    queries, keys = (sliced(net, both, [0, n, 0, 0], [2, 2, 9, depth]) for n in (0, 2))
    table = options("BatchMatMul", adjY=True)
    y = net.op("BATCH_MATMUL", [queries, keys], (2, 2, 9, 9), table)

    (decision,) = applied(tuned(case_of(net, y)), "views")

    assert any(node.label == "reshape" for node in decision.nodes) == (depth == 4)


def test_a_transpose_that_is_an_output_is_still_stored(tuned):
    net = Transformer()
    keys = net.transpose(net.input((1, 2, 7, 5)), 0, 1, 3, 2)
    product = net.product(net.input((1, 2, 6, 5)), keys)
    plan = tuned(case_of(net, keys, product, net.transpose(product, 0, 2, 1, 3)))
    assert len(applied(plan, "views")) == 1


def test_both_operands_may_be_views_of_one_tensor(tuned):
    net = Transformer()
    x = net.transpose(net.input((1, 7, 2, 5)), 0, 2, 1, 3)
    plan = tuned(case_of(net, net.product(x, net.transpose(x, 0, 1, 3, 2))))
    assert len(plan.dispatches) == 1


@pytest.mark.parametrize("width", [2, 5, 16, 39])
def test_a_layer_norm_takes_one_dispatch(width, tuned):
    net = Transformer()
    plan = tuned(case_of(net, net.layer_norm(net.input((2, 11, width)))))
    assert len(plan.dispatches) == len(applied(plan, "rows")) == 1


@pytest.mark.parametrize("name", ["SOFTMAX", "LOG_SOFTMAX"])
@pytest.mark.parametrize("length", [33, 200])
def test_a_long_softmax_takes_one_dispatch(name, length, tuned):
    net = Transformer()
    table = options("Softmax", beta=30.0) if name == "SOFTMAX" else None
    plan = tuned(case_of(net, net.op(name, [net.input((2, 3, 5, length))], table=table)))
    assert len(plan.dispatches) == len(applied(plan, "rows")) == 1


def test_a_mean_may_drop_its_axis_and_meet_other_numbers_for_each_row(tuned):
    net = Transformer()
    x = net.input((3, 5, 10))
    mean = net.reshape(net.binary("MUL", net.reduce("SUM", x, 2, keeps=False), 0.1), 3, 5, 1)
    shifted = net.binary("ADD", mean, net.input((5, 1)))
    assert len(tuned(case_of(net, net.binary("SUB", x, shifted))).dispatches) == 1


def test_totals_that_are_spread_along_the_channels_are_not_joined(tuned):
    net = Transformer()
    x = net.input((6, 6))
    plan = tuned(case_of(net, net.binary("SUB", x, net.reduce("SUM", x, 1, keeps=False))))
    assert not applied(plan, "rows")


@pytest.mark.parametrize("is_output", [True, False])
def test_a_total_that_is_wanted_elsewhere_is_stored(is_output, tuned):
    net = Transformer()
    x = net.input((2, 6, 8))
    total = net.reduce("SUM", x, 2, keeps=True)
    centred = net.binary("SUB", x, total)
    other = total if is_output else net.transpose(total, 1, 0, 2)
    assert not applied(tuned(case_of(net, centred, other)), "rows")


def test_a_few_rows_would_leave_a_hardware_gpu_idle(tuned):
    net = Transformer()
    plan = tuned(case_of(net, net.softmax(net.input((4, 400)))), HARDWARE)
    assert {d.reason for d in plan.trace.decisions if d.pass_name == "rows"} == {"too_costly"}
