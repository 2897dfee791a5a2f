"""The one rule for "right": nothing hides a wrong value, and rounding alone is no finding."""

from itertools import count

import numpy as np
import pytest

import glfuse
from benchmarks import planted
from glfuse.checking.expectation import Expectation
from glfuse.checking.spread import Moves
from glfuse.checking.verdict import _has_run_enough
from glfuse.reference import evaluate
from glfuse.request import Request
from glfuse.selftest.builder import options
from tests.support.quirks import sketched

ROW = (1, 1, 8, 4)


def expectation_of(draw, is_half=False):
    """With the output's tensor and its right values."""
    case = sketched(draw)
    model = case.model()
    expectation = Expectation(model, case.inputs, evaluate(model.graph, case.inputs), {}, is_half)
    (tensor,) = model.graph.outputs
    return expectation, tensor, expectation.values[tensor]


def scores(s):
    return s.unary("LOGISTIC", s.input(ROW))


def boxes(s):
    return s.binary("MUL", s.unary("ABS", s.input(ROW)), 640.0)


def detections(s):
    return s.concat([boxes(s), scores(s)])


def quantized(s, x, scale):
    steps = s.builder.op("QUANTIZE", [x], dtype="int8", quantization=(scale, 0))
    return s.builder.op("DEQUANTIZE", [steps], dtype="float32")


def masked_by_a_product(s):
    is_out = s.builder.op("GREATER", [s.input(ROW), s.builder.constant(0.0)], dtype="bool")
    mask = s.binary("MUL", s.builder.op("CAST", [is_out], dtype="float32"), -1e4)
    return s.binary("ADD", scores(s), mask)


def selected(s):
    is_kept = s.builder.constant(np.arange(32).reshape(ROW) % 3 > 0, "bool")
    operands = [is_kept, scores(s), s.builder.constant(np.full(ROW, -1e4))]
    return s.builder.op("SELECT_V2", operands, ROW, dtype="float32")


def from_one_layer(s):
    weights = np.eye(4) * [[900], [900], [1], [1]]
    operands = [scores(s), s.builder.constant(weights), s.builder.constant([0, 0, 0, -1e4])]
    return s.op("FULLY_CONNECTED", operands, (8, 4), "FullyConnected")


# In each, values near 1 lie beside values that are hundreds of times as large.
BESIDE_LARGE_VALUES = {
    "joined": detections,
    "sliced": lambda s: s.strided(detections(s), [1, 1, 6, 8], [1] * 4, (1, 1, 6, 8)),
    "pooled": lambda s: s.pool(detections(s)),
    "shifted": lambda s: s.binary("ADD", s.unary("RELU", detections(s)), 0.1),
    "gathered": lambda s: s.op(
        "GATHER", [detections(s), s.integers([5, 1])], (1, 1, 2, 8), "Gather", axis=2
    ),
    "scaled": lambda s: s.binary("MUL", scores(s), s.builder.constant([640, 480, 1, 1])),
    "masked": lambda s: s.binary("ADD", scores(s), s.builder.constant([0, 0, 0, -1e4])),
    "masked by a product": masked_by_a_product,
    "selected": selected,
    "from one layer": from_one_layer,
    "quantized": lambda s: s.concat([boxes(s), quantized(s, scores(s), 1 / 127)]),
}


@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("name", BESIDE_LARGE_VALUES)
def test_a_large_value_hides_no_small_one(name, is_half):
    expectation, tensor, right = expectation_of(BESIDE_LARGE_VALUES[name], is_half)
    assert expectation.verdict(right.astype("f2" if is_half else "f4"), tensor).is_right
    verdict = expectation.verdict(np.where(np.abs(right) < 2, right / 2, right), tensor)
    assert (verdict.is_wrong, verdict.error > 0.1) == (True, True)


@pytest.mark.parametrize(("is_half", "factor"), [(False, 1.5), (True, 3)])
def test_a_small_probability_is_held_to_its_own_rounding(is_half, factor):
    def draw(s):
        logits = s.binary("ADD", s.input((1, 4)), s.builder.constant([7, 0, 0, 0]))
        return s.op("SOFTMAX", [logits], kind="Softmax", beta=1.0)

    expectation, tensor, right = expectation_of(draw, is_half)
    verdict = expectation.verdict(np.where(right == right.min(), right * factor, right), tensor)
    assert verdict.is_wrong
    assert verdict.allowed < verdict.error < expectation.least_tolerance


@pytest.mark.parametrize("engine", ["gl", "drift"])
def test_what_rounding_ruins_is_a_finding_beside_large_values_too(engine):
    def draw(s):
        lifted = s.pool(s.binary("ADD", scores(s), 1000.0))
        return s.concat([boxes(s), s.binary("SUB", lifted, 1000.0)])

    report = glfuse.check(sketched(draw).content, engine=engine)
    assert [(found.code, found.precision) for found in report.findings] == [
        ("fp16_rounding", "fp16")
    ]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_fault_beside_a_mask_is_named(is_quantized, precision, quick_check):
    def draw(s):
        x = s.input((1, 96, 96, 4))
        x = quantized(s, x, 1 / 127) if is_quantized else x
        mean = s.op("MEAN", [x, s.integers([1, 2])], (1, 1, 1, 4), "Reducer", keepDims=True)
        return s.binary("ADD", mean, s.builder.constant([0, 0, 0, -1e4]))

    report = quick_check(sketched(draw).content, precision=precision)
    assert [finding.code for finding in report.findings] == ["tiled_mean"]


