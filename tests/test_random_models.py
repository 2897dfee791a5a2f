"""Seeded random models, in every mode, against the reference."""

import pytest

import glfuse
from tests.support import verdicts
from tests.support.outputs import assert_outputs_match
from tests.support.random_models import any_model


@pytest.mark.parametrize("fusion", ["none", "tuned"])
@pytest.mark.parametrize("seed", range(12))
def test_the_portable_modes_are_right(seed, fusion):
    case = any_model(seed)
    with glfuse.compile(case.content, fusion) as program:
        assert_outputs_match(case, program(*case.inputs), case.reference_outputs(), 1e-4)


@pytest.mark.parametrize(("seed", "device"), verdicts.DEVICE_BY_SEED.items())
def test_there_is_a_finding_exactly_where_the_real_delegate_errs(seed, device, quick_check):
    case, real = any_model(seed), verdicts.recorded(verdicts.RANDOM)[str(seed)]
    report = quick_check(case.content, case.inputs, device=device)
    assert report.ok == (real == "right")
    assert "mismatch" not in {finding.code for finding in report.findings}
    if real != "fails":
        assert report.partition.starts
