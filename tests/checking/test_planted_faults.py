"""Bugs are planted in glfuse itself. None may pass, and none may be given another's name."""

import numpy as np
import pytest

import glfuse
from glfuse.engines import cpu
from glfuse.importers.tflite import arithmetic, windows
from glfuse.runtime import memory
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.testing import assert_equivalent
from tests.runtime.test_relays import X, blocks
from tests.support.quirks import QUIRKS, sketched
from tests.support.reported import arrays_of, model_of

RNG = np.random.default_rng(0)


def found(report):
    return [(finding.code, finding.operator) for finding in report.findings]


def chain(*names):
    builder = ModelBuilder()
    x = builder.input((1, 4, 4, 4))
    for name in names:
        x = builder.op(name, [x])
    return builder.build(x)


def after_quantized_layer(name):
    builder = ModelBuilder()
    grid = {"dtype": "int8", "quantization": (1 / 255, -128)}
    a, b = (builder.op("QUANTIZE", [builder.input((1, 16, 16, 8))], **grid) for _ in range(2))
    total = builder.op("ADD", [a, b], table=options("Add"), quantization=(2 / 255, -128))
    return builder.build(builder.op(name, [builder.op("DEQUANTIZE", [total], dtype="float32")]))


@pytest.fixture
def neg_read_as_abs(monkeypatch):
    monkeypatch.setitem(arithmetic._RENAMED, "NEG", "abs")


@pytest.mark.parametrize("fusion", ["delegate", "none", "tuned"])
def test_a_misread_operator_fails_and_glfuse_doubts_itself(fusion, neg_read_as_abs):
    report = glfuse.check(chain("SIN", "NEG", "TANH"), fusion)
    assert found(report) == [("reference_mismatch", 1)]
    assert "glfuse itself may be at fault" in report.findings[0].message


def test_quantization_elsewhere_does_not_excuse_a_misread_operator(neg_read_as_abs):
    assert found(glfuse.check(after_quantized_layer("NEG"), engine="gl")) == [
        ("reference_mismatch", 4)
    ]


def test_a_misread_operator_on_constants_is_found(neg_read_as_abs):
    case = sketched(lambda s: s.binary("ADD", s.input(), s.unary("NEG", s.constant((3,), 1, 2))))
    assert found(glfuse.check(case.content, "tuned")) == [("reference_mismatch", 0)]


def test_a_misreading_shows_on_any_sample_and_in_every_command(
    neg_read_as_abs, glfuse_cli, tmp_path
):
    (model := tmp_path / "m.tflite").write_bytes(chain("SIN", "NEG", "TANH"))
    (samples := tmp_path / "samples").mkdir()
    for name, sign in (("a", -1), ("b", 1), ("c", -1)):
        np.save(samples / name, sign * RNG.random((1, 4, 4, 4), np.float32))

    done = glfuse_cli("check", model, "--inputs", samples)
    assert (done.returncode, "is within" in done.stdout) == (1, False)
    assert glfuse_cli("fix", model, "-o", tmp_path / "fixed").returncode == 1
    assert "became 1" in glfuse_cli("reduce", model, "-o", tmp_path / "case").stdout


def test_quantizing_on_the_fly_explains_a_difference_but_not_a_misread_weight(monkeypatch):
    builder = ModelBuilder()
    weights = builder.constant(RNG.integers(-127, 128, (8, 256)), "int8", quantization=(0.01, 0))
    x = builder.input((1, 256))
    table = options("FullyConnected")
    content = builder.build(builder.op("FULLY_CONNECTED", [x, weights, None], (1, 8), table))
    inputs = [RNG.normal(size=(1, 256)).astype(np.float32)]

    report = glfuse.check(content, engine="gl", inputs=inputs)
    assert (report.ok, report.litert_error > 0.003) == (True, True)
    assert [warning.code for warning in report.warnings] == ["quantization_rounding"]

    right = windows.weights_of
    monkeypatch.setattr(windows, "weights_of", lambda *a, **k: right(*a, **k)[::-1])
    assert found(glfuse.check(content, engine="gl", inputs=inputs)) == [("reference_mismatch", 0)]


@pytest.fixture
def broken_relays(context, plant):
    if not context.driver.facts():
        pytest.skip("only llvmpipe runs relays")
    plant("llvmpipe/relay.glsl#main", "{{task.invocations - 1}}u", "{{task.invocations // 2}}u")


