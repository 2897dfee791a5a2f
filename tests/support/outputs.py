"""The assertion on a case's outputs. `glfuse doctor` judges a driver by the same rule."""

import numpy as np

from glfuse.selftest.case import TOLERANCE


def assert_outputs_match(case, actual, expected, tolerance=TOLERANCE):
    assert all(np.isfinite(wanted).all() for wanted in expected if wanted.dtype.kind == "f")
    difference = case.difference(actual, expected, tolerance)
    assert difference is None, difference
