import numpy as np
import pytest

from tests.support.case import Case
from tests.support.lowering import lowered
from tests.support.quirks import sketched

_EDGES = np.array([[-2.5, -1.5, -0.5, -1e-6, 0, 1e-6, 0.5, 1, 1.5, 2.5, 3, 1e4]], np.float32)


def condition(s, name, a, b):
    return s.builder.op(name, [a, b], dtype="bool")


def on_edges(draw):
    case = sketched(lambda s: draw(s, s.input(_EDGES.shape)))
    return Case(case.content, [_EDGES])


def assert_exactly_the_same(case):
    outcome = lowered(case)
    outcome.assert_whole()
    np.testing.assert_array_equal(outcome.case.litert_outputs(), case.litert_outputs())


@pytest.mark.parametrize("threshold", [0.0, 0.5, -np.inf])
@pytest.mark.parametrize(
    "name", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
)
def test_a_comparison_is_exact_at_its_threshold(name, threshold):
    def draw(s, x):
        return s.op("CAST", [condition(s, name, x, s.builder.constant(threshold))])

    assert_exactly_the_same(on_edges(draw))


@pytest.mark.parametrize("name", ["ROUND", "CEIL", "SIGN"])
def test_rounding_is_exact_at_ties(name):
    assert_exactly_the_same(on_edges(lambda s, x: s.unary(name, x)))


def test_a_select_still_hides_a_division_by_zero():
    def draw(s, x):
        zero = s.builder.constant(0.0)
        quotient = s.unary("TANH", s.binary("DIV", s.unary("SIN", x), x))
        return s.op("SELECT_V2", [condition(s, "EQUAL", x, zero), zero, quotient], x.shape)

    assert_exactly_the_same(on_edges(draw))


def test_a_select_can_give_infinity():
    def draw(s, x):
        is_small = condition(s, "LESS", x, s.builder.constant(1.0))
        return s.op("SELECT_V2", [is_small, x, s.builder.constant(-np.inf)], x.shape)

    # LiteRT's own kernels for ADD and DIV stop at the largest float; the GPU's do not.
    case = on_edges(draw)
    np.testing.assert_array_equal(lowered(case).case.reference_outputs(), case.litert_outputs())


@pytest.mark.parametrize("by", ["SELECT_V2", "ADD"])
def test_the_mask_of_a_softmax_fits_a_half_float(by):
    def draw(s):
        x, seen = s.input((1, 2, 4, 4)), np.tri(4, dtype=bool)
        if by == "ADD":
            logits = s.binary("ADD", x, s.builder.constant(np.where(seen, 0, -np.inf)))
        else:
            operands = [s.builder.constant(seen, "bool"), x, s.builder.constant(-3e38)]
            logits = s.op("SELECT_V2", operands, x.shape)
        return s.op("SOFTMAX", [logits], kind="Softmax", beta=1.0)

    outcome = lowered(sketched(draw))
    outcome.assert_same_numbers()
    operands = (x for node in outcome.case.model().graph for x in node.inputs)
    assert max(np.abs(x.data).max() for x in operands if x.data is not None) < 65504 / 2
