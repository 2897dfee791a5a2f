import math

import numpy as np
import pytest

from glfuse.base.minimize import minimize
from glfuse.ir.tensor import Quantization, Tensor
from glfuse.reference.compare import error_of

NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1, 9], [1, 10], 0.1),
        ([NAN, INF, 9], [NAN, INF, 10], 0.1),
        ([NAN, 1], [1, 1], INF),
        ([1, 1], [NAN, 1], INF),
        ([-INF], [INF], INF),
        ([INF], [1e300], 0),  # float32 has no such number
        ([0, 0], [0, 0], 0),
        ([1e-9, 0], [0, 0], INF),
        ([1e-39, 0], [0, 0], 0),  # a driver may flush it
        ([1e-6, 1e-6], [1e-6, 2e-6], 0.5),
        ([0, 0], [2, 4], 1),
        ([], [], 0),
    ],
)
def test_errors(actual, expected, error):
    assert error_of(np.float32(actual), np.float64(expected)) == pytest.approx(error)


def test_integers_must_be_equal():
    assert error_of(np.int32([1000]), np.int32([1000])) == 0
    assert error_of(np.int32([1001]), np.int32([1000])) == INF


def test_a_quantized_value_may_be_one_step_off():
    tensor = Tensor("q", (1,), np.dtype(np.int8), quantization=Quantization(0.5, 0))
    assert error_of(np.float32([10.5]), np.float64([10]), tensor) == 0
    assert error_of(np.float32([11]), np.float64([10]), tensor) == pytest.approx(0.05, abs=1e-3)


def test_minimize_keeps_only_what_is_needed_and_says_when_it_was_stopped():
    assert minimize(range(40), lambda part: {3, 17, 18} <= set(part)) == ([3, 17, 18], True)
    assert minimize(range(4), lambda part: True, must_stop=lambda: True) == ([0, 1, 2, 3], False)


@pytest.mark.parametrize("place", [0, 50_000, -1])
@pytest.mark.parametrize(("value", "error"), [(2, 0.5), (NAN, INF)])
def test_one_wrong_element_shows_anywhere_in_a_long_array(place, value, error):
    expected = np.full(100_000, 4.0)
    actual = (expected + 0.25).astype(np.float32)
    actual[place] = value
    assert error_of(actual, expected) == error