def test_a_nan_excuses_no_overflow_beside_it():
    def draw(s):
        root = s.unary("RELU", s.unary("SQRT", s.input((1, 4, 4, 4))))
        return s.unary("SQRT", s.pool(s.unary("SQUARE", s.binary("MUL", root, 1000.0))))

    x = np.random.default_rng(0).uniform(0.5, 1, (1, 4, 4, 4)).astype(np.float32)
    x.flat[5] = -1
    content = sketched(draw).content
    assert glfuse.check(content, inputs=[x], precision="fp32").ok
    findings = glfuse.check(content, inputs=[x], precision="fp16").findings
    assert {(found.engine, found.code) for found in findings} == {
        (engine, "fp16_overflow") for engine in ("gl", "cl", "drift")
    }


def test_one_unstable_value_excuses_no_other():
    case = sketched(lambda s: s.unary("FLOOR", s.binary("MUL", s.input((1, 2)), 10.0)))
    inputs, model = [np.float32([[0.7, 0.75]])], case.model()
    expectation = Expectation(model, inputs, evaluate(model.graph, inputs))
    (tensor,) = model.graph.outputs
    (excuse,) = expectation.verdict(np.float32([[7, 7]]), tensor).excuses
    assert excuse.code == "float32_rounding"
    assert expectation.fails(np.float32([[7, 8]]), tensor)


def deep_quantized(s):
    x = s.input((1, 8, 8, 8))
    for _ in range(4):
        x = quantized(s, s.unary("TANH", s.convolution(x, channels=8)), 1 / 32)
    return x


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda right: right, "differs"),
        (lambda right: right + 0.15, "wrong"),
        (
            lambda right: np.where(np.arange(right.size).reshape(right.shape) == 9, 3, right),
            "wrong",
        ),
    ],
)
def test_a_quantized_capture_gets_only_the_room_that_was_measured(change, status, tmp_path):
    case = sketched(deep_quantized)
    graph = case.model().graph
    unrounded = evaluate(graph, case.inputs, rounds=False)[graph.outputs[0]]
    np.savez(tmp_path / "phone.npz", arg0=case.inputs[0], out0=change(unrounded))
    report = glfuse.check(case.content, captured=tmp_path / "phone.npz")
    assert (report.outputs[0].status, report.ok) == (status, status == "differs")


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_scores_of_a_single_step_may_not_all_be_lost(dtype):
    def draw(s):
        grid = {"dtype": "int8", "quantization": (0.5, -128)}
        sure = s.unary("LOGISTIC", s.binary("ADD", s.input(ROW), 6.0))  # so that none is a tie
        joined = s.concat([s.binary("MUL", boxes(s), 0.1), s.binary("MUL", sure, 0.5)])
        steps = s.builder.op("QUANTIZE", [joined], **grid)
        return steps if dtype == "int8" else s.builder.op("DEQUANTIZE", [steps], dtype=dtype)

    expectation, tensor, right = expectation_of(draw)
    assert expectation.fails(right * [1, 1, 1, 1, 0, 0, 0, 0], tensor)


def log_probabilities(s):
    logits = s.binary("ADD", s.input((1, 32)), s.builder.constant([0] * 8 + [-1e4] * 24))
    return s.builder.op("LOG_SOFTMAX", [logits])


def scaled_at_run_time(s):
    factors = s.binary("POW", s.binary("ADD", scores(s), 1.0), s.builder.constant([16, 16, 16, 0]))
    return s.binary("MUL", scores(s), factors)


@pytest.mark.parametrize("draw", [log_probabilities, scaled_at_run_time])
def test_small_values_do_not_get_the_rounding_of_many_large_ones(draw):
    expectation, tensor, right = expectation_of(draw, is_half=True)
    assert expectation.scales[tensor].ndim == 0
    assert expectation.fails(np.where(np.abs(right) < np.abs(right).max() / 1000, 0, right), tensor)
    assert not expectation.fails(right.astype(np.float16).astype(np.float32), tensor)


def test_a_constant_that_is_computed_loosens_nothing():
    def draw(s):
        factors = s.binary("MUL", s.builder.constant([7.1, 7.1, 7.1, 0.3]), 3.1)
        return s.binary("MUL", scores(s), factors)

    expectation, tensor, right = expectation_of(draw, is_half=True)
    assert expectation.fails(right * [1, 1, 1, 0], tensor)


