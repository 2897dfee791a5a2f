"""Trouble that is not the model's gets no operator and no fault's name."""

import shlex
import shutil
import sys
from dataclasses import dataclass, field

import numpy as np
import pytest

import glfuse
from glfuse.base.errors import DelegateError
from glfuse.checking.check import check_model
from glfuse.checking.scope import BARE
from glfuse.engines.engine import Engine, Session
from glfuse.engines.predictions import any_known_hazards
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.ir.options import PlanOptions
from glfuse.selftest.builder import ModelBuilder, options
from tests.support.drift_patterns import PATTERNS
from tests.support.planted_engine import outputs_of
from tests.support.quirks import sketched


def with_a_known_pattern(s):
    leaky = s.op("LEAKY_RELU", [s.unary("SIN", s.input())], kind="LeakyRelu", alpha=2.0)
    return s.unary("TANH", s.unary("COS", s.binary("ADD", leaky, 0.5)))


CASE = sketched(with_a_known_pattern)


@dataclass(frozen=True)
class Loose(Engine):
    """LiteRT's interpreter, but for the runs of these numbers."""

    trouble: str
    bad_runs: range | frozenset
    fault: str = "none"
    runs: list = field(default_factory=list, compare=False)

    name = title = "loose"
    has_precisions = False

    def predict(self, model):
        return any_known_hazards(model)

    def load(self, file, model, progress=None):
        engine = self

        class Running(Session):
            def run(self, inputs):
                is_bad = len(engine.runs) in engine.bad_runs
                engine.runs.append(file.content)
                if is_bad and engine.trouble == "fails":
                    raise DelegateError("device offline")
                outputs = outputs_of(engine.fault, file.content, inputs)
                return [array * 0 for array in outputs] if is_bad else outputs

        return Running()


def found_by(engine, case=CASE):
    samples = [Sample("", case.inputs)]
    report = check_model(engine, open_model(case.content), samples, scope=BARE).report
    return [(finding.code, finding.operator) for finding in report.findings]


@pytest.mark.parametrize("trouble", ["zeros", "fails"])
def test_one_bad_run_is_called_just_that(trouble):
    engine = Loose(PlanOptions(), trouble, range(1))
    assert (found_by(engine), len(engine.runs)) == ([("not_repeatable", None)], 2)


@pytest.mark.parametrize("trouble", ["zeros", "fails"])
@pytest.mark.parametrize("count", range(2, 9))
def test_an_engine_that_recovers_during_the_search_names_no_operator(trouble, count):
    ((code, operator),) = found_by(Loose(PlanOptions(), trouble, range(count)))
    assert (code in ("not_repeatable", "mismatch"), operator) == (True, None)


@pytest.mark.parametrize("trouble", ["zeros", "fails"])
@pytest.mark.parametrize("run", range(2, 9))
def test_a_bad_run_during_a_search_blames_no_innocent_operator(trouble, run):
    found = found_by(Loose(PlanOptions(), trouble, range(run, run + 1), "cos"))
    assert found
    assert set(found) <= {("mismatch", 3), ("not_repeatable", None)}


@pytest.mark.parametrize("good_runs", range(1, 7))
def test_a_device_that_goes_away_during_the_search_gets_no_operator_blamed(good_runs):
    bad_runs = frozenset(range(999)) - frozenset(range(2, 2 + good_runs))
    ((code, operator),) = found_by(Loose(PlanOptions(), "fails", bad_runs))
    assert (code in ("not_repeatable", "mismatch"), operator) == (True, None)


def test_two_bad_runs_do_not_prove_a_fault_at_the_outputs():
    case = sketched(PATTERNS["input_passed_through"][0][0])
    assert found_by(Loose(PlanOptions(), "zeros", range(2)), case) == [("not_repeatable", None)]