def test_broken_relays_fail_the_check_and_the_guard(broken_relays):
    report = glfuse.check(blocks(1, 2), "tuned", inputs=[X])
    (finding,) = report.findings
    assert (finding.code, finding.decision, report.outputs[0].fails) == ("mismatch", "relay", True)
    assert glfuse.check(blocks(1, 2), "tuned", inputs=[X], switch_off=["relay"]).ok
    with pytest.raises(AssertionError, match="only when its dispatches run as relays"):
        assert_equivalent(blocks(1, 2), "tuned", inputs=[X])


@pytest.mark.parametrize("fusion", ["delegate", "none", "tuned"])
def test_broken_reuse_of_memory_fails_the_check(fusion, monkeypatch):
    right = memory.lifetimes

    def too_short(plan):
        return {tensor: (first, first) for tensor, (first, _) in right(plan).items()}

    monkeypatch.setattr(memory, "lifetimes", too_short)
    (finding,) = glfuse.check(blocks(1, 2), fusion, inputs=[X]).findings
    assert "only when tensors share their memory" in finding.message


def power(exponent):
    return sketched(lambda s: s.binary("POW", s.input(), exponent)).content


@pytest.mark.parametrize("low", [0.5, -2], ids=["positive", "negative"])
def test_a_broken_pow_is_not_blamed_on_its_base(low, plant, quick_check):
    inputs = [RNG.uniform(low, 2, (1, 2, 2, 3)).astype(np.float32)]
    assert found(quick_check(power(3.0), inputs)) == [("pow_negative_base", 0)] * (low < 0)
    plant("delegate/elementwise.glsl#pow", "{{b}})", "{{b}} + 1.0)")
    assert found(quick_check(power(3.0), inputs)) == [("mismatch", 0)]


def quirk(name):
    return QUIRKS[name].case().content, QUIRKS[name].case().inputs


def reported(name):
    return model_of(name), arrays_of(name, "arg")


