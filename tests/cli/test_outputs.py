"""No command loses an input, mixes its text into a file, or leaves scraps when it is ended."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from glfuse import cli
from glfuse.cli import sides
from glfuse.importers import open_model
from glfuse.request import Request
from glfuse.runtime import compiler
from tests.support.reported import arrays_of, data_of, model_of

NAME = "max_relu_add"
ENDINGS = [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU]


@pytest.fixture(autouse=True)
def _samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples").mkdir()
    shutil.copy(data_of(NAME), "samples/inputs.npz")
    Path("link").symlink_to("samples/inputs.npz")


@pytest.fixture
def into_a_file(monkeypatch, capfd):
    """Runs a command whose standard output is a file: its status, those bytes, and its errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["glfuse", *map(str, words)])
        kept = os.dup(1)
        with Path("redirected").open("w") as file, monkeypatch.context() as patch:
            os.dup2(file.fileno(), 1)
            patch.setattr(sys, "stdout", file)
            try:
                with pytest.raises(SystemExit) as leaving:
                    cli.main()
            finally:
                os.dup2(kept, 1)
                os.close(kept)
        return leaving.value.code, Path("redirected").read_bytes(), capfd.readouterr().err

    return run


@pytest.mark.parametrize(
    "words",
    [
        "run -o samples/inputs.npz",
        "run -o link",
        "fix -o samples/inputs.npz",
        "explain -o samples/../samples/inputs.npz",
        "check --junit samples/inputs.npz",
        "check --markdown link",
        "reduce -o samples",
    ],
)
def test_a_sample_in_a_folder_is_not_overwritten(words, glfuse_cli):
    done = glfuse_cli(*words.split(), model_of(NAME), "--inputs", "samples")
    assert (done.returncode, "does not overwrite" in done.stderr) == (2, True)
    assert Path("samples/inputs.npz").read_bytes() == data_of(NAME).read_bytes()


def test_doctors_report_and_its_json_do_not_share_standard_output(into_a_file):
    status, written, errors = into_a_file("doctor", "--full", "--json", "-o", "/dev/stdout")
    assert (status, b"# " in written, "drop one" in errors + written.decode()) == (2, False, True)


def test_a_report_beside_the_samples_can_be_written_again(glfuse_cli):
    (page := Path("samples/report.html")).touch()
    done = glfuse_cli("explain", model_of(NAME), "--inputs", "samples", "--no-run", "-o", page)
    assert (done.returncode, bool(page.read_text())) == (0, True)


def test_a_shader_does_not_overwrite_the_model(glfuse_cli):
    glfuse_cli("fuse", model_of(NAME), "--shaders", "glsl")
    model = shutil.copyfile(model_of(NAME), next(Path("glsl").iterdir()))
    assert "does not overwrite" in glfuse_cli("fuse", model, "--shaders", "glsl").stderr


def test_two_outputs_do_not_share_a_file_under_two_names(glfuse_cli):
    done = glfuse_cli("check", NAME, "--junit", "same", "--markdown", Path("same").absolute())
    assert (done.returncode, "a file each" in done.stderr) == (2, True)


@pytest.mark.parametrize("words", ["fix -o no/model", "fix -o samples", "check --junit no/xml"])
def test_a_bad_path_is_refused_before_the_work(words, glfuse_cli, monkeypatch):
    monkeypatch.delattr(Request, "samples")
    done = glfuse_cli(*words.split(), model_of(NAME))
    assert (done.returncode, "cannot write" in done.stderr) == (2, True)


def test_outputs_on_standard_output_are_whole(into_a_file):
    status, content, text = into_a_file("run", model_of(NAME), "--inputs=link", "-o/dev/stdout")
    assert (status, content[:2], text[:5]) == (0, b"PK", "out0:")
    np.testing.assert_array_equal(np.load(io.BytesIO(content))["out0"], arrays_of(NAME, "out")[0])


def test_a_model_on_standard_output_is_whole(into_a_file):
    words = "fix", model_of("pad_then_average_pool"), "--engine=gl", "--precision=fp32", "-o"
    status, content, text = into_a_file(*words, "/dev/stdout")
    assert (status, open_model(content).is_tflite, b"Wrote" in content) == (0, True, False)
    assert "Wrote /dev/stdout" in text
    status, _, text = into_a_file(*words, "/dev/stdout", "--json")
    assert (status, "where --json prints" in text) == (2, True)


def test_reports_on_standard_output_are_whole(into_a_file):
    xml = into_a_file("check", NAME, "--junit", "/dev/stdout")[1]
    assert ElementTree.fromstring(xml).tag == "testsuites"
    page = into_a_file("explain", NAME, "--no-run", "-o", "/dev/stdout")[1].lower().strip()
    assert (page[:9], page[-7:]) == (b"<!doctype", b"</html>")


def test_no_draft_lies_about_during_the_work(glfuse_cli, monkeypatch):
    """No handler sees a crash of the driver, or SIGKILL."""
    gather, seen = sides.gather, []
    monkeypatch.setattr(sides, "gather", lambda *a: seen.extend(Path().glob(".*")) or gather(*a))
    assert (glfuse_cli("explain", NAME, "--no-run").returncode, seen) == (0, [])


@pytest.fixture
def _default_signals():
    before = {number: signal.signal(number, signal.SIG_DFL) for number in ENDINGS}
    before[signal.SIGINT] = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("_default_signals")
@pytest.mark.parametrize("number", [signal.SIGINT, *ENDINGS])
def test_a_signal_waits_for_the_compiler_and_leaves_no_draft(number, glfuse_cli, monkeypatch):
    reached = []

    def save(*arguments, **keywords):
        assert callable(signal.getsignal(number))  # else it would end the tests
        with compiler.interrupt_deferred():
            signal.raise_signal(number)
            reached.extend(Path().glob(".glfuse-*"))

    monkeypatch.setattr(np, "savez", save)
    done = glfuse_cli("run", NAME, "-o", "y.npz")
    assert (done.returncode, done.stderr, len(reached)) == (130, "glfuse: interrupted\n", 1)
    assert sorted(path.name for path in Path().iterdir()) == ["link", "samples"]


@pytest.mark.usefixtures("_default_signals")
def test_repeated_hang_ups_leave_no_scratch_folder(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    engine = "sh -c 'touch started; sleep 60' {model} {inputs} {outputs}"
    command = [sys.executable, "-m", "glfuse", "check", model_of(NAME), "--engine-command", engine]
    with (
        Path("/dev/full").open("w") as gone,
        subprocess.Popen(command, stderr=gone, env=os.environ | {"TMPDIR": str(scratch)}) as run,
    ):
        while run.poll() is None and not Path("started").exists():
            time.sleep(0.01)
        while run.poll() is None:
            run.send_signal(signal.SIGHUP)
            time.sleep(0.0001)
    assert (run.returncode, list(scratch.iterdir())) == (130, [])
