"""The delegate's kernels on the operator cases, and on the models built after bug reports."""

import pytest

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.reference.compare import error_of
from tests.support.case import assert_outputs_match
from tests.support.dispatches import dispatch_difference
from tests.support.operator_cases import CASES, operator_of
from tests.support.reported import ROWS, arrays_of, model_of


def is_sound(name):
    model = CASES[name]().model()
    return len(model.graph) and not make_plan(model, PlanOptions("delegate")).trace.hazards


SOUND = [name for name in CASES if is_sound(name)]


def test_the_common_operators_are_among_the_sound_cases():
    common = {"ADD", "CONV_2D", "FULLY_CONNECTED", "MEAN", "PAD", "SOFTMAX", "TRANSPOSE_CONV"}
    assert common <= set(map(operator_of, SOUND))


@pytest.mark.parametrize("name", SOUND)
def test_an_operator_without_a_fault_is_right(name):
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
