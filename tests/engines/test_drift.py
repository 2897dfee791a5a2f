"""The real ML Drift: each fault's boundary, its name, and its repair."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import ai_edge_litert
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import glfuse
from glfuse.base.progress import silent
from glfuse.checking import interim, several
from glfuse.checking.check import check_model
from glfuse.checking.scope import BARE
from glfuse.engines.drift import log, vulkan
from glfuse.engines.drift.log import first_error_in
from glfuse.engines.drift.session import DriftSession
from glfuse.engines.drift.worker import Settings
from glfuse.faults import FAULTS
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.repair.fix import fix_model
from glfuse.request import Request
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from glfuse.targets.drift.passes import predict_drift
from tests.support import drift_patterns
from tests.support.blockers import (
    BLOCKERS,
    cast,
    gather,
    one_hot,
    reshaped,
    sliced_by_counter,
    typed,
)
from tests.support.drift_patterns import PATTERNS
from tests.support.lowering import lowered
from tests.support.normalizations import centring
from tests.support.outputs import assert_outputs_match
from tests.support.quirks import sketched
from tests.support.signatures import with_signatures


def each(side):
    return [
        pytest.param(code, draw, id=f"{code}-{number}")
        for code, sides in PATTERNS.items()
        for number, draw in enumerate(sides[side])
    ]


@pytest.fixture(scope="module")
def drift():
    with closing(Request().named_engine("drift")) as engine:
        yield engine


def checked(engine, case):
    samples = [Sample("drawn", case.inputs)]
    return check_model(engine, open_model(case.content), samples, scope=BARE).report


def saved(folder, draw):
    case = sketched(draw)
    (folder / "m.tflite").write_bytes(case.content)
    np.savez(folder / "in.npz", *case.inputs)
    return folder / "m.tflite", "--inputs", folder / "in.npz"


def test_every_fault_of_its_own_has_a_pattern():
    known = {code for code, fault in FAULTS.items() if "drift" in fault.engines}
    assert known - PATTERNS.keys() == {
        "unsupported",
        "fp16_overflow",
        "fp16_rounding",
        "fp16_underflow",
        "weights_too_large",  # its models take seconds each, so the test lowers the limit
    }


def tied_layers(s):
    table = s.constant((50, 16))
    picked = s.builder.op("CAST", [s.input((3,))], dtype="int32")
    s.inputs[-1] = np.float32([7, 0, 49])
    rows = s.builder.op("EMBEDDING_LOOKUP", [picked, table], (3, 16), dtype="float32")
    return s.op("FULLY_CONNECTED", [rows, table, s.constant((50,))], (3, 50), "FullyConnected")


def beyond_a_buffer_in_fp32(gain):
    def draw(s):
        x = s.unary("SQRT", s.unary("SQUARE", s.binary("MUL", s.input((1, 2048)), gain)))
        weights = s.builder.constant(np.random.default_rng(0).normal(0, 0.01, (16400, 2048)))
        return s.op("FULLY_CONNECTED", [x, weights], (1, 16400), "FullyConnected")

    return draw


@pytest.mark.parametrize(("gain", "in_fp16"), [(2.0, None), (1e3, "fp16_overflow")])
def test_weights_that_fit_a_buffer_only_as_halves_leave_fp16_its_own_verdict(gain, in_fp16):
    case = sketched(beyond_a_buffer_in_fp32(gain))
    report = glfuse.check(case.content, inputs=case.inputs, engine="drift")

    rows = several.rows_of([report], tries_fp16=True, optional=())
    assert [row.cause for row in rows] == ["weights_too_large", in_fp16]
    assert [row.partition.starts for row in rows] == [False, True]
    if in_fp16:
        alone = glfuse.check(case.content, inputs=case.inputs, engine="drift", precision="fp16")
        assert [finding.code for finding in alone.findings] == [in_fp16]


def test_weights_beyond_one_buffer_are_split_until_they_fit(drift, monkeypatch):
    monkeypatch.setattr("glfuse.targets.drift.buffers._MOST_BYTES", 2000)
    case = sketched(tied_layers)
    assert [hazard.code for hazard in predict_drift(case.model())] == ["weights_too_large"] * 2

    repair = fix_model([drift], open_model(case.content), [Sample("drawn", case.inputs)])

    file = open_model(repair.content)
    assert (repair.unrepaired, predict_drift(file.model())) == ((), [])
    with drift.load(file, file.model()) as session:
        assert_outputs_match(case, session.run(case.inputs), case.litert_outputs(), 1e-4)


@pytest.mark.parametrize(("code", "draw"), each(0))
def test_a_fault_is_named_and_repaired(code, draw, drift):
    case = sketched(draw)
    assert {found.code for found in checked(drift, case).findings} - {"unsupported"} == {code}

    repair = fix_model([drift], open_model(case.content), [Sample("drawn", case.inputs)])

    assert (repair.unrepaired, repair.run_on) == ((), ("drift",))
    file = open_model(repair.content)
    with drift.load(file, file.model()) as session:
        assert_outputs_match(case, session.run(case.inputs), case.litert_outputs(), 1e-4)
        assert session.partition.on_cpu == 0


@pytest.mark.parametrize(("code", "draw"), each(1))
def test_its_neighbour_is_right_and_not_warned_of(code, draw, drift):
    report = checked(drift, sketched(draw))
    assert (report.findings, report.warnings, report.partition.on_cpu) == ((), (), 0)


def test_a_pattern_that_does_not_strike_is_a_warning(drift):
    report = checked(drift, sketched(lambda s: s.pool(s.pad(s.size(), (1, 0)))))
    assert (report.ok, [warning.code for warning in report.warnings]) == (
        True,
        ["pad_merged_into_pool"],
    )


def test_an_ordinary_normalization_stays_fused(drift):
    case = sketched(lambda s: centring(s, s.input((1, 5, 8)))["result"])
    repair = fix_model([drift], open_model(case.content), [Sample("drawn", case.inputs)])
    assert (repair.changes, repair.warnings, repair.content) == ((), (), case.content)


def test_a_fault_that_has_no_name_is_placed(drift):
    case = sketched(lambda s: [s.unary("SIN", s.input()), s.concat([s.input()])])
    assert predict_drift(case.model()) == []
    (finding,) = checked(drift, case).findings
    assert (finding.code, finding.operator) == ("mismatch", 1)
    assert "Validation error" in finding.message


def test_a_crash_in_every_block_is_placed_from_the_plan_and_tested_in_a_few(drift):
    def draw(s):
        x = s.input((1, 4, 8))
        for _ in range(12):
            x = s.unary("SIN", drift_patterns.rms_composite(s, x))
        return x

    report = checked(drift, sketched(draw))

    assert [(found.code, found.operator) for found in report.findings] == [
        ("composite_crash", number) for number in (0, 2, 4)
    ]
    assert [found.operator for found in report.warnings] == list(range(6, 24, 2))
    assert report.search_runs < 16


def test_a_crash_hides_no_fault_behind_it(drift):
    def draw(s):
        product = s.reshape(drift_patterns.gram(s, (1, 4, 4)), (1, 2, 2, 4))
        return drift_patterns.average(s, s.pad(product, (1, 1)))

    found = [
        (finding.code, finding.operator) for finding in checked(drift, sketched(draw)).findings
    ]
    assert found == [("matmul_same_operand", 0), ("pad_merged_into_pool", 3)]


def test_the_split_is_the_true_one_with_each_declined_operators_reason(drift):
    def draw(s):
        x = s.reshape(s.unary("TANH", s.pad(s.input(), (1, 1))), (8, 3))
        return drift_patterns.pad(s, x, [(0, 0), (1, 1)])

    report = checked(drift, sketched(draw))
    assert (report.partition.on_gpu, report.partition.on_cpu) == (3, 1)
    (finding,) = report.findings
    assert (finding.code, finding.operator) == ("unsupported", 3)
    assert "leaves PAD #3 to the CPU: " in finding.message


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (BLOCKERS["shape_through-pack"], "RESHAPE"),
        (lambda: sketched(lambda s: sliced_by_counter(s, 2)), "WHILE"),
    ],
)
def test_a_dynamic_size_is_named_without_a_search(build, name, drift):
    report = checked(drift, build())
    (finding,) = report.findings
    assert (finding.code, finding.blocks, finding.operator_name) == ("unsupported", "stops", name)
    assert "only at run time" in finding.reason
    assert (report.partition.starts, report.search_runs) == (False, 0)


def test_a_crash_is_told_by_its_last_words():
    log = "E0000 0:0 1 a.cc:1] {\nERROR: odd\nF0000 0:0 1 b.cc:2] Check failed: type\n"
    assert first_error_in(log) == "Check failed: type"


def test_a_mask_of_integers_does_not_split_a_lowered_model(drift):
    def draw(s):
        rows = s.unary("TANH", gather(s, s.constant((5, 4)), typed(s, "int32", (1, 3))))
        mask = cast(s, reshaped(s, typed(s, "int32", (1, 3)), (1, 3, 1)))
        return s.unary("SIN", s.binary("ADD", rows, mask))

    report = checked(drift, lowered(sketched(draw)).case)
    assert report.partition.on_cpu == 4  # the lookup, two casts, and the reshape that it claims


def test_positions_that_are_counted_from_the_tokens_go_onto_the_gpu(drift):
    def draw(s):
        op, ids = s.builder.op, s.builder.input((1, 12), "int32")
        s.inputs.append(np.int32([[5, 9, 1, 7, 7, 3, 2, 8, 1, 1, 1, 1]]))
        is_token = op("NOT_EQUAL", [ids, s.integers(1)], ids.shape, dtype="bool")
        ones = op("CAST", [is_token], dtype="int32")
        positions = op("CUMSUM", [ones, s.integers(1)], table=options("Cumsum"))
        lookup = [op("RESHAPE", [positions, s.integers([12])], (12,)), s.constant((13, 8))]
        return s.unary("TANH", op("EMBEDDING_LOOKUP", lookup, (12, 8), dtype="float32"))

    case = sketched(draw)
    repair = fix_model(
        [drift], open_model(case.content), [Sample("drawn", case.inputs)], tries_fp16=True
    )

    assert (repair.unrepaired, repair.partition.on_cpu, repair.fp16_ok) == ((), 0, True)
    np.testing.assert_equal(
        Case(repair.content, case.inputs).litert_outputs(), case.litert_outputs()
    )


def test_a_lowered_one_hot_is_kept_from_it(drift):
    def draw(s):
        hot = one_hot(s, typed(s, "int32", (1, 3, 2)))
        return s.op("SUM", [hot, s.integers([2])], (1, 3, 4), "Reducer")

    case = Case(sketched(draw).content, [np.array([[[0, 1], [2, 3], [3, 1]]], np.int32)])
    assert "mismatch" in {finding.code for finding in checked(drift, case).findings}
    assert {finding.code for finding in checked(drift, lowered(case).case).findings} == {
        "unsupported"
    }


def test_a_mask_beyond_a_half_float_is_named_and_repaired(drift):
    def draw(s):
        mask = s.binary("MUL", s.binary("SUB", s.builder.constant(1.0), s.input((1, 1, 4))), -1e9)
        logits = s.op("TRANSPOSE", [s.input((1, 4, 3)), s.integers([0, 2, 1])], (1, 3, 4))
        return s.op("SOFTMAX", [s.binary("ADD", logits, mask)], None, "Softmax", beta=1.0)

    drawn = sketched(draw)
    case = Case(drawn.content, [np.float32([[[1, 1, 1, 0]]]), drawn.inputs[1]])
    (finding,) = checked(drift.at("fp16"), case).findings
    assert (finding.code, finding.operator) == ("fp16_overflow", 1)
    repair = fix_model([drift.at("fp16")], open_model(case.content), [Sample("drawn", case.inputs)])
    assert checked(drift.at("fp16"), Case(repair.content, case.inputs)).findings == ()


def test_fix_tells_of_a_split_that_differs_between_the_engines():
    def draw(s):
        mask = cast(s, reshaped(s, typed(s, "int32", (1, 4)), (1, 1, 4)))
        return s.unary(
            "SIN", s.unary("COS", s.binary("ADD", s.unary("TANH", s.input((1, 1, 4))), mask))
        )

    repair = glfuse.fix(sketched(draw).content, engine="all", precision="fp32")
    on_cpu = {row.engine: row.after.on_cpu for row in repair.verdicts}
    assert on_cpu["drift"] != on_cpu["gl"]


def test_a_fault_at_the_border_to_the_cpu_is_named_and_repaired(drift, monkeypatch):
    # Lowering would end the border.
    monkeypatch.setattr("glfuse.repair.fix.after_lowering", lambda start: start)

    def draw(s):
        y = drift_patterns.dense(s, s.input((1, 4)), 4)
        on_cpu = drift_patterns.pad(s, y, [(0, 0), (1, 1)])
        return [on_cpu, s.unary("SIN", s.binary("MUL", y, 2.0))]

    case = sketched(draw)
    found = [(finding.code, finding.operator) for finding in checked(drift, case).findings]
    assert found == [("output_fused_away", 0), ("unsupported", 1)]
    repair = fix_model([drift], open_model(case.content), [Sample("drawn", case.inputs)])
    assert [(finding.code, finding.operator) for finding in repair.unrepaired] == [
        ("unsupported", 1)
    ]
    assert "PAD #1 " in repair.unrepaired[0].message


def test_a_model_that_the_cpu_runs_alone_is_not_called_right(drift):
    case = sketched(lambda s: drift_patterns.pad(s, s.input((2, 3)), [(0, 0), (1, 1)]))
    report = checked(drift, case)
    assert (report.ok, report.partition.on_gpu, report.outputs[0].status) == (False, 0, "not run")


def overflowing(s):
    return s.binary("DIV", s.unary("SQUARE", s.binary("MUL", s.input(), 1000.0)), 1000.0)


def cancelling(s):
    return s.binary("SUB", s.pool(s.binary("ADD", s.unary("SIN", s.input()), 1000.0)), 1000.0)


@pytest.mark.parametrize(
    ("draw", "code"), [(overflowing, "fp16_overflow"), (cancelling, "fp16_rounding")]
)
def test_fp16_is_a_finding_also_if_it_is_not_asked_for(draw, code):
    content = sketched(draw).content
    tried = glfuse.check(content, engine="drift")
    assert (tried.ok, tried.fp16_ok, [finding.code for finding in tried.findings]) == (
        False,
        False,
        [code],
    )
    asked = glfuse.check(content, engine="drift", precision="fp16")
    assert [(found.code, found.operator) for found in asked.findings] == [(code, 1)]


def test_an_overflow_that_is_squashed_again_is_not_the_one_to_blame():
    def draw(s):
        gate = s.unary("LOGISTIC", s.binary("MUL", s.binary("MUL", s.input(), 60000.0), 2.0))
        return s.binary("DIV", s.unary("SQUARE", s.binary("MUL", gate, 1000.0)), 1000.0)

    report = glfuse.check(sketched(draw).content, engine="drift", precision="fp16")
    assert [(found.code, found.operator) for found in report.findings] == [("fp16_overflow", 4)]


def test_half_weights_are_not_said_to_stay_on_the_cpu(drift):
    def draw(s):
        stored = s.builder.constant(np.eye(5, 4), "float16")
        weights = s.builder.op("DEQUANTIZE", [stored], dtype="float32", version=3)
        y = drift_patterns.dense(s, s.input((1, 4)), 4, weights)
        return drift_patterns.pad(s, y, [(0, 0), (1, 1)])

    assert [found.operator for found in checked(drift, sketched(draw)).findings] == [2]


def test_a_fault_is_not_blamed_on_fp16():
    case = sketched(PATTERNS["implicit_flatten"][0][0])
    report = glfuse.check(case.content, engine="drift", precision="fp16")
    assert [found.code for found in report.findings] == ["implicit_flatten"]


def test_all_engines_stand_in_one_table(tmp_path, glfuse_cli):
    words = "check", *saved(tmp_path, lambda s: drift_patterns.constants(s, 17)), "--engine=all"
    done = glfuse_cli(*words)
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert "drift fp32 FAILED 17 0 too_many_buffers at operator 16" in rows
    report = json.loads(glfuse_cli(*words, "--json").stdout)
    assert [(row["engine"], row["precision"]) for row in report["engines"]] == [
        (engine, precision) for engine in ("gl", "cl", "drift") for precision in ("fp32", "fp16")
    ]
    assert {found["engine"] for found in report["findings"]} == {"gl", "drift"}


def test_plain_fix_serves_every_engine(tmp_path, glfuse_cli):
    fixed = tmp_path / "fixed.tflite"
    done = glfuse_cli("fix", *saved(tmp_path, PATTERNS["spare_lanes"][0][0]), "-o", fixed)
    assert "is right, on gl, cl and drift" in done.stdout
    assert glfuse.check(fixed, engine="all").ok


def test_a_reduced_case_shows_its_fault_with_litert_alone(tmp_path, glfuse_cli, monkeypatch):
    def draw(s):
        return s.unary("SIN", drift_patterns.average(s, s.pad(s.unary("COS", s.input()), (1, 1))))

    glfuse_cli("reduce", *saved(tmp_path, draw), "--engine=drift", "-o", tmp_path / "case")
    monkeypatch.chdir(tmp_path / "case")
    assert len(open_model("model.tflite").model().file_operators) == 2
    runpy.run_path("test_finding.py")["test_pad_merged_into_pool"]()
    script = Path("report.md").read_text().split("```python")[1].split("```")[0]
    environment = os.environ | list(vulkan.drivers())[-1]
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert not float(done.stdout.split()[-1]) < 0.1


def test_diff_bench_and_explain_take_it(tmp_path, glfuse_cli):
    model, *inputs = saved(tmp_path, PATTERNS["pad_axes_shifted"][0][0])
    fixed, page = tmp_path / "fixed.tflite", tmp_path / "page.html"
    assert glfuse_cli("fix", model, "--engine=drift", "-o", fixed).returncode == 0
    done = glfuse_cli("diff", model, fixed, "--engine=drift")
    assert "finding gone: pad_axes_shifted" in done.stdout
    done = glfuse_cli("bench", fixed, "--engine=drift", "--engine=cpu", "--runs=2", "--json")
    assert list(json.loads(done.stdout)["modes"]) == ["drift", "cpu"]
    assert glfuse_cli("explain", model, *inputs, "--engine=drift", "-o", page).returncode == 0
    assert "pad_axes_shifted" in page.read_text()
    assert "does not show its plan" in page.read_text()


@pytest.fixture
def no_vulkan(monkeypatch):
    monkeypatch.setattr(vulkan, "drivers", lambda: iter([{"VK_DRIVER_FILES": "/nowhere.json"}]))


def test_without_a_driver_each_command_says_what_to_do(no_vulkan, tmp_path, glfuse_cli):
    model = saved(tmp_path, PATTERNS["spare_lanes"][1][0])
    done = glfuse_cli("check", *model, "--engine=drift")
    assert (done.returncode, "glfuse setup" in done.stderr) == (3, True)
    for named in ("all", "gl,drift"):
        assert glfuse_cli("check", *model, "--engine", named).returncode == 3
        assert glfuse_cli("fix", *model, "--engine", named, "-o", tmp_path / "x").returncode == 3
        assert glfuse_cli("diff", model[0], model[0], "--engine", named).returncode == 3
    done = glfuse_cli("check", *model)
    assert done.returncode == 0
    assert "Not run: drift in fp32 and fp16: " in done.stdout
    closing = " ".join(done.stdout.splitlines()[-3:])
    assert "not drift, " in closing
    assert "drift is only predicted" in closing
    assert "drift: NOT AVAILABLE" in glfuse_cli("doctor").stdout
    faulty = saved(tmp_path, PATTERNS["implicit_flatten"][0][0])
    done = glfuse_cli("fix", *faulty, "-o", tmp_path / "fixed.tflite")
    assert "Not run on drift" in done.stdout
    assert "is right, on gl and cl, for" in done.stdout


@pytest.mark.parametrize(
    ("draw", "code"),
    [
        (PATTERNS["slope_names_clash"][0][0], "slope_names_clash"),
        (PATTERNS["input_passed_through"][0][0], "input_passed_through"),
        (lambda s: drift_patterns.pad(s, s.input((2, 3)), [(0, 0), (1, 1)]), "unsupported"),
    ],
)
def test_without_a_driver_its_plan_is_judged_and_called_predicted(draw, code, no_vulkan):
    report = glfuse.check(sketched(draw).content)
    assert [(f.code, f.predicted) for f in report.findings if f.engine == "drift"] == [(code, True)]


def test_a_check_that_computed_nothing_does_not_say_ok(no_vulkan, tmp_path, glfuse_cli):
    model = saved(tmp_path, lambda s: s.unary("CEIL", s.input()))
    text = glfuse_cli("check", *model, "--accept=unsupported").stdout
    assert ("No output was computed" in text, "OK" in text) == (True, False)


@pytest.fixture
def no_accelerator(tmp_path, monkeypatch):
    """LiteRT's package without one library, for the child process."""
    installed = Path(ai_edge_litert.__file__).parent
    (package := tmp_path / "site" / installed.name).mkdir(parents=True)
    for path in installed.iterdir():
        if path.suffix in (".so", ".py") and "WebGpuAccelerator" not in path.name:
            shutil.copy(path, package)  # it looks for the library beside a link's target
        elif path.is_dir() and path.name != "__pycache__":
            (package / path.name).symlink_to(path)
    monkeypatch.syspath_prepend(package.parent)


