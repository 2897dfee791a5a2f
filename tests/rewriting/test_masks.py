import numpy as np
import pytest

from glfuse.selftest.case import Case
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


@pytest.mark.parametrize("fill", [-np.inf, -3e38])
def test_the_mask_of_a_softmax_keeps_its_value_so_that_no_logit_outweighs_it(fill):
    def draw(s):
        x, seen = s.input((1, 2, 4, 4)), s.builder.constant(np.tri(4, dtype=bool), "bool")
        logits = s.op("SELECT_V2", [seen, x, s.builder.constant(fill)], x.shape)
        return s.op("SOFTMAX", [logits], kind="Softmax", beta=1.0)

    case = sketched(draw)
    case.inputs[0][:] -= 1e5
    outcome = lowered(case)
    outcome.assert_same_numbers(on_litert=False)


def selected(s, mask, chosen, other):
    other = s.builder.constant(other) if isinstance(other, float) else other
    return s.op("SELECT_V2", [mask, chosen, other], np.broadcast_shapes(mask.shape, chosen.shape))


def _behind_a_reshape(s, x):
    roots = s.reshape(s.unary("RSQRT", s.reshape(x, (1, 3, 4))), x.shape)
    return s.binary("MUL", x, roots)


def _behind_selects(s, x):
    y = s.unary("LOG", x)
    for bound in (5.0, 4.0, 3.0):
        y = selected(s, condition(s, "LESS", x, s.builder.constant(bound)), y, bound)
    return y


def _overflowing(s, x):
    return s.binary(
        "POW", s.builder.constant(10.0), s.binary("MUL", s.unary("RELU", s.unary("NEG", x)), 99.0)
    )


@pytest.mark.parametrize("side", [_behind_a_reshape, _behind_selects, _overflowing])
def test_a_select_hides_what_is_not_finite_however_far_back(side):
    def draw(s, x):
        return selected(s, condition(s, "GREATER", x, s.builder.constant(0.0)), side(s, x), 0.0)

    outcome = lowered(on_edges(draw))
    outcome.assert_whole()
    outcome.assert_same_numbers()


@pytest.mark.parametrize(("causal", "padding"), [(-np.inf, -np.inf), (-3e38, -1e9)])
def test_of_two_masks_the_same_one_wins(causal, padding):
    def draw(s):
        x, is_token = s.input((1, 1, 4, 4)), s.input((1, 1, 1, 4))
        logits = s.binary("ADD", x, s.builder.constant(np.where(np.tri(4), 0, causal)))
        mask = condition(s, "GREATER", is_token, s.builder.constant(0.0))
        return s.op("SOFTMAX", [selected(s, mask, logits, padding)], kind="Softmax", beta=1.0)

    case = sketched(draw)
    case.inputs[1][:] = [-1, 1, 1, -1] if np.isfinite(padding) else [1, 1, -1, -1]
    lowered(case).assert_same_numbers()


def test_a_huge_fill_is_made_of_factors_that_fit_a_half_float():
    case = on_edges(lambda s, x: selected(s, condition(s, "LESS", x, s.unary("SIN", x)), x, -1e9))
    assert_exactly_the_same(case)
    operands = (x for node in lowered(case).case.model().graph for x in node.inputs)
    assert max(np.abs(x.data).max() for x in operands if x.data is not None) <= 65504


def test_a_count_is_whole():
    case = sketched(
        lambda s: s.op("SUM", [s.input((1, 41, 42)), s.integers([1])], (1, 42), "Reducer")
    )
    case.inputs[0][:] = np.tri(42, 41, -1).T
    assert_exactly_the_same(case)


def test_a_test_for_nan_stays_on_the_cpu():
    outcome = lowered(on_edges(lambda s, x: s.op("CAST", [condition(s, "NOT_EQUAL", x, x)])))
    assert "NaN" in outcome.lowered.left[0]