@pytest.mark.parametrize("trouble", ["zeros", "fails"])
def test_a_bad_run_of_the_float_twin_blames_no_operator(trouble):
    def draw(s):
        x = s.input((1, 16, 16, 4))
        for scale in (0.01, 0.02):  # every second step of the first is a tie in the second
            x = s.builder.op("QUANTIZE", [x], dtype="int8", quantization=(scale, 0))
        x = s.builder.op("DEQUANTIZE", [x], dtype="float32")
        return s.binary("MUL", x, 2.0)

    case, sound = sketched(draw), Loose(PlanOptions(), trouble, range(0))
    assert (found_by(sound, case), len(sound.runs)) == ([], 2)
    assert found_by(Loose(PlanOptions(), trouble, range(1, 2)), case) == [("not_repeatable", None)]


@pytest.mark.parametrize("trouble", ["zeros", "fails"])
def test_an_engine_that_is_never_right_names_no_operator(trouble):
    assert found_by(Loose(PlanOptions(), trouble, range(999))) == [("mismatch", None)]


@pytest.mark.parametrize("is_full", [False, True])
def test_a_command_that_finds_no_room_is_no_finding(is_full, glfuse_cli, tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(CASE.content)
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: usage._replace(free=0) if is_full else usage
    )
    command = f"{shlex.join([sys.executable, '-c', 'exit(1)'])} {{model}} {{inputs}} {{outputs}}"
    done = glfuse_cli("check", tmp_path / "model", "--engine-command", command)
    assert (done.returncode, "TMPDIR" in done.stderr) == (2 if is_full else 1, is_full)


def test_no_room_for_a_commands_files_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(glfuse.GlfuseError, match="set TMPDIR") as caught:
        glfuse.check(CASE.content, engine_command="true {model} {inputs} {outputs}")
    assert caught.value.exit_status == 2
    assert glfuse.check(CASE.content, engine="drift", precision="fp32").ok  # it needs no file


def lookup(name, rows):
    builder = ModelBuilder()
    table = builder.constant(np.random.default_rng(0).random((rows, 4)))
    ids = builder.input((3, 1) if name == "GATHER_ND" else (3,), "int32")
    operands = [ids, table] if name == "EMBEDDING_LOOKUP" else [table, ids]
    settings = options("Gather") if name == "GATHER" else None
    return builder.build(
        builder.op("TANH", [builder.op(name, operands, (3, 4), settings, dtype="float32")])
    )


@pytest.mark.parametrize("command", ["check", "fix", "run", "reduce", "explain"])
@pytest.mark.parametrize(
    ("name", "token"),
    [("GATHER", 10), ("GATHER", -1), ("GATHER_ND", 10), ("EMBEDDING_LOOKUP", 999)],
)
def test_a_token_beyond_its_table_is_bad_input(name, token, command, glfuse_cli, tmp_path):
    (tmp_path / "model").write_bytes(lookup(name, 10))
    np.save(tmp_path / "ids.npy", np.int32([9, token, 0]))
    output = [] if command == "check" else ["-o", tmp_path / "out"]
    done = glfuse_cli(command, tmp_path / "model", "--inputs", tmp_path / "ids.npy", *output)
    assert done.returncode == 2
    assert (
        f"the index {token}, but its table float32[10,4] has only the entries 0 to 9" in done.stderr
    )


def test_random_ids_stay_within_a_small_table():
    report = glfuse.check(lookup("GATHER", 2), "tuned")
    assert (report.ok, report.litert_error < 1e-6) == (True, True)


def test_a_token_that_comes_as_a_float_is_checked_too(glfuse_cli, tmp_path):
    def draw(s):
        ids = s.builder.op("CAST", [s.input((3,))], dtype="int32")
        return s.op("GATHER", [s.builder.constant(np.ones((10, 4))), ids], (3, 4), "Gather")

    (tmp_path / "model").write_bytes(sketched(draw).content)
    np.save(tmp_path / "ids.npy", np.float32([9, 50, 0]))
    inputs = ["--inputs", tmp_path / "ids.npy"]
    done = glfuse_cli("run", tmp_path / "model", *inputs, "-o", tmp_path / "out")
    assert (done.returncode, "the index 50" in done.stderr) == (2, True)
