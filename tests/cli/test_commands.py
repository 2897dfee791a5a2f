import json
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest

from glfuse.base.choices import DEVICE_NAMES, ENGINES
from glfuse.selftest.builder import ModelBuilder
from glfuse.targets import TARGETS
from glfuse.targets.gl.devices import DEVICES
from tests.support.reported import arrays_of, data_of, model_of

GLFUSE = [sys.executable, "-m", "glfuse"]
NAME = "max_relu_add"


def test_run_writes_the_outputs(glfuse_cli, tmp_path):
    done = glfuse_cli("run", model_of(NAME), "--inputs", data_of(NAME), "--output", tmp_path / "y")
    assert done.returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y")["out0"], arrays_of(NAME, "out")[0])


def test_check_says_how_many_dispatches_and_how_close_on_which_renderer(glfuse_cli, context):
    done = glfuse_cli("check", model_of(NAME), "--engine=gl")
    assert done.returncode == 0
    for phrase in ("3 operators became 1 dispatch", context.renderer.name, "seed 0", "OK"):
        assert phrase in done.stdout


def test_a_finding_is_status_1_and_json_is_one_object(glfuse_cli):
    done = glfuse_cli("check", model_of("output_feeds_relu"), "--engine=gl", "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"], finding["operator"]) == (1, "output_fused_away", 0)
    assert {"tensor", "message", "remedy"} <= finding.keys()


def test_the_delegate_has_no_cpu_to_fall_back_to(glfuse_cli, tmp_path):
    done = glfuse_cli("run", model_of("add_rank5"), "--fusion=delegate", "-o", tmp_path / "y.npz")
    assert (done.returncode, "rank 5" in done.stderr, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (model_of(NAME).read_bytes()[:200], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1", "ONNX"),
        (b"<!DOCTYPE html><html>", "web page"),
        (bytes(range(256)), "not a .tflite model"),
    ],
)
@pytest.mark.parametrize("command", ["check", "run", "fuse", "explain", "fix", "bench"])
def test_a_bad_model_gets_one_line_and_leaves_no_file(
    command, content, complaint, glfuse_cli, tmp_path
):
    path, output = tmp_path / "model.tflite", tmp_path / "output"
    if content is not None:
        path.write_bytes(content)
    done = glfuse_cli(
        command, path, *(["-o", output] if command in ("run", "explain", "fix") else [])
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert complaint in done.stderr
    assert set(tmp_path.iterdir()) <= {path}


def test_an_error_is_json_too_and_names_stay_text(glfuse_cli, tmp_path):
    done = glfuse_cli("fuse", tmp_path / "Evil\x1b[2J", "--json")
    assert "Evil\x1b[2J" in json.loads(done.stdout)["error"]
    assert r"Evil\x1b[2J" in done.stderr


def test_help_imports_nothing_heavy_and_fuse_no_opengl():
    def imported(*words):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *GLFUSE[1:], *words],
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert imported("--help").isdisjoint({"numpy", "rich", "networkx", "jinja2"})
    assert imported("fuse", NAME) & {"networkx", "moderngl"} == {"networkx"}


def test_the_choices_are_those_of_the_targets():
    assert tuple(TARGETS) == ENGINES
    assert tuple(DEVICES) == DEVICE_NAMES


def test_the_version_and_shell_completion(glfuse_cli, monkeypatch):
    assert glfuse_cli("--version").stdout.startswith("glfuse 0.")
    for name, value in {
        "_GLFUSE_COMPLETE": "bash_complete",
        "COMP_WORDS": "glfuse check --fusion t",
        "COMP_CWORD": "3",
    }.items():
        monkeypatch.setenv(name, value)
    assert glfuse_cli().stdout == "plain,tuned\n"


def test_a_full_disk_keeps_the_old_file(tmp_path):
    (tmp_path / "y.npz").write_text("old")
    done = subprocess.run(
        [*GLFUSE, "run", model_of(NAME), "-o", tmp_path / "y.npz"],
        capture_output=True,
        text=True,
        env=os.environ | {"MESA_SHADER_CACHE_DISABLE": "true", "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
    )
    assert (done.returncode, "cannot write" in done.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "words", [["fuse", NAME], ["fuse", NAME, "--json"], ["--help"], ["--version"]]
)
def test_a_closed_pipe_and_a_full_standard_output_end_without_a_traceback(words):
    reading, writing = os.pipe()
    os.close(reading)
    for descriptor, status in (
        (writing, 128 + signal.SIGPIPE),
        (os.open("/dev/full", os.O_WRONLY), 2),
    ):
        done = subprocess.run(
            [*GLFUSE, *words], stdout=descriptor, stderr=subprocess.PIPE, text=True
        )
        os.close(descriptor)
        assert (done.returncode, done.stderr.count("\n")) == (status, status == 2)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--inputs", ""], "is empty"),
        (["--timeout", "inf"], "not in the range"),
        (["--junit", "same", "--markdown", "same"], "a file each"),
        (["--accept", "everything"], "no finding 'everything'"),
        (["--switch-off", "inlining"], "a pass must be one of"),
        (["--tolerance", "nan"], "above 0"),
    ],
)
def test_a_slip_in_an_option_is_named(words, complaint, glfuse_cli):
    done = glfuse_cli("check", NAME, *words)
    assert (done.returncode, complaint in done.stderr) == (2, True)


def test_names_survive_a_terminal_that_knows_only_ascii(tmp_path):
    builder = ModelBuilder()
    (tmp_path / "m").write_bytes(
        builder.build(builder.op("NEG", [builder.input((1, 4), name="Zoë")]))
    )
    command, environment = (
        [*GLFUSE, "fuse", tmp_path / "m", "--why=0"],
        {"PYTHONIOENCODING": "ascii"},
    )
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, r"Zo\xeb" in done.stdout) == (0, True)
