"""Faults of the kernel that ML Drift puts in the place of a normalization."""

import numpy as np

from glfuse.ir.fault import ON_CL, ON_DRIFT, Fault
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Values

# The error is about 1e-7 of this ratio squared, so below it there is only ordinary rounding.
_LEAST_MEAN_OVER_SPREAD = 10


def _lies_far_from_zero(mean: FileOperator, values: Values) -> bool:
    if (x := values.get(mean.parts[0].inputs[0])) is None:
        return True
    with np.errstate(all="ignore"):
        return bool((np.abs(x.mean(-1)) > _LEAST_MEAN_OVER_SPREAD * x.std(-1)).any())


VARIANCE_IN_ONE_PASS = Fault(
    "variance_in_one_pass",
    summary="a fused normalization loses the variance when the mean is far larger than the spread",
    remedy="Put a SUB of 0 after the first MEAN, so that the operators are not fused",
    engines=ON_CL + ON_DRIFT,
    can_strike=_lies_far_from_zero,
    is_rare=True,
)


NORM_OPERANDS_CONFUSED = Fault(
    "norm_operands_confused",
    summary="operators that only resemble a normalization are run as one",
    remedy="Put a SUB of 0 after the first MEAN, so that the operators are not fused",
    engines=ON_CL + ON_DRIFT,
)
