"""Repairs of fp16 that do not depend on the samples."""

import re

import numpy as np
import pytest

import glfuse
from glfuse.checking.check import check_model
from glfuse.checking.scope import BARE
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.repair.fix import fix_model
from glfuse.request import Request
from glfuse.selftest.case import Case
from tests.support import half_patterns as patterns
from tests.support.half_patterns import HALF_PATTERNS, case_of, louder, signal
from tests.support.quirks import sketched

IN_HALVES = Request(engine="cl", precision="fp16").named_engine("cl")


def codes_in(content, inputs):
    checked = check_model(IN_HALVES, open_model(content), [Sample("drawn", inputs)], scope=BARE)
    return {finding.code for finding in checked.report.findings}


def fixed(case):
    return fix_model([IN_HALVES], open_model(case.content), [Sample("drawn", case.inputs)])


def fits(case):
    return all(np.abs(x).max() < 65504 for x in (*case.inputs, *case.reference_outputs()))


@pytest.mark.parametrize("name", HALF_PATTERNS)
def test_a_stable_form_holds_on_far_larger_and_smaller_inputs(name):
    (code, words, _), case = HALF_PATTERNS[name], case_of(name)
    repair = fixed(case)

    assert code in codes_in(case.content, case.inputs)
    assert repair.unrepaired == ()
    assert any(words in change.description for change in repair.changes)
    for other in filter(fits, (louder(case, 30), louder(case, 1 / 30))):
        assert not codes_in(repair.content, other.inputs)


def test_a_scaled_norm_keeps_its_epsilon_in_effect():
    case = sketched(lambda s: patterns.rms_norm(s, signal(s, 600), epsilon=1e-3))
    repair, faint = fixed(case), louder(case, 1e-5)
    assert [(change.condition, change.is_fitted) for change in repair.changes] == [(None, False)]
    (right,) = faint.reference_outputs()
    assert np.abs(right).max() < 0.5  # without the epsilon it would pass 1
    np.testing.assert_allclose(Case(repair.content, faint.inputs).litert_outputs()[0], right, 1e-5)


def test_a_row_that_is_masked_whole_comes_out_as_on_the_cpu():
    case = case_of("lowest_mask")
    inputs = [np.zeros_like(case.inputs[0]), case.inputs[1]]
    file = open_model(fixed(case).content)
    with IN_HALVES.load(file, file.model()) as session:
        np.testing.assert_allclose(session.run(inputs)[0], 1 / 32, rtol=1e-2)


def test_an_offset_stays_if_another_reader_can_tell():
    def draw(s):
        x = s.binary("ADD", signal(s), 2000.0)
        return [patterns.softmax(s, x), s.unary("NEG", x)]

    (left,) = fixed(sketched(draw)).unrepaired
    assert left.code == "fp16_rounding"
    assert "only fp32 will do" in left.why_left
    assert "setPrecisionLossAllowed(false)" in left.why_left


def test_attention_over_many_keys_sums_only_what_differs_from_the_mean():
    case = sketched(patterns.long_attention)
    assert codes_in(case.content, case.inputs) == {"fp16_rounding"}

    repair = fixed(case)

    assert repair.unrepaired == ()
    assert any("values' mean off" in change.description for change in repair.changes)
    results = Case(repair.content, case.inputs).litert_outputs()
    np.testing.assert_allclose(results, case.reference_outputs(), rtol=1e-5)


def test_a_smooth_picture_is_summed_without_the_means_of_its_patches():
    def draw(s):
        weights = np.random.default_rng(0).normal(0, 1, (8, 16, 16, 3))
        weights += np.linspace(-1, 1, 16)[:, None, None]  # an edge filter: its sum swells and falls
        weights -= weights.mean((1, 2), keepdims=True)
        x = signal(s, 0.2, (1, 32, 32, 3), offset=8)
        operands = [x, s.builder.constant(weights), s.constant((8,))]
        return s.op("CONV_2D", operands, (1, 2, 2, 8), "Conv2D", strideH=16, strideW=16, padding=1)

    case = sketched(draw)
    assert codes_in(case.content, case.inputs) == {"fp16_rounding"}

    repair = fixed(case)

    assert repair.unrepaired == ()
    assert any("patch's mean" in change.description for change in repair.changes)


