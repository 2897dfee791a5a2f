"""What a report says, and that its rows, its findings and its last line agree."""

import json
import math

import numpy as np
import pytest

import glfuse
from glfuse.selftest.builder import ModelBuilder, options
from tests.support.quirks import sketched
from tests.support.reported import arrays_of, data_of, model_of

RNG = np.random.default_rng(0)
SHAPE = (1, 4, 4, 4)


def codes(findings):
    return [finding.code for finding in findings]


def statuses(report):
    return [(row.status, row.reason) for row in report.outputs]


@pytest.fixture
def shown(glfuse_cli, tmp_path):
    """The lines that `check` prints for a model's bytes and its inputs."""

    def lines(content, inputs, *words):
        (tmp_path / "model").write_bytes(content)
        np.savez(tmp_path / "inputs.npz", *inputs)
        given = "--inputs", tmp_path / "inputs.npz"
        done = glfuse_cli("check", tmp_path / "model", "--engine=gl", *given, *words)
        return done.stdout.splitlines()

    return lines


def with_a_tail_on_the_cpu(s):
    """Five operators for the GPU, of which one unpacks a constant, and two for the CPU."""
    half = s.builder.op("DEQUANTIZE", [s.builder.constant([1, 2, 3], "float16")], dtype="float32")
    x = s.pool(s.unary("SIN", s.unary("NEG", s.binary("MUL", s.input(), half))))
    other = s.builder.op("DEQUANTIZE", [s.builder.constant([1, 2, 3], "float16")], dtype="float32")
    return s.builder.op("ATAN2", [x, other])


def test_an_output_of_the_cpu_is_not_run_and_what_it_is_handed_is_judged(shown):
    case = sketched(with_a_tail_on_the_cpu)
    report = glfuse.check(case.content, engine="gl", inputs=case.inputs)

    assert statuses(report) == [("not run", "that part runs on the CPU")]
    assert math.isnan(report.outputs[0].fused)
    assert [row.status for row in report.handed_to_cpu] == ["ok"]
    answer = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert answer["partition"] == {"starts": True, "on_gpu": 5, "on_cpu": 2}
    assert (answer["engine"], answer["outputs"][0]["fused"]) == ("gl", "nan")
    lines = shown(case.content, case.inputs, "--accept=unsupported")
    assert "5 of 7 operators on the GPU, 2 on the CPU" in lines[3]
    assert lines[-1].startswith("ACCEPTED: 1 finding")
    assert "the 2 operators on the CPU" in lines[-1]


def test_a_model_that_would_not_start_has_no_figures(glfuse_cli, tmp_path):
    model = model_of("wide_tree_17_buffers")
    report = glfuse.check(model, engine="gl")
    assert statuses(report) == [("not run", "the engine does not start")]
    assert (vars(report.partition), report.tensors) == (
        {"starts": False, "on_gpu": 0, "on_cpu": 15},
        (),
    )

    done = glfuse_cli(
        "check", model, "--engine=gl", "--accept=too_many_buffers", "--markdown", tmp_path / "md"
    )
    lines = done.stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:3]] == [["engine:", "gl,"], ["starts:", "NO,"]]
    assert not any(line.endswith(" ok") or line.startswith("OK") for line in lines)
    assert "No output was computed" in lines[-1]
    assert "| not run |" in (tmp_path / "md").read_text()


def test_what_follows_broken_memory_is_not_called_ok(quick_check):
    builder = ModelBuilder()
    operands = [builder.input((1, 8, 8, 4)), builder.constant([1, 2], "int32")]
    table = options("Reducer", keepDims=True)
    report = quick_check(builder.build(builder.op("MEAN", operands, (1, 1, 1, 4), table)))
    assert [(f.code, f.predicted) for f in report.findings] == [("tiled_mean", True)]
    assert report.outputs[0].status == "not run"