def test_a_run_on_the_cpu_is_not_taken_for_one_on_the_gpu(no_accelerator, tmp_path, glfuse_cli):
    model = saved(tmp_path, lambda s: s.unary("TANH", s.input()))
    for choice in (["--engine=drift"], []):
        done = glfuse_cli("check", *model, *choice)
        assert (done.returncode, "start its WebGPU accelerator" in done.stderr) == (3, True)


def test_a_log_that_does_not_show_the_gpu_proves_nothing(monkeypatch):
    monkeypatch.setattr(log, "_DELEGATED", re.compile("a line of another release"))
    with pytest.raises(glfuse.EngineUnavailable, match="does not show that ML Drift took"):
        glfuse.check(sketched(lambda s: s.unary("TANH", s.input())).content, engine="drift")


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 2), (3, 2)),
        ((3, 1), (1, 3)),
        ((3,), (1,)),
        ((3,), ()),
        ((1, 2), (2,)),
        ((3, 2), (3, 2)),
    ],
)
def test_the_plan_splits_a_matrix_product_as_the_engine_does(left, right, is_stored, drift):
    def draw(s):
        matrices = (s.constant if is_stored else s.input)((*right, 4, 6))
        shape = *np.broadcast_shapes(left, right), 5, 6
        return s.op("BATCH_MATMUL", [s.input((*left, 5, 4)), matrices], shape, "BatchMatMul")

    file = open_model(sketched(draw).content)
    with drift.load(file, model := file.model()) as session:
        assert len(drift.plan(model).on_cpu) == session.partition.on_cpu


