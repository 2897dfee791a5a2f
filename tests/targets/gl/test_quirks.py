"""The emulation against what the real delegate was measured to do."""

import numpy as np
import pytest

import glfuse
from glfuse.base.errors import DelegateError
from glfuse.engines.modes import make_plan
from tests.support.dispatches import dispatch_difference
from tests.support.outputs import assert_outputs_match
from tests.support.quirks import QUIRKS, recorded

RUNNING = [name for name in QUIRKS if recorded()[name]]


def outputs_of(quirk, fusion="delegate"):
    case = quirk.case()
    keywords = {"precision": quirk.precision, "device": quirk.device}
    with glfuse.compile(case.content, fusion, **keywords) as program:
        return program(*case.inputs)


@pytest.mark.parametrize("name", RUNNING)
def test_dispatches_and_numbers_are_the_real_ones(name):
    quirk, real = QUIRKS[name], recorded()[name]
    plan = make_plan(quirk.case().model(), quirk.options)
    assert dispatch_difference(plan, real["dispatches"]) is None
    outputs = outputs_of(quirk)
    if not any(fault.is_predicted for fault in plan.trace.hazards):
        for ours, theirs in zip(outputs, real["outputs"], strict=True):
            # Far below a half float's step, so a rounding too many or too few fails.
            np.testing.assert_allclose(ours.ravel(), theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in QUIRKS if name not in RUNNING])
def test_what_the_real_one_refuses_is_refused(name):
    with pytest.raises(DelegateError, match=QUIRKS[name].fault):
        outputs_of(QUIRKS[name])


@pytest.mark.parametrize("name", QUIRKS)
def test_the_check_names_the_fault(name, quick_check):
    quirk = QUIRKS[name]
    case = quirk.case()
    report = quick_check(case.content, case.inputs, precision=quirk.precision, device=quirk.device)
    assert {finding.code for finding in report.findings} == {quirk.fault} - {None}


@pytest.mark.parametrize("fusion", ["none", "tuned"])
@pytest.mark.parametrize("name", [name for name, quirk in QUIRKS.items() if quirk.fault])
def test_the_other_modes_have_no_quirk(name, fusion):
    case = QUIRKS[name].case()
    assert_outputs_match(case, outputs_of(QUIRKS[name], fusion), case.reference_outputs())
