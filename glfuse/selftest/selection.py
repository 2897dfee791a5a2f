"""Which operator cases test a driver, and in which modes."""

import numpy as np

from glfuse.selftest.case_runs import CaseRun
from glfuse.selftest.cases import CASES, operator_of

# One for each kind of kernel.
QUICK = (
    CaseRun("CONV_2D-plain", "tuned"),
    CaseRun("DEPTHWISE_CONV_2D-plain", "tuned"),
    CaseRun("SOFTMAX-one_pixel", "delegate"),  # reduces in shared memory
    CaseRun("EXP-plain", "none"),
    CaseRun("TANH-plain", "none"),
    CaseRun("FLOOR_DIV-int32", "none"),
    CaseRun("MUL-int64", "none"),
    CaseRun("CONV_2D-pointwise", "tuned", "fp16"),  # reads halves
    CaseRun("CUMSUM-exclusive", "tuned", "fp16"),  # writes them too
)

# These are continuous, so that rounding to halves moves a result only a little.
_IN_HALVES = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "ADD", "MUL"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "CONCATENATION", "PRELU", "LOGISTIC"),
    *("CUMSUM", "BATCH_MATMUL"),
}


def every_run() -> list[CaseRun]:
    runs = [CaseRun(name, fusion) for fusion in ("tuned", "none", "delegate") for name in CASES]
    halves = [name for name in CASES if operator_of(name) in _IN_HALVES and _takes_floats(name)]
    runs += [CaseRun(name, fusion, "fp16") for fusion in ("tuned", "delegate") for name in halves]
    return runs


def _takes_floats(name: str) -> bool:
    return all(x.dtype == np.float32 for x in CASES[name]().inputs)
