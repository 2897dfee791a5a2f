"""The verdict in fp16 holds for the worst arithmetic that a GPU may use, and past the samples."""

import json

import numpy as np
import pytest

import glfuse
from glfuse.engines.drift import vulkan
from tests.support import half_patterns as patterns
from tests.support import normalizations
from tests.support.half_patterns import PICTURE, case_of, signal
from tests.support.quirks import sketched


def checked(case, engine="cl"):
    return glfuse.check(case.content, inputs=case.inputs, engine=engine, precision="fp16")


def norm(epsilon, silent_rows=0):
    return sketched(lambda s: patterns.summed_norm(s, signal(s, silent_rows=silent_rows), epsilon))


@pytest.mark.parametrize("engine", ["cl", "drift"])
def test_an_epsilon_that_this_driver_keeps_may_be_flushed(engine):
    report = checked(norm(1e-5, silent_rows=2), engine)
    (finding,) = report.findings
    assert [row.status for row in report.outputs] == ["ok"]
    assert (finding.code, finding.operator_name) == ("fp16_underflow", "ADD")
    assert finding.is_worst_case
    assert "not on a run" in finding.message


def test_an_epsilon_that_a_half_holds_is_right():
    report = checked(norm(1e-4, silent_rows=2))
    assert (report.findings, report.warnings) == ((), ())


def test_a_sum_overflows_though_this_driver_stops_at_the_largest_half():
    case = sketched(
        lambda s: s.convolution(patterns.pooled(s, signal(s, 1, PICTURE, offset=114.5)))
    )
    (finding,) = checked(case, "drift").findings
    assert (finding.code, finding.operator, finding.is_worst_case) == ("fp16_overflow", 0, True)


def test_silence_is_a_finding_if_no_gpu_holds_the_epsilon_and_else_a_warning():
    (finding,) = checked(norm(1e-8)).findings
    assert "With silence" in finding.message
    report = checked(norm(1e-5))
    assert (report.findings, ["silence" in w.message for w in report.warnings]) == ((), [True])


def test_a_mask_that_hides_a_whole_row_is_tried():
    def draw(s):
        shown, half = patterns.mask(s, patterns.ROWS), s.builder.constant(0.5)
        is_on, x = s.builder.op("GREATER", [shown, half], dtype="bool"), signal(s)
        return patterns.softmax(s, s.op("SELECT_V2", [is_on, x, s.builder.constant(-1e9)], x.shape))

    (finding,) = checked(sketched(draw)).findings
    assert finding.code == "fp16_overflow"
    assert "masks that are all off" in finding.message


def test_silence_counts_even_if_the_wrong_result_is_finite():
    def draw(s):
        operands = [s.unary("ABS", x := signal(s)), s.builder.constant(1e-8)]
        return s.binary("ADD", x, s.unary("CAST", s.builder.op("LESS", operands, dtype="bool")))

    (finding,) = checked(sketched(draw)).findings
    assert "With silence" in finding.message


def test_what_a_kernel_computes_in_floats_does_not_overflow():
    """Only the first spelling becomes one kernel, though both compute the same."""

    def grouped(s):
        return normalizations.centring(s, signal(s, 600))["result"]

    def written_out(s):
        return patterns.summed_norm(s, signal(s, 600), normalizations.EPSILON)

    assert checked(sketched(grouped)).ok
    assert [finding.code for finding in checked(sketched(written_out)).findings] == [
        "fp16_overflow"
    ]


def test_gl_keeps_floats_within_a_shader():
    case = sketched(lambda s: s.unary("SQRT", s.unary("SQUARE", signal(s, 5e-3))))
    assert checked(case, "gl").ok
    assert [finding.code for finding in checked(case, "cl").findings] == ["fp16_underflow"]


@pytest.mark.parametrize(("factor", "is_right"), [(1e-2, True), (1e-4, False)])
def test_a_factor_is_judged_with_the_weights_that_it_is_folded_into(factor, is_right):
    def draw(s):
        return s.binary("MUL", s.convolution(signal(s, 1000, PICTURE)), factor)

    assert checked(sketched(draw)).ok == is_right


@pytest.mark.parametrize(("precision", "is_right"), [("fp16", False), ("mixed", True)])
def test_products_are_flushed_only_where_sums_are_halves(precision, is_right):
    def draw(s):
        x = signal(s, 0.005, (1, 1, 2, 512), offset=0.02)
        operands = [
            x,
            s.builder.constant(np.full((4, 1, 1, 512), 1 / 1024)),
            s.builder.constant(np.zeros(4)),
        ]
        return s.op("CONV_2D", operands, (1, 1, 2, 4), "Conv2D", strideH=1, strideW=1)

    case = sketched(draw)
    report = glfuse.check(case.content, inputs=case.inputs, engine="cl", precision=precision)
    assert report.ok == is_right
    assert is_right or "a typical product" in report.findings[0].message


def test_the_count_of_a_long_mean_is_no_half():
    case = sketched(
        lambda s: patterns.reduced(s, "MEAN", signal(s, 1, (1, 300, 300, 4), np.arange(4)), (1, 2))
    )
    report = checked(case)
    assert (report.findings, report.warnings) == ((), ())
    assert report.outputs[0].unfused < 1e-2


def test_without_vulkan_it_is_still_tried(monkeypatch):
    monkeypatch.setattr(vulkan, "drivers", tuple)
    case = case_of("rms_norm")
    rows = glfuse.check(case.content, inputs=case.inputs).engines
    assert [(row.verdict, row.cause) for row in rows if row.engine == "drift"] == [
        ("predicted", None),
        ("failed", "fp16_overflow"),
    ]


def test_a_constant_that_does_not_fit_is_seen_with_no_run(glfuse_cli, no_opengl, tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(norm(1e-8).content)
    words = "fuse", model, "--engine=drift", "--precision=fp16"
    assert "the constant 1e-08 of ADD #6 may be zero" in " ".join(glfuse_cli(*words).stdout.split())
    plan = json.loads(glfuse_cli(*words, "--json").stdout)
    assert [hazard["code"] for hazard in plan["hazards"]] == ["fp16_underflow"]
