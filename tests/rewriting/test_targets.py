"""Lowering changes only what a chosen target refuses, and uses that target's own operators."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.lowering_graphs import lowering_model
from glfuse.ir.options import PlanOptions
from glfuse.selftest.cases import CASES, CUSTOM_OPERATORS, operator_of
from glfuse.targets import TARGETS
from tests.support.lowering import has_quantized_weights, lowered
from tests.support.quirks import sketched


def for_drift(case):
    return lowered(case, ["drift"])


def on_cpu(case):
    return TARGETS["drift"].plan(case.model(), PlanOptions("delegate")).on_cpu


def names_in(case):
    return Counter(operator.origin.name for operator in case.model().file_operators)


def transposed(s, x, order):
    return s.op("TRANSPOSE", [x, s.integers(order)], [x.shape[axis] for axis in order])


def product(s, a, b, **flags):
    shape = np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape
    return s.op("BATCH_MATMUL", [a, b], shape, "BatchMatMul", **flags)


def test_only_the_operator_that_the_target_refuses_is_changed():
    def draw(s):
        x = s.input((1, 2, 6, 8))
        scores = product(s, x, transposed(s, s.unary("TANH", x), (0, 1, 3, 2)))
        mean = s.op("MEAN", [scores, s.integers([3])], (1, 2, 6), "Reducer")
        return s.unary("RELU_0_TO_1", mean)

    outcome = for_drift(case := sketched(draw))
    outcome.assert_same_numbers()
    assert [rewrite.origin.name for rewrite in outcome.lowered.rewrites] == ["RELU_0_TO_1"]
    assert outcome.names - names_in(case) == {"MAXIMUM": 1, "MINIMUM": 1}


def _in_five_axes(middle):
    def draw(s):
        y = middle(s, s.reshape(s.input((1, 6, 4, 10)), (2, 3, 4, 5, 2)))
        return s.reshape(y, (1, int(np.prod(y.shape))))

    return draw


def _selected(s, x):
    is_positive = s.builder.op("GREATER", [x, s.builder.constant(0.0)], dtype="bool")
    return s.op("SELECT_V2", [is_positive, s.unary("LOG", x), s.constant((5, 1))], x.shape)


@pytest.mark.parametrize(
    ("name", "middle"),
    [
        ("TRANSPOSE", lambda s, x: transposed(s, x, (2, 0, 1, 4, 3))),
        ("TRANSPOSE", lambda s, x: transposed(s, x, (4, 3, 2, 1, 0))),
        ("BATCH_MATMUL", lambda s, x: product(s, x, s.input((1, 4, 2, 3)))),
        ("BATCH_MATMUL", lambda s, x: product(s, s.constant((3, 4, 7, 5)), x)),
        ("SUM", lambda s, x: s.op("SUM", [x, s.integers([1, 4])], (2, 4, 5), "Reducer")),
        ("CUMSUM", lambda s, x: s.op("CUMSUM", [x, s.integers(1)], kind="Cumsum", reverse=True)),
        ("CEIL", lambda s, x: s.unary("CEIL", x)),
        ("SELECT_V2", _selected),
    ],
)
def test_an_operator_of_too_many_axes_stays_that_operator(name, middle):
    outcome = for_drift(sketched(_in_five_axes(middle)))
    outcome.assert_same_numbers()
    assert (outcome.names[name] > 0, on_cpu(outcome.case)) == (True, {})
    assert not {"CONV_2D", "FLOOR", "MUL", "SPACE_TO_DEPTH"} & outcome.names.keys()
    assert [rewrite.condition for rewrite in outcome.lowered.rewrites if rewrite.condition] == []


def test_a_quantized_operator_keeps_its_kernel():
    def draw(s):
        grid = {"dtype": "int8", "quantization": (0.02, 3)}
        x = s.builder.input((1, 4, 6, 8), **grid)
        s.inputs.append(np.random.default_rng(0).integers(-100, 100, x.shape, np.int8))
        y = s.builder.op("RESHAPE", [x, s.integers([2, 2, 6, 2, 4])], (2, 2, 6, 2, 4), **grid)
        y = s.builder.op("ADD", [y, y], dtype="int8", quantization=(0.03, -1), version=2)
        shape = s.integers(x.shape)
        return s.builder.op("RESHAPE", [y, shape], x.shape, dtype="int8", quantization=(0.03, -1))

    outcome = for_drift(case := sketched(draw))
    assert (outcome.names.keys(), on_cpu(outcome.case)) == ({"ADD", "RESHAPE"}, {})
    np.testing.assert_array_equal(outcome.case.litert_outputs(), case.litert_outputs())


@pytest.mark.parametrize("seed", range(60))
def test_a_random_graph_keeps_its_numbers_and_ends_wholly_on_the_gpu(seed):
    outcome = for_drift(case := lowering_model(seed))
    outcome.assert_same_numbers(on_litert=not has_quantized_weights(case))
    graph = case.model().graph
    if all(tensor.rank <= 4 for tensor in (*graph.inputs, *graph.outputs)):
        assert on_cpu(outcome.case) == {}


@pytest.mark.parametrize("name", [n for n in CASES if operator_of(n) not in CUSTOM_OPERATORS])
def test_every_operator_keeps_its_numbers(name):
    for_drift(CASES[name]()).assert_same_numbers(on_litert=False)