@pytest.mark.parametrize(("shape", "starts"), [((), True), ((1, 1), True), ((4,), False)])
@pytest.mark.parametrize("name", ["Mul", "Add"])
def test_the_plan_takes_a_constant_of_int16_as_the_engine_does(name, shape, starts, drift):
    builder, grid = ModelBuilder(), (0.01, 0)
    x = builder.input((1, 2, 2, 4), "int16", quantization=grid)
    constant = builder.constant(np.full(shape, 3), "int16", quantization=grid)
    y = builder.op(name.upper(), [x, constant], x.shape, options(name), quantization=grid)
    ends = builder.op("DEQUANTIZE", [y], dtype="float32")
    file = open_model(builder.build(ends))
    model = file.operators()
    settings = Settings(in_fp32=True, seconds=60)  # `load` would refuse an input of int16
    with DriftSession(drift.worker, settings, file, model, silent) as session:
        assert session.partition == interim.of_plan(drift, model).partition
        assert session.starts == starts


def test_a_state_that_is_passed_through_keeps_its_names_and_hides_no_other_fault():
    def draw(s):
        state = s.input((1, 4, 4, 4))
        return [drift_patterns.average(s, s.pad(state, (1, 1))), state]

    content = with_signatures(step=sketched(draw).content)
    report = glfuse.check(content, engine="drift", precision="fp32")
    found = [(finding.code, finding.operator) for finding in report.findings]
    assert found == [("input_passed_through", None), ("pad_merged_into_pool", 1)]

    repair = glfuse.fix(content, engine="drift", precision="fp32")
    assert repair.unrepaired == ()
    assert open_model(repair.content).output_names == open_model(content).output_names
    state = np.ones((1, 4, 4, 4), np.float32)
    results = Interpreter(model_content=repair.content).get_signature_runner()(step_in0=state)
    np.testing.assert_array_equal(results["step_out1"], state)


def test_a_failed_installation_does_not_count(tmp_path, monkeypatch, glfuse_cli):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("GLFUSE_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    done = glfuse_cli("setup", "--again")
    assert (done.returncode, "could not install" in done.stderr) == (3, True)
    assert not (vulkan.driver_folder() / "complete").exists()


def test_mediapipes_transposed_convolution_is_shifted_on_an_odd_map(drift):
    case = sketched(lambda s: s.transposed_with_bias(s.input((1, 3, 2, 3)), 3))
    assert [found.code for found in checked(drift, case).findings] == ["transpose_conv_padding"]
