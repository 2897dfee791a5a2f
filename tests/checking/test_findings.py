import json

import numpy as np
import pytest

import glfuse
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.targets.gl.fusion import auto_input
from glfuse.targets.gl.kernels import elementwise
from tests.support.quirks import sketched
from tests.support.reported import ROWS, arrays_of, data_of, model_of

RNG = np.random.default_rng(0)


def codes(findings):
    return [finding.code for finding in findings]


def mean(builder, x):
    axes = builder.constant([1, 2], "int32")
    return builder.op("MEAN", [x, axes], (1, 1, 1, x.shape[3]), options("Reducer", keepDims=True))


def pointwise(builder, x, weights):
    table = options("Conv2D", strideW=1, strideH=1)
    operands = [x, builder.constant(weights), builder.constant(np.zeros(len(weights)))]
    return builder.op("CONV_2D", operands, (*x.shape[:3], len(weights)), table)


@pytest.mark.parametrize("name", ROWS)
def test_each_reported_model_gets_its_own_fault_and_no_other(name, quick_check):
    row = ROWS[name]
    report = quick_check(model_of(name), arrays_of(name, "arg"))
    assert set(codes(report.findings)) == {row["fault"]} - {None}


@pytest.mark.parametrize("name", [name for name in ROWS if name.startswith("fp16_")])
def test_fp16_faults(name):
    report = glfuse.check(model_of(name), engine="gl", inputs=data_of(name), precision="fp16")
    assert set(codes(report.findings)) == {ROWS[name]["fp16_fault"]} - {None}
    assert (report.keep_fp32 is None) == report.ok


def test_an_overflow_that_fusion_avoids_is_only_a_warning():
    name = "fp16_overflow_inside_fusion"
    report = glfuse.check(model_of(name), engine="gl", inputs=data_of(name), precision="fp16")
    assert report.ok
    assert codes(report.warnings) == ["fp16_overflow"]


def test_only_the_operators_that_need_fp32_are_kept():
    builder = ModelBuilder()
    x = builder.input((1, 3, 3, 4))
    for gain in (1.0, 3e4, 1e-4, 1.0):
        x = pointwise(builder, x, np.full((4, 1, 1, 4), gain))
    content, inputs = builder.build(x), [np.ones((1, 3, 3, 4), np.float32)]

    report = glfuse.check(content, engine="gl", inputs=inputs, precision="fp16")

    assert [(f.code, f.operator) for f in report.findings] == [("fp16_overflow", 1)]
    assert report.keep_fp32.operators == (1, 2)
    assert report.keep_fp32.is_minimal
    assert report.tensors[1].fp16_headroom == pytest.approx(65504 / 48e4)
    assert glfuse.check(
        content, inputs=inputs, precision="fp16", switch_off=["fp16:1", "fp16:2"]
    ).ok


@pytest.mark.parametrize(
    ("shape", "found", "warned"),
    [
        ((64, 64, 4), False, False),  # exactly one tile for each thread
        ((72, 64, 4), True, False),
        ((8, 72, 8), True, False),
        ((32, 16, 16), False, True),  # stray writes, right numbers
        ((72, 68, 4), False, False),  # not tiled: 8 does not divide the width,
        ((72, 72, 3), False, False),  # nor 4 the channels,
        ((128, 128, 36), False, False),  # and here the shared array would be too large
    ],
)
def test_the_boundary_of_the_tiled_mean(shape, found, warned, quick_check):
    builder = ModelBuilder()
    report = quick_check(builder.build(mean(builder, builder.input((1, *shape)))))
    assert (bool(report.findings), bool(report.warnings)) == (found, warned)


def test_a_hazard_that_does_not_strike_is_a_warning():
    name = "pad_then_max_pool"
    report = glfuse.check(
        model_of(name), engine="gl", inputs=[np.abs(x) for x in arrays_of(name, "arg")]
    )
    assert report.ok
    assert codes(report.warnings) == ["pad_merged_into_pool"]


def test_one_fault_hides_no_other():
    """NaNs from spare lanes flood the map, an operator has no kernel, and a mean is tiled."""
    builder = ModelBuilder()
    a, b = (builder.input((1, 72, 8, 3)) for _ in range(2))
    x = pointwise(builder, builder.op("DIV", [a, b]), RNG.random((4, 1, 1, 3)))
    x = builder.op("TRANSPOSE", [x, builder.constant([0, 2, 1, 3], "int32")], (1, 8, 72, 4))
    inputs = list(RNG.uniform(1, 2, (2, 1, 72, 8, 3)).astype(np.float32))

    report = glfuse.check(builder.build(mean(builder, x)), engine="gl", inputs=inputs)

    found = [(finding.code, finding.operator) for finding in report.findings]
    assert found == [("spare_lanes", 1), ("unsupported", 2), ("tiled_mean", 3)]


def test_an_error_made_at_a_node_is_told_from_one_passed_down():
    builder = ModelBuilder()
    x = mean(builder, builder.input((1, 72, 8, 4)))
    content = builder.build(pointwise(builder, x, RNG.random((4, 1, 1, 4))))
    ramp = np.linspace(0, 1, 72 * 8 * 4, dtype=np.float32).reshape(1, 72, 8, 4) ** 4
    report = glfuse.check(content, engine="gl", inputs=[ramp])

    made, passed_down = report.tensors
    assert report.first_divergence == made
    assert (made.operator, made.name) == (0, f"t{x.index}")
    assert made.own_error == made.error > 0.05
    assert passed_down.own_error < 1e-6 < 0.05 < passed_down.error


