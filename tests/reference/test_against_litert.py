import pytest

from glfuse.importers.tflite.reader import CONVERTERS
from glfuse.reference import windows
from glfuse.selftest.cases import CASES, CUSTOM_OPERATORS, operator_of
from tests.support.outputs import assert_outputs_match
from tests.support.random_models import random_model

NOT_IN_LITERT = (*CUSTOM_OPERATORS, "STABLEHLO_SORT")
BUILTIN_CASES = [name for name in CASES if operator_of(name) not in NOT_IN_LITERT]


def test_every_converter_has_a_case():
    assert set(CONVERTERS) == {operator_of(name) for name in CASES}


def test_each_operator_starts_with_its_plain_case():
    first = {operator_of(name): name for name in reversed(CASES)}
    assert [name for name in first.values() if not name.endswith("-plain")] == []


@pytest.mark.parametrize("name", BUILTIN_CASES)
def test_operator(name):
    case = CASES[name]()
    assert_outputs_match(case, case.reference_outputs(), case.litert_outputs())


@pytest.mark.parametrize(
    "name", [name for name in CASES if operator_of(name) in ("CONV_2D", "DEPTHWISE_CONV_2D")]
)
def test_a_convolution_row_by_row(name, monkeypatch):
    monkeypatch.setattr(windows, "_BAND_ELEMENTS", 1)
    test_operator(name)


@pytest.mark.parametrize("seed", range(100))
def test_random_model(seed):
    case = random_model(seed)
    assert_outputs_match(case, case.reference_outputs(), case.litert_outputs())