@pytest.mark.parametrize("scale", [1e-6, 1e-20])
def test_a_tiny_output_is_judged_by_its_own_size(scale, quick_check):
    name = "pad_then_average_pool"
    report = quick_check(model_of(name), [x * np.float32(scale) for x in arrays_of(name, "arg")])
    assert codes(report.findings) == ["pad_merged_into_pool"]
    name = "residual_block"
    assert quick_check(model_of(name), [x * np.float32(scale) for x in arrays_of(name, "arg")]).ok


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_the_noise_of_terms_that_cancel_is_no_error(fusion):
    def nothing(s):
        x = s.input(SHAPE)
        return s.binary("SUB", s.unary("LOG", s.unary("EXP", x)), x)

    report = glfuse.check(sketched(nothing).content, fusion, precision="fp32")
    assert report.ok
    assert report.outputs[0].fused > 0


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_one_nan_is_a_warning_and_its_row_does_not_say_wrong(fusion, shown):
    case = sketched(lambda s: s.convolution(s.unary("RELU", s.input(SHAPE)), 2))
    case.inputs[0].flat[5] = np.nan

    report = glfuse.check(case.content, fusion, inputs=case.inputs)

    assert (report.ok, statuses(report)) == (True, [("differs", "undefined_nan")])
    lines = shown(case.content, case.inputs, "--fusion", fusion)
    assert not any("WRONG" in line for line in lines)
    assert "1 result that these inputs cannot settle" in lines[-1]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_ties_are_a_warning_and_their_row_does_not_say_wrong(precision, quick_check):
    builder = ModelBuilder()
    grid = {"dtype": "int8", "quantization": (1 / 15, -128)}
    a, b = (builder.op("QUANTIZE", [builder.input((1, 16, 16, 8))], **grid) for _ in range(2))
    total = builder.op("ADD", [a, b], table=options("Add"), quantization=(2 / 15, -128))
    content = builder.build(builder.op("DEQUANTIZE", [total], dtype="float32"))
    report = quick_check(content, precision=precision)
    assert (report.ok, statuses(report)) == (True, [("differs", "quantization_rounding")])


@pytest.mark.parametrize(
    ("draw", "reason"),
    [
        (lambda s: s.unary("LOGISTIC", s.binary("ADD", s.input(), 30.0)), "saturated"),
        (lambda s: s.unary("LOGISTIC", s.binary("SUB", s.input(), 30.0)), "saturated"),
        (
            lambda s: s.reshape(s.unary("TANH", s.binary("MUL", s.input(), 1e4)), (1, 12)),
            "saturated",
        ),
        (lambda s: s.unary("RELU", s.binary("SUB", s.input(), 30.0)), "saturated"),
        (lambda s: s.binary("ADD", s.binary("MUL", s.input(), 0.0), 2.0), "constant"),
        (lambda s: s.unary("SQRT", s.binary("SUB", s.input(), 30.0)), "NaN"),
        (lambda s: s.unary("NEG", s.input((1, 0, 3))), "empty"),
    ],
)
def test_an_output_that_proves_nothing_gets_a_warning(draw, reason):
    case = sketched(draw)
    report = glfuse.check(
        case.content, "tuned" if reason == "empty" else "delegate", inputs=case.inputs
    )
    assert (report.ok, statuses(report)) == (True, [("inconclusive", reason)])
    assert codes(report.warnings) == ["inconclusive_output"]


def test_one_telling_sample_is_enough(tmp_path):
    content = sketched(lambda s: s.unary("RELU", s.input(SHAPE))).content
    np.save(tmp_path / "dead", -RNG.random(SHAPE, np.float32))
    assert codes(glfuse.check(content, engine="gl", inputs=tmp_path).warnings) == [
        "inconclusive_output"
    ]
    np.save(tmp_path / "live", RNG.random(SHAPE, np.float32))
    report = glfuse.check(content, engine="gl", inputs=tmp_path)
    assert (report.warnings, statuses(report)) == ((), [("ok", None)])


def test_fp16_counts_unless_a_precision_is_given(glfuse_cli):
    name = "fp16_sum_overflow"
    report = glfuse.check(model_of(name), engine="gl", inputs=data_of(name))
    assert (report.ok, report.precision, report.fp16_ok) == (False, "fp32", False)
    assert [(found.code, found.precision) for found in report.findings] == [
        ("fp16_overflow", "fp16")
    ]
    done = glfuse_cli("check", model_of(name), "--engine=gl", "--inputs", data_of(name))
    assert done.returncode == 1
    assert done.stdout.partition("output in fp16")[2].splitlines()[2].endswith("WRONG")

    asked = glfuse.check(model_of(name), engine="gl", inputs=data_of(name), precision="fp32")
    assert (asked.ok, asked.warnings, asked.fp16_ok) == (True, (), None)
    assert glfuse.check(model_of("residual_block"), engine="gl").fp16_ok


def test_an_overflow_that_does_no_harm_is_not_blamed_for_rounding():
    def draw(s):
        large = s.pool(s.binary("MUL", s.input(SHAPE), 1e6))
        offset = s.pool(s.binary("ADD", s.input(SHAPE), 1000.0))
        return s.binary(
            "ADD", s.unary("RELU6", s.pool(large)), s.binary("SUB", s.pool(offset), 1006.0)
        )

    inputs = list(RNG.uniform(0.5, 1, (2, *SHAPE)).astype(np.float32))
    report = glfuse.check(sketched(draw).content, engine="gl", inputs=inputs, precision="fp16")
    assert codes(report.findings) == ["fp16_rounding"]


