"""`--engine-command` and `--captured`."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import glfuse
from glfuse.selftest.builder import options
from tests.support import planted_engine
from tests.support.quirks import sketched
from tests.support.reported import ROWS, arrays_of, data_of, model_of

CASE = sketched(lambda s: s.unary("TANH", s.unary("COS", s.unary("SIN", s.input()))))
FILES = "{model} {inputs} {outputs}"


def planted(fault):
    return f"{shlex.join([sys.executable, planted_engine.__file__, fault])} {FILES}"


def python(code):
    return f"{shlex.join([sys.executable, '-c', f'import sys, numpy as np; {code}'])} {FILES}"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.tflite").write_bytes(CASE.content)
    return tmp_path / "m.tflite"


def test_a_planted_fault_is_placed_and_reduced(model, glfuse_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED_LOG", str(log := tmp_path / "log"))
    done = glfuse_cli("check", model, "--engine-command", planted("cos"), "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["engine"]) == (1, "command")
    assert [(found["code"], found["operator"]) for found in report["findings"]] == [("mismatch", 1)]
    assert report["search_runs"] == len(log.read_text().splitlines()) - 1

    done = glfuse_cli("reduce", model, "--engine-command", planted("cos"), "-o", tmp_path / "case")
    assert "3 operators became 1" in done.stdout
    command = (tmp_path / "case" / "report.md").read_text().split("run `glfuse ")[1].split("`")[0]
    monkeypatch.chdir(tmp_path / "case")
    assert "mismatch at operator 0" in glfuse_cli(*shlex.split(command)).stdout


def test_a_right_command_passes_and_claims_no_split(model):
    report = glfuse.check(model, engine_command=planted("none"))
    assert (report.ok, report.partition.on_gpu, report.fp16_ok) == (True, None, None)


@pytest.mark.parametrize(("fault", "words"), [("crash", "Aborted"), ("hang", "took over 4 s")])
def test_a_crash_and_a_hang_are_placed(fault, words, model):
    (finding,) = glfuse.check(model, engine_command=planted(fault), timeout=4).findings
    assert finding.operator == 1
    assert words in finding.message


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("sys.exit('no phone is attached')", "no phone is attached"),
        ("pass", "it wrote no outputs"),
        ("np.savez(sys.argv[3], other=[1])", "lack out0"),
        ("np.savez(sys.argv[3], out0=np.zeros(5))", "has the shape [5], not [1, 2, 2, 3]"),
        ("open(sys.argv[3], 'w').write('text')", "not a readable .npz"),
    ],
)
def test_a_command_that_never_works_is_quoted_and_blames_no_operator(code, words, model):
    report = glfuse.check(model, engine_command=python(code))
    (finding,) = report.findings
    assert words in finding.message
    assert "so it does on a trivial model" in finding.message
    assert (report.partition.starts, report.outputs[0].status) == (False, "not run")


def test_no_shell_sees_the_paths(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "a b; touch c $(touch d)").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert glfuse.check(model, engine_command=planted("none")).ok
    assert not Path("c").exists()
    assert not Path("d").exists()


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["--engine-command", "run {model}"], 2, "lacks {inputs} and {outputs}"),
        (["--engine-command", f"'run {FILES}"], 2, "cannot be split"),
        (["--engine-command", f"no-such-program {FILES}"], 3, "cannot run no-such-program"),
        (["--engine-command", f"x {FILES}", "--engine=drift"], 2, "only one of"),
        (["--engine=drift", "--device=mali"], 2, "belong to --engine gl"),
        (["--engine=all", "--fusion=tuned"], 2, "takes no --fusion"),
    ],
)
def test_a_bad_choice_of_engine(words, status, complaint, model, glfuse_cli):
    done = glfuse_cli("check", model, *words)
    assert (done.returncode, complaint in done.stderr) == (status, True)


def test_several_models_get_the_same_command(model, glfuse_cli):
    done = glfuse_cli("check", model, model, "--engine-command", planted("cos"))
    assert done.stdout.count("m.tflite: mismatch") == 2


def capture(path, outputs, **more):
    np.savez(path, **{f"out{number}": array for number, array in enumerate(outputs)}, **more)
    return path


@pytest.mark.parametrize("name", ["output_feeds_relu", "instance_norm_div"])
def test_the_real_delegates_wrong_numbers_are_traced_to_their_fault(name, tmp_path):
    recorded = capture(tmp_path / "phone.npz", arrays_of(name, "delegate"))
    report = glfuse.check(model_of(name), inputs=data_of(name), captured=recorded)
    assert {found.code for found in report.findings} == {ROWS[name]["fault"]}
    assert "the emulated GL delegate gives these very numbers" in report.findings[0].message


def test_other_wrong_numbers_are_not_blamed_on_the_models_known_fault(tmp_path):
    name = "output_feeds_relu"
    recorded = capture(tmp_path / "phone.npz", [x + 1 for x in arrays_of(name, "out")])
    report = glfuse.check(model_of(name), inputs=data_of(name), captured=recorded)
    assert {found.code for found in report.findings} == {"mismatch"}


def test_a_phone_may_have_only_one_of_two_faults(tmp_path):
    def draw(s):
        leaky = s.op("LEAKY_RELU", [s.input()], kind="LeakyRelu", alpha=2.0)
        return s.pool(s.pad(leaky, (1, 1)), "AVERAGE_POOL_2D")

    case = sketched(draw)
    with glfuse.compile(case.content, "delegate", switch_off=["merge_pad"]) as program:
        recorded = capture(tmp_path / "phone.npz", program(*case.inputs), arg0=case.inputs[0])
    report = glfuse.check(case.content, captured=recorded)
    assert [found.code for found in report.findings] == ["leaky_relu_slope"]


def test_a_capture_needs_its_inputs_and_all_its_outputs(model, tmp_path, glfuse_cli):
    right = capture(tmp_path / "right.npz", CASE.reference_outputs())
    assert "with --inputs" in glfuse_cli("check", model, "--captured", right).stderr
    short = capture(tmp_path / "short.npz", [], arg0=CASE.inputs[0])
    assert glfuse_cli("check", model, "--captured", short).returncode == 2
    assert glfuse.check(model, inputs=CASE.inputs, captured=right).ok


def test_a_capture_is_not_blamed_for_a_fault_of_an_output_that_it_has_right(tmp_path):
    def draw(s):
        leaky = s.op("LEAKY_RELU", [x := s.input()], kind="LeakyRelu", alpha=2.0)
        return [leaky, s.pool(s.pad(x, (1, 1)), "AVERAGE_POOL_2D")]

    case = sketched(draw)
    with glfuse.compile(case.content, "delegate", switch_off=["merge_pad"]) as program:
        recorded = capture(tmp_path / "phone.npz", program(*case.inputs), arg0=case.inputs[0])
    report = glfuse.check(case.content, captured=recorded)
    assert [found.code for found in report.findings] == ["leaky_relu_slope"]


def masked(s):
    scores = s.binary("ADD", s.input(), s.builder.constant([0, -np.inf, 0]))
    return s.convolution(s.op("SOFTMAX", [scores], kind="Softmax", beta=1.0))


def swallowed_nan(s):
    root = s.unary("SQRT", s.input())
    positive = s.builder.op("GREATER", [root, s.builder.constant(0.0)], dtype="bool")
    return s.convolution(s.builder.op("CAST", [positive], dtype="float32"))


def classes(s):
    x = s.builder.op("QUANTIZE", [s.input((1, 16, 16, 8))], dtype="int8", quantization=(0.1, 0))
    table = options("ArgMax", outputType=2)
    return s.builder.op("ARG_MAX", [x, s.integers(3)], (1, 16, 16), table, dtype="int32")


@pytest.mark.parametrize("draw", [masked, swallowed_nan, classes])
def test_no_excuse_covers_any_number_at_all(draw, tmp_path):
    case = sketched(draw)
    (right,) = case.reference_outputs()
    recorded = capture(tmp_path / "phone.npz", [np.full_like(right, -7)], arg0=case.inputs[0])
    assert not glfuse.check(case.content, captured=recorded).ok


def test_each_listing_of_one_tensor_is_judged(tmp_path):
    case = sketched(lambda s: [s.unary("SIN", s.input())] * 2)
    right = case.reference_outputs()[0]
    recorded = capture(tmp_path / "phone.npz", [right + 1, right], arg0=case.inputs[0])
    assert not glfuse.check(case.content, captured=recorded).ok


def test_a_broken_command_passes_no_other_command(model, glfuse_cli, tmp_path):
    broken = "--engine-command", f"false {FILES}"
    done = glfuse_cli("diff", model, model, *broken)
    assert (done.returncode, "was not run" in done.stdout) == (1, True)
    assert glfuse_cli("reduce", model, *broken, "-o", tmp_path / "case").returncode == 3
    missing = "--engine-command", f"no-such-program {FILES}"
    assert glfuse_cli("check", model, "--engine=all", *missing).returncode == 3
