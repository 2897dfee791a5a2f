import numpy as np

import glfuse

ROUNDING = """
format = 1
outputs = ["y"]
inputs = { x = [%d] }
[[node]]
label = "round"
inputs = ["x"]
outputs = ["y"]
source = "value_0 = to_half(value_0);"
"""


def test_to_half_rounds_every_half_float_and_every_tie_as_numpy_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    edges = np.float32([65519.99, 65520, 1e5, 3e38, np.inf, 1e-10])
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), edges])
    x = np.concatenate([x, -x, np.float32([np.nan])])

    (y,) = glfuse.compile((ROUNDING % x.size).encode())(x)

    with np.errstate(over="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y[:-1]), np.signbit(expected[:-1]))