def partly_repairable(s):
    lost = patterns.softmax(s, s.binary("ADD", signal(s), 30000.0))
    coarse = s.binary("ADD", signal(s), 400.0)
    return [lost, patterns.softmax(s, coarse), s.unary("NEG", coarse)]


@pytest.mark.parametrize("most_elements", [0, 1 << 20], ids=["huge", "small"])
def test_a_form_that_only_lessens_the_error_is_kept_and_said_to(monkeypatch, most_elements):
    monkeypatch.setattr("glfuse.checking.scope.Scope.most_elements", most_elements)

    repair = fixed(sketched(partly_repairable))

    assert {left.code for left in repair.unrepaired} == {"fp16_rounding"}
    assert [row.after.verdict for row in repair.verdicts] == ["wrong"]
    note = repair.notes[0]
    before, after = map(float, re.search(r"fell from (\S+) to (\S+) on cl", note).groups())
    assert 0.05 < after < before / 2


def overflowing_product(s):
    wide = s.binary("MUL", signal(s, 100), s.builder.constant([900.0] * 32))
    return s.binary("DIV", s.unary("RELU", wide), 5000.0)


@pytest.mark.parametrize("name", ["keras_norm", "softmax", "lowest_mask"])
def test_a_huge_model_gets_the_same_stable_forms(name, monkeypatch):
    case = case_of(name)
    usual = fixed(case)
    monkeypatch.setattr("glfuse.checking.scope.Scope.most_elements", 0)

    repair = fixed(case)

    assert (repair.changes, repair.unrepaired) == (usual.changes, ())


def test_a_huge_model_gets_factors_for_its_samples_and_is_told_its_range(monkeypatch):
    monkeypatch.setattr("glfuse.checking.scope.Scope.most_elements", 0)
    case = sketched(overflowing_product)

    repair = fixed(case)

    (note,) = repair.notes
    largest = int(re.search(r"to (\d+) times", note)[1])
    assert (repair.unrepaired, largest < 30) == ((), True)
    assert not codes_in(repair.content, louder(case, largest).inputs)


def test_factors_that_fit_the_samples_leave_room_and_state_their_range():
    case = sketched(overflowing_product)
    repair = fixed(case)
    assert [change.is_fitted for change in repair.changes] == [True]
    (note,) = repair.notes
    assert "fitted to the samples: it holds for inputs from" in note
    assert not codes_in(repair.content, louder(case, 30).inputs)


def test_nothing_is_done_for_fp16_if_only_fp32_is_asked_for():
    case = case_of("rms_norm")
    repair = glfuse.fix(case.content, inputs=case.inputs, engine="cl", precision="fp32")
    assert repair.content == case.content


@pytest.mark.parametrize("name", ["silent_rows", "instance_norm"])
def test_lowering_for_gl_does_not_hide_a_pattern(name):
    case = case_of(name)
    repair = glfuse.fix(case.content, inputs=case.inputs, engine="gl,cl", precision="fp16")
    assert repair.unrepaired == ()
    assert any("largest of them" in change.description for change in repair.changes)


def test_the_logarithm_of_a_magnitude_keeps_its_floor():
    def draw(s):
        power = s.binary("ADD", *(s.unary("SQUARE", signal(s, 400)) for _ in range(2)))
        return s.unary("LOG", s.unary("SQRT", s.binary("ADD", power, 1e-12)))

    case = sketched(draw)
    repair, silence = fixed(case), louder(case, 0)
    assert repair.unrepaired == ()
    (result,) = Case(repair.content, silence.inputs).litert_outputs()
    np.testing.assert_allclose(result, np.log(1e-6), rtol=1e-5)