@pytest.mark.parametrize(
    ("source", "name", "code", "bug"),
    [
        (
            quirk,
            "steep_slope",
            "leaky_relu_slope",
            ("delegate/elementwise.glsl#leaky_relu", "max(", "2.0 * max("),
        ),
        (quirk, "mul_by_a_row", "constant_broadcast", ("elementwise.glsl#mul", "*", "+")),
        (
            quirk,
            "groups",
            "groups_ignored",
            ("delegate/weighted.glsl#pointwise", "vec4(0.0)", "vec4(1.0)"),
        ),
        (
            quirk,
            "matmul_transposed",
            "matmul_transpose_ignored",
            ("delegate/weighted.glsl#pointwise", "vec4(0.0)", "vec4(1.0)"),
        ),
        (
            quirk,
            "pad_value",
            "pad_value_ignored",
            ("remap.glsl", "= {{value}}", "= 2.0 * {{value}}"),
        ),
        (
            quirk,
            "level_landmarks",
            "landmarks_rotation",
            ("landmarks.glsl#to_matrix", "/ 2.0", "/ 3.0"),
        ),
        (
            reported,
            "mean_72x128",
            "tiled_mean",
            ("delegate/reductions.glsl#tiled_mean", "total /", "2.0 * total /"),
        ),
        (
            reported,
            "broadcast_sub_after_relu",
            "broadcast_operand_rebound",
            ("elementwise.glsl#subtract", "-", "+"),
        ),
        (
            reported,
            "div_three_channels_conv",
            "spare_lanes",
            ("delegate/weighted.glsl#convolution", "$bias[gid.z]$", "vec4(9.0)"),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bug_beside_a_known_fault_is_a_mismatch(source, name, code, bug, plant, quick_check):
    assert {finding.code for finding in quick_check(*source(name)).findings} == {code}
    plant(*bug)
    assert {finding.code for finding in quick_check(*source(name)).findings} == {"mismatch"}


def test_a_nan_in_the_inputs_does_not_excuse_a_bug(plant, quick_check):
    x = RNG.random((1, 4, 4, 4), np.float32)
    x.flat[5] = np.nan
    plant("elementwise.glsl#sin", ", 0)", ", 1)")
    assert found(quick_check(chain("RELU", "SIN"), [x])) == [("mismatch", 1)]


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_ties_do_not_excuse_a_bug_that_is_smaller_than_a_step(fusion, plant, quick_check):
    plant("elementwise.glsl#neg", "-{{a}}", "-1.008 * {{a}}")
    assert found(quick_check(after_quantized_layer("NEG"), None, fusion)) == [("mismatch", 4)]


def test_an_error_that_does_no_harm_is_not_named_beside_one_that_does(plant, quick_check):
    plant("elementwise.glsl#sin", "sine_of(", "1.0006 * sine_of(")

    def draw(s):
        wave = s.pool(s.unary("SIN", s.input((1, 4, 4, 4))))
        return s.binary("POW", s.binary("SUB", wave, 20.0), 3.0)

    case = sketched(draw)
    inputs = [-RNG.uniform(0.5, 1, (1, 4, 4, 4)).astype(np.float32)]
    report = quick_check(case.content, inputs)
    assert found(report) == [("pow_negative_base", 3)]


def test_a_deep_layers_quantized_weights_do_not_excuse_a_misreading(monkeypatch):
    builder = ModelBuilder()
    weights = builder.constant(RNG.integers(-127, 128, (8, 4096)), "int8", quantization=(0.01, 0))
    operands = [builder.input((1, 4096)), weights, None]
    content = builder.build(
        builder.op("FULLY_CONNECTED", operands, (1, 8), options("FullyConnected"))
    )
    assert glfuse.check(content, "tuned").ok
    right = windows.weights_of
    monkeypatch.setattr(windows, "weights_of", lambda *a, **k: right(*a, **k) * 1.1)
    assert found(glfuse.check(content, "tuned")) == [("reference_mismatch", 0)]


def test_a_difference_from_litert_stands_even_if_it_cannot_be_placed(neg_read_as_abs, monkeypatch):
    def crash(session, inputs):
        raise glfuse.DelegateError("it crashed")

    monkeypatch.setattr(cpu._CpuSession, "tensors", crash)
    assert found(glfuse.check(chain("NEG", "TANH"), engine="gl")) == [("reference_mismatch", 1)]


@pytest.mark.parametrize(
    ("fusion", "section"),
    [
        ("delegate", "delegate/elementwise.glsl#quantize_and_dequantize"),
        ("tuned", "elementwise.glsl#quantize"),
    ],
)
def test_a_quantizer_that_rounds_down_is_not_excused_as_ties(fusion, section, plant, quick_check):
    builder = ModelBuilder()
    y = builder.input((1, 8, 8, 4), "int8", quantization=(1 / 64, 0))
    nearly_one = builder.constant([127], "int8", quantization=(0.999 / 127, 0))
    for _ in range(24):
        y = builder.op("MUL", [y, nearly_one], table=options("Mul"), quantization=(1 / 64, 0))
    content = builder.build(y)
    assert quick_check(content, None, fusion).ok
    plant(section, " + 0.5", "")
    assert [code for code, _ in found(quick_check(content, None, fusion))] == ["mismatch"]


def test_a_bug_in_a_half_float_kernel_is_not_put_down_to_rounding(plant, quick_check):
    plant("delegate/elementwise.glsl#subtract:half", " - ", " + ")
    assert found(quick_check(*quirk("half_subtract"), precision="fp16")) == [("mismatch", 0)]


def test_one_nan_does_not_excuse_a_misread_comparison(monkeypatch):
    builder = ModelBuilder()
    operands = [builder.input((1, 64)), builder.constant([0.5])]
    content = builder.build(builder.op("GREATER", operands, dtype="bool"))
    x = RNG.random((1, 64), np.float32)
    x[0, 3] = np.nan
    monkeypatch.setitem(arithmetic._RENAMED, "GREATER", "less")
    assert found(glfuse.check(content, "tuned", inputs=[x])) == [("reference_mismatch", 0)]


def test_an_unstable_model_does_not_excuse_a_bug(plant, quick_check):
    content = sketched(
        lambda s: s.unary("FLOOR", s.binary("MUL", s.input((1, 4, 4, 4)), 10.0))
    ).content
    x = (np.arange(64, dtype=np.float32) / 20).reshape(1, 4, 4, 4)
    assert quick_check(content, [x]).ok
    plant("elementwise.glsl#floor", "floor(", "ceil(")
    assert found(quick_check(content, [x])) == [("mismatch", 1)]