def test_a_sine_of_large_constants_may_be_as_coarse_as_they_are():
    angles = np.float32([20.3, 31.7, 40.1, 55.9])

    def draw(s):
        return s.binary("MUL", scores(s), s.unary("SIN", s.builder.constant(angles)))

    expectation, tensor, right = expectation_of(draw, is_half=True)
    coarse = right / np.sin(angles) * np.sin(angles.astype(np.float16).astype(np.float32))
    assert expectation.error(coarse, tensor) > 0.005
    assert not expectation.fails(coarse, tensor)


def test_a_float_twin_may_have_the_rounding_of_half_floats_but_no_fault():
    def draw(s):
        return s.unary("SIN", s.binary("MUL", scores(s), 300.3))

    expectation, tensor, right = expectation_of(draw, is_half=True)
    sigmoid = 1 / (1 + np.exp(-expectation.inputs[0]))
    rounded = np.sin((sigmoid * 300.3).astype(np.float16).astype(np.float32))
    assert expectation.fails(rounded, tensor)
    assert not expectation.unrounded.fails(rounded, tensor)
    assert expectation.unrounded.fails(right * 9, tensor)


@pytest.mark.parametrize(("side", "precision"), [(33, None), (400, "fp32")])
def test_the_rounding_of_a_resizes_coordinates_is_no_finding(side, precision):
    def draw(s):
        size = [side * 3 + 2] * 2
        operands = [s.input((1, side, side, 2)), s.integers(size)]
        table = options("ResizeBilinear", halfPixelCenters=True)
        return s.builder.op("RESIZE_BILINEAR", operands, (1, *size, 2), table)

    case = sketched(draw)
    assert glfuse.check(case.content, inputs=case.inputs, precision=precision).findings == ()


@pytest.mark.parametrize(("values", "runs"), [(4, 16), (1 << 20, 26)])
def test_a_near_miss_gets_more_runs_among_many_values(values, runs):
    moved, gaps = np.ones(values), np.zeros(values)
    gaps[0] = 2.65
    stops = (
        n for n in count(1) if _has_run_enough(Moves(moved, moved, 0, n), gaps, moved * 2, False)
    )
    assert next(stops) == runs


def test_half_floats_may_tip_only_close_decisions():
    def draw(s):
        logits, table = s.unary("TANH", s.input((1, 128, 128, 2))), options("ArgMax", outputType=2)
        return s.builder.op("ARG_MAX", [logits, s.integers(3)], (1, 128, 128), table, dtype="int32")

    expectation, tensor, right = expectation_of(draw, is_half=True)
    logits = np.tanh(expectation.inputs[0]).astype(np.float16)
    tipped = logits.argmax(3)
    assert [excuse.code for excuse in expectation.verdict(tipped, tensor).excuses] == [
        "fp16_rounding"
    ]
    clearest = np.abs(np.diff(logits)).argmax()
    tipped.flat[clearest] = 1 - right.flat[clearest]
    assert expectation.fails(tipped, tensor)


@pytest.mark.parametrize(("tolerance", "is_ok"), [(None, False), (0.001, False), (0.003, True)])
def test_a_tolerance_replaces_the_estimate(tolerance, is_ok, tmp_path):
    case = sketched(scores)
    right = case.reference_outputs()[0]
    np.savez(tmp_path / "phone.npz", arg0=case.inputs[0], out0=right * 1.002)
    assert (
        glfuse.check(case.content, captured=tmp_path / "phone.npz", tolerance=tolerance).ok == is_ok
    )


def test_a_tolerance_is_a_share_of_each_values_own_scale(tmp_path):
    case = sketched(detections)
    right = case.reference_outputs()[0]
    np.savez(
        tmp_path / "phone.npz", arg0=case.inputs[0], arg1=case.inputs[1], out0=right * (right > 2)
    )
    assert not glfuse.check(case.content, captured=tmp_path / "phone.npz", tolerance=0.1).ok


def test_a_short_campaign_catches_its_plants_with_no_false_alarm(tmp_path):
    engines = [*map(Request().named_engine, ("gl", "cpu"))]
    campaign = planted.Campaign(engines, seed=0, plants=4)
    for name, draw in {"joined": detections, "deep": deep_quantized}.items():
        (tmp_path / name).write_bytes(sketched(draw).content)
        campaign.try_model(str(tmp_path / name), None)
    for tally in campaign.tally.values():
        assert (tally["caught 30"], tally["falsely flagged"]) == (tally["planted 30"], 0)
    assert sum(tally["planted 30"] for tally in campaign.tally.values()) > 40


def test_a_dequantized_zero_may_carry_the_rounding_of_its_range(tmp_path):
    """A GPU computes it as the lowest value plus so many steps."""

    def draw(s):
        return s.builder.op(
            "DEQUANTIZE", [s.builder.input((1, 8), "int8", quantization=(0.02, 0))], dtype="float32"
        )

    content, steps = sketched(draw).content, np.int8([[0, 100, -100, 0, 50, 3, -7, 0]])
    for zero, is_right in (2.4e-7, True), (2e-5, False):
        np.savez(tmp_path / "out.npz", out0=np.float32(np.where(steps, steps * 0.02, zero)))
        report = glfuse.check(
            content, inputs=[steps], captured=tmp_path / "out.npz", precision="fp32"
        )
        assert report.ok == is_right
