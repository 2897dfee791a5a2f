"""The delegate's kernels on the operator cases, and on the models built after bug reports."""

import pytest

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.reference.compare import error_of
from glfuse.selftest.cases import CASES, operator_of
from tests.support import verdicts
from tests.support.dispatches import dispatch_difference
from tests.support.outputs import assert_outputs_match
from tests.support.reported import ROWS, arrays_of, model_of

REAL = verdicts.recorded(verdicts.OPERATORS)
# The real delegate's runner takes only floats. These follow from its rules for quantized models.
QUANTIZED = [
    *("QUANTIZE-plain", "QUANTIZE-uint8", "QUANTIZE-int8_to_uint8", "DEQUANTIZE-plain"),
    *("DEQUANTIZE-uint8", "DEQUANTIZE-float16", "CONV_2D-int8", "CONV_2D-uint8"),
    *("DEPTHWISE_CONV_2D-int8", "ADD-int8", "SUB-uint8", "MUL-int8", "RELU-int8"),
    *("HARD_SWISH-int8", "LOGISTIC-int8", "TANH-uint8", "SOFTMAX-int8", "MEAN-int8"),
    *("AVERAGE_POOL_2D-uint8", "MAX_POOL_2D-int8", "RESIZE_BILINEAR-int8", "PAD-int8"),
    *("RESHAPE-uint8", "CONCATENATION-uint8_rescaled"),
]
SOUND = [name for name, verdict in REAL.items() if verdict == "right"] + QUANTIZED


def test_every_case_with_float_edges_has_a_recorded_verdict():
    assert list(REAL) == [name for name, _ in verdicts.operator_cases()]


@pytest.mark.parametrize("name", REAL)
def test_there_is_a_finding_exactly_where_the_real_delegate_errs(name, quick_check):
    case = CASES[name]()
    codes = {finding.code for finding in quick_check(case.content, case.inputs).findings}
    assert bool(codes) == (REAL[name] != "right")
    assert "mismatch" not in codes


@pytest.mark.parametrize("name", SOUND)
def test_what_the_real_delegate_gets_right_is_right(name):
    case = CASES[name]()
    with glfuse.compile(case.content, "delegate") as program:
        outputs = program(*case.inputs)
    # The delegate has only the tanh form of GELU, which is off by up to 5e-4.
    tolerance = 5e-4 if operator_of(name) == "GELU" else 1e-5
    assert_outputs_match(case, outputs, case.reference_outputs(), tolerance)


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row["dispatches"]])
def test_a_reported_model_has_the_real_dispatches_and_numbers(name):
    path, row = model_of(name), ROWS[name]
    plan = make_plan(open_model(path).model(), PlanOptions("delegate"))
    assert dispatch_difference(plan, row["dispatches"]) is None
    with glfuse.compile(path, "delegate") as program:
        outputs = program(*arrays_of(name, "arg"))
    real = arrays_of(name, "delegate" if row["delegate"] == "wrong" else "out")
    for ours, theirs in zip(outputs, real, strict=True):
        assert error_of(ours, theirs) < 1e-4
