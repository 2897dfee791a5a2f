"""What a user sees while glfuse works, and when this machine is not up to a model."""

import signal
import socket
import subprocess
import sys
import threading
from functools import partial, reduce

import pytest

import glfuse
from glfuse.base.errors import EngineUnavailable
from glfuse.base.progress import during
from glfuse.engines.drift import worker
from glfuse.engines.drift.conda import install_packages
from glfuse.runtime import buffers
from glfuse.views import progress
from tests.support.quirks import sketched

SMALL = sketched(lambda s: s.convolution(s.input())).content


def test_the_plans_come_first_and_then_each_engine(glfuse_cli, tmp_path):
    def draw(s):
        x = reduce(lambda x, _: s.unary("NEG", x), range(100), s.input())
        return s.unary("CEIL", x)

    (model := tmp_path / "m.tflite").write_bytes(sketched(draw).content)
    done = glfuse_cli("check", model, "--engine=cl,drift", "--precision=fp32")
    assert [line for line in done.stderr.splitlines() if " s: " not in line] == [
        "cl, by its plan: 100 of 101 operators on the GPU; it refuses CEIL",
        "drift, by its plan: 101 of 101 operators on the GPU; nothing is in the way",
        "cl, done: 100 of 101 operators on the GPU; no wrong numbers",
        "drift, done: 101 of 101 operators on the GPU; no wrong numbers",
    ]


def test_a_log_gets_a_line_even_during_one_long_step(monkeypatch):
    said, is_said = [], threading.Event()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr(progress, "say", lambda text, stderr: (said.append(text), is_said.set()))
    with during(progress._Log().track, "starting"):
        assert is_said.wait(30)
    assert said[0].endswith(" s: starting")


def verdicts_of(report, engine):
    return {(row.verdict, row.why_not_run) for row in report.engines if row.engine == engine}


def test_a_slow_software_driver_is_no_finding(monkeypatch):
    run = worker.Worker.run

    def slowly(self, handle, inputs):
        if inputs[0].shape == (1, 2, 2, 3):  # and not the self-test's
            handle.child.seconds = 0.01
            handle.child._process.send_signal(signal.SIGSTOP)
        return run(self, handle, inputs)

    monkeypatch.setattr(worker.Worker, "run", slowly)
    report = glfuse.check(SMALL, precision="fp32")
    ((verdict, why),) = verdicts_of(report, "drift")
    assert (report.ok, verdict, "this machine was too slow" in why) == (True, "predicted", True)
    with pytest.raises(EngineUnavailable, match="raise --timeout"):
        glfuse.check(SMALL, engine="drift")


def test_beyond_the_drivers_memory_the_plan_still_gives_a_verdict(monkeypatch):
    monkeypatch.setattr(buffers, "_MAX_BYTES", 0)
    ((verdict, why),) = verdicts_of(glfuse.check(SMALL, precision="fp32"), "cl")
    assert (verdict, "cannot allocate" in why) == ("predicted", True)


def test_ctrl_c_stops_the_setup_and_leaves_the_old_driver(tmp_path, monkeypatch):
    (old := tmp_path / "glfuse" / "vulkan").mkdir(parents=True)
    (old / "complete").touch()
    with socket.create_server(("127.0.0.1", 0)) as mirror:  # it never answers
        mirror.settimeout(60)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("GLFUSE_CONDA_CHANNEL", f"http://127.0.0.1:{mirror.getsockname()[1]}/c")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        command = [sys.executable, "-m", "glfuse", "setup", "--again"]
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # also under nohup
        with subprocess.Popen(command, preexec_fn=heed) as setup, mirror.accept()[0]:
            setup.send_signal(signal.SIGINT)
            assert setup.wait(30) == 130
    left = sorted(path.name for path in (tmp_path / "glfuse").rglob("*"))
    assert left == ["complete", "vulkan", "vulkan.lock"]


_CRASHES_AT_EXIT = """
import atexit, os
from unittest.mock import AsyncMock, Mock

Gateway = VirtualPackage = Mock()
solve = AsyncMock()
install = AsyncMock(side_effect=lambda packages, folder, **_: folder.mkdir())
atexit.register(os.abort)
"""


def test_an_installer_that_would_crash_after_its_work_has_installed(tmp_path, monkeypatch):
    (tmp_path / "rattler.py").write_text(_CRASHES_AT_EXIT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    install_packages(tmp_path / "driver", ["some-package"])
    assert (tmp_path / "driver" / "complete").exists()