def test_an_overflow_that_is_squashed_within_its_shader_is_named(quick_check):
    case = sketched(
        lambda s: s.unary("RSQRT", s.binary("SQUARED_DIFFERENCE", s.input(), s.input((1, 1, 1, 3))))
    )
    inputs = [np.full((1, 2, 2, 3), 900, np.float32), np.float32([[[[300, 400, 500]]]])]
    assert codes(quick_check(case.content, inputs, precision="fp16").findings) == ["fp16_overflow"]


def test_an_output_that_zeros_would_match_is_inconclusive(quick_check):
    def nearly_nothing(s):
        x = s.input(SHAPE)
        return s.binary("SUB", s.binary("ADD", x, s.binary("MUL", s.input(SHAPE), 1e-6)), x)

    report = quick_check(sketched(nearly_nothing).content)
    assert statuses(report) == [("inconclusive", "so small that zeros would pass")]


def test_saturated_heads_that_are_joined_are_inconclusive(quick_check):
    def heads(s):
        return s.concat([s.unary("LOGISTIC", s.binary("ADD", s.input(), n)) for n in (30.0, -30.0)])

    assert statuses(quick_check(sketched(heads).content)) == [("inconclusive", "saturated")]


def test_one_shape_that_does_not_start_is_not_hidden_by_another(tmp_path):
    builder = ModelBuilder()
    x = builder.input((1, 2, 2, 3))
    builder.graph.tensors[x.index].shapeSignature = [-1, 2, 2, 3]
    for batch in (1, 2):
        np.save(tmp_path / f"{batch}", RNG.random((batch, 2, 2, 3), np.float32))
    assert not glfuse.check(
        builder.build(builder.op("NEG", [x])), engine="gl", inputs=tmp_path
    ).partition.starts


def test_a_shader_graph_is_not_passed_by_comparing_it_with_itself():
    report = glfuse.check("max_relu_add", "none")
    assert statuses(report) == [("inconclusive", "compared only with itself")]
    assert statuses(glfuse.check("max_relu_add")) == [("ok", None)]


def test_hlo_is_not_said_to_have_run_on_the_delegate():
    assert "own kernels" in glfuse.check("topk_rewrite").engine_title


def test_a_large_piece_of_an_output_does_not_hide_a_small_one(quick_check):
    def head(s):
        scores = s.pool(s.pad(s.input((1, 1, 2, 3)), rows=(1, 0)), "AVERAGE_POOL_2D")
        return s.reshape(s.concat([s.binary("MUL", s.input(), 640.0), scores]), (1, 24))

    assert codes(quick_check(sketched(head).content).findings) == ["pad_merged_into_pool"]


def test_a_single_number_behind_a_dead_layer_is_inconclusive(quick_check):
    def dead(s):
        hidden = s.unary("RELU", s.binary("SUB", s.input((1, 1, 1, 4)), 9.0))
        return s.unary("LOGISTIC", s.convolution(hidden, channels=1))

    assert statuses(quick_check(sketched(dead).content)) == [("inconclusive", "constant")]


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_the_last_bits_before_a_floor_are_no_finding(fusion):
    case = sketched(lambda s: s.unary("FLOOR", s.binary("MUL", s.input(SHAPE), 10.0)))
    tenths = (np.arange(64, dtype=np.float32) / 10).reshape(SHAPE)
    report = glfuse.check(case.content, fusion, inputs=[tenths], precision="fp32")
    assert (report.ok, statuses(report)) == (True, [("differs", "float32_rounding")])


def test_an_infinity_that_litert_clamps_is_no_finding():
    case = sketched(
        lambda s: s.binary("MUL", s.unary("LOG", s.unary("RELU", s.input(SHAPE))), 10.0)
    )
    report = glfuse.check(case.content, "tuned", inputs=case.inputs)
    assert (report.ok, codes(report.warnings)) == (True, ["undefined_nan"])


def test_a_coarse_integer_kernel_of_litert_is_no_finding():
    builder = ModelBuilder()
    operands = [
        builder.input((1, 33, 33, 2), "int8", quantization=(0.05, 0)),
        builder.constant([257, 257], "int32"),
    ]
    table = options("ResizeBilinear", halfPixelCenters=True)
    y = builder.op("RESIZE_BILINEAR", operands, (1, 257, 257, 2), table, quantization=(0.05, 0))
    report = glfuse.check(builder.build(y), "tuned")
    assert (report.ok, report.litert_error > 0.05) == (True, True)


def test_tuned_keeps_the_digits_of_an_elu_near_zero(quick_check):
    case = sketched(lambda s: s.unary("ELU", s.input(SHAPE)))
    report = quick_check(case.content, [-1e-6 * np.abs(case.inputs[0])], "tuned")
    assert report.outputs[0].fused < 1e-6
