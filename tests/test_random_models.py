"""Seeded random models, in every mode, against the reference."""

import pytest

import glfuse
from glfuse.delegate.devices import DEVICES
from tests.support.case import assert_outputs_match
from tests.support.random_models import awkward_model, random_model


@pytest.mark.parametrize("fusion", ["none", "tuned"])
@pytest.mark.parametrize("seed", range(12))
def test_the_portable_modes_are_right(seed, fusion):
    case = (awkward_model if seed % 2 else random_model)(seed)
    with glfuse.compile(case.content, fusion) as program:
        assert_outputs_match(case, program(*case.inputs), case.reference_outputs(), 1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_the_delegate_is_right_or_has_a_known_fault(seed, quick_check):
    case = (awkward_model if seed % 2 else random_model)(seed)
    report = quick_check(case.content, case.inputs, device=list(DEVICES)[seed // 2 % 4])
    assert "mismatch" not in {finding.code for finding in report.findings}
    assert report.findings or max(output.fused for output in report.outputs) < 1e-3