def test_a_broken_renaming_is_caught_and_blamed(monkeypatch):
    assert glfuse.check("max_relu_add").ok
    monkeypatch.setattr(auto_input, "rename_operands", lambda text, names: text)
    inputs = list(RNG.normal(size=(3, 1, 4, 4, 8)).astype(np.float32))

    (finding,) = glfuse.check("max_relu_add", inputs=inputs).findings

    assert finding.code == "mismatch"
    assert finding.decision in ("auto_input:0", "auto_input:1")
    assert "value_0 = max(value_0, value_1);" in finding.lines
    assert glfuse.check("max_relu_add", inputs=inputs, switch_off="auto_input").ok


def test_a_wrong_kernel_that_no_rule_knows_is_named(monkeypatch, quick_check):
    right = elementwise._code
    monkeypatch.setattr(
        elementwise, "_code", lambda f, *a, **k: right(f.replace("sin", "cos"), *a, **k)
    )
    builder = ModelBuilder()
    x = builder.input((1, 2, 2, 4))
    for name in ("ABS", "SIN", "NEG"):
        x = builder.op(name, [x])

    (finding,) = quick_check(builder.build(x)).findings

    assert (finding.code, finding.operator, finding.decision) == ("mismatch", 1, None)
    assert finding.lines == ("value_0 = sine_of(value_0, 1);",)


def test_the_worst_of_a_folder_of_samples_is_reported(tmp_path):
    name = "pad_then_max_pool"
    (x,) = arrays_of(name, "arg")
    np.save(tmp_path / "a_harmless.npy", np.abs(x))
    np.save(tmp_path / "b_negative.npy", -np.abs(x))

    report = glfuse.check(model_of(name), engine="gl", inputs=tmp_path)

    assert [path.rpartition("/")[2] for path in report.inputs] == [
        "a_harmless.npy",
        "b_negative.npy",
    ]
    assert (codes(report.findings), report.warnings) == (["pad_merged_into_pool"], ())
    assert report.outputs[0].fails


def test_tolerances_are_set_by_output():
    name = "pad_then_average_pool"
    assert glfuse.check(
        model_of(name), engine="gl", inputs=data_of(name), tolerance={"out0": 100}
    ).ok
    with pytest.raises(glfuse.InputError, match="no output 'nope'"):
        glfuse.check(model_of(name), engine="gl", tolerance={"nope": 1})


def test_the_reference_is_checked_against_litert_and_infinity_survives_json():
    name = "div_three_channels_conv"
    report = glfuse.check(model_of(name), engine="gl", inputs=data_of(name))
    assert report.litert_error < 1e-5
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["outputs"][0]["fused"] == "inf"


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_ties_behind_a_dequantized_output_are_no_finding(fusion, quick_check):
    builder = ModelBuilder()
    a, b = (
        builder.op(
            "QUANTIZE", [builder.input((1, 16, 16, 8))], dtype="int8", quantization=(1 / 255, -128)
        )
        for _ in range(2)
    )
    total = builder.op("ADD", [a, b], table=options("Add"), quantization=(2 / 255, -128))
    report = quick_check(
        builder.build(builder.op("DEQUANTIZE", [total], dtype="float32")), None, fusion
    )
    assert (report.findings, codes(report.warnings)) == ((), ["quantization_rounding"])


def test_the_models_own_nans_are_pointed_out_but_are_no_finding(quick_check):
    builder = ModelBuilder()
    root = builder.op("SQRT", [builder.op("NEG", [builder.input((1, 2, 2, 4))])])
    report = quick_check(builder.build(builder.op("RELU", [root])))
    assert (report.findings, set(codes(report.warnings))) == ((), {"undefined_nan"})
    assert "holds NaNs" in report.notes[0]


def test_two_dirty_inputs_of_one_dispatch_are_both_named(quick_check):
    builder = ModelBuilder()
    logarithms = [builder.op("LOG", [builder.input((1, 3, 3, 3))]) for _ in range(2)]
    table = options("Conv2D", strideW=1, strideH=1)
    weights, bias = builder.constant(RNG.random((4, 3, 3, 3))), builder.constant(np.zeros(4))
    mixed = [builder.op("CONV_2D", [x, weights, bias], (1, 3, 3, 4), table) for x in logarithms]
    report = quick_check(builder.build(builder.op("ADD", mixed)))
    assert [(f.code, f.operator) for f in report.findings] == [
        ("spare_lanes", 2),
        ("spare_lanes", 3),
    ]


def test_a_pad_value_is_named_when_it_belongs_in_the_spare_lanes(quick_check):
    def draw(s):
        amounts = s.integers([(0, 0), (0, 0), (0, 0), (0, 2)])
        return s.op("PADV2", [s.input(), amounts, s.builder.constant([1.5])], (1, 2, 2, 5))

    case = sketched(draw)
    findings = quick_check(case.content, case.inputs).findings
    assert [finding.code for finding in findings] == ["pad_value_ignored"]
