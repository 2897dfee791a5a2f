"""`glfuse doctor`, and the test of the driver that keeps `check` from blaming a model for it."""

import getpass
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import moderngl
import pytest

import glfuse
from glfuse.base.errors import EngineUnavailable, GLError
from glfuse.engines.cpu import CpuEngine
from glfuse.engines.drift.engine import DriftEngine
from glfuse.engines.modes import make_plan
from glfuse.ir.options import PlanOptions
from glfuse.selftest import benchmark, driver, networks, selection
from glfuse.selftest.case_runs import CaseRun, run_cases
from glfuse.selftest.cases import CASES

FEW = ("EXP-plain", "ADD-plain", "GELU-plain", "ADD-int64")


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path):
    """A few cases, one tiny network, and no child processes for the other engines."""

    def unavailable(engine):
        raise EngineUnavailable("it is left out of this test")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(selection, "CASES", {name: CASES[name] for name in FEW})
    monkeypatch.setattr(benchmark, "NETWORKS", {"tiny": CASES["EXP-plain"]})
    monkeypatch.setattr(benchmark, "_SECONDS", 0)
    for engine in (CpuEngine, DriftEngine):
        monkeypatch.setattr(engine, "self_test", unavailable)
    driver.quick_results.cache_clear()
    yield
    driver.quick_results.cache_clear()


@pytest.fixture
def miscompile(context, monkeypatch):
    """From now on, the driver takes one function for another."""

    def install(function, other):
        compile_shader = moderngl.Context.compute_shader

        def wrongly(gl, text):
            return compile_shader(gl, re.sub(rf"\b{function}\(", f"{other}(", text))

        monkeypatch.setattr(moderngl.Context, "compute_shader", wrongly)

    return install


def written():
    return Path("glfuse-report.md").read_text()


def test_the_doctor_lists_the_renderers_and_says_what_it_tested(glfuse_cli, context):
    done = glfuse_cli("doctor")
    assert done.returncode == 0
    assert " ".join(done.stdout.split()).count("in use; works") == 1
    last = done.stdout.splitlines()[-1]
    assert last.startswith(f"OK: {context.renderer.name} ")
    assert f"on {len(selection.QUICK)} operator cases. The others were not run" in last
    assert not list(Path().iterdir())


def test_the_handful_reaches_shared_memory_and_halves():
    plans = [
        make_plan(CASES[name]().model(), PlanOptions(fusion, precision=precision))
        for name, fusion, precision in selection.QUICK
    ]
    shaders = [(plan, dispatch.shader) for plan in plans for dispatch in plan.dispatches]
    assert any(shader.kernel.shared for _, shader in shaders)
    assert any(plan.texel_bytes(shader.output) == 8 for plan, shader in shaders)


def test_one_wrong_function_is_blamed_on_the_driver(glfuse_cli, miscompile, context):
    miscompile("tanh", "sin")
    done = glfuse_cli("doctor")
    assert (done.returncode, "OK" in done.stdout) == (3, False)
    assert f"the driver of {context.renderer.name} is at fault: it fails 1 of" in done.stderr
    assert all(words in done.stderr for words in ("TANH-plain", "--renderer"))


def test_a_driver_that_computes_nothing_fails_and_is_reported():
    script = (
        "from glfuse.cli import doctor, main;"
        "doctor._state_of = lambda *_: {'ok': False, 'text': 'left out'}; main()"
    )
    command = [sys.executable, "-c", script, "doctor", "--full", "--backend", "egl"]
    changes = {"GALLIUM_NOOP": "true", "PYTHONPATH": str(Path(glfuse.__file__).parents[1])}
    done = subprocess.run(command, env=os.environ | changes, capture_output=True, text=True)
    if "NOOP" not in done.stdout:
        pytest.skip("only Mesa has a driver that does nothing")
    assert (done.returncode, "OK" in done.stdout) == (3, False)
    assert "NOOP: its driver is at fault" in done.stderr
    assert "FAILED" in written()
    assert "## Operator cases\n\nNot run." in written()


@pytest.mark.parametrize("engine", [None, "all"])
def test_check_blames_the_driver_and_not_the_model(engine, miscompile, monkeypatch):
    monkeypatch.setattr("glfuse.request.ENGINES", ("gl",))
    miscompile("tanh", "sin")
    with pytest.raises(GLError, match=r"(?s)driver of .* is at fault.*TANH-plain.*--renderer"):
        glfuse.check(CASES["TANH-plain"]().content, engine=engine, precision="fp32")


def test_fix_blames_the_driver_and_writes_nothing(glfuse_cli, miscompile):
    Path("m.tflite").write_bytes(CASES["TANH-plain"]().content)
    miscompile("tanh", "sin")
    done = glfuse_cli("fix", "m.tflite", "--engine", "gl", "-o", "fixed.tflite")
    assert (done.returncode, "is at fault" in done.stderr) == (3, True)
    assert not Path("fixed.tflite").exists()


def test_the_driver_is_tested_once_and_only_after_a_mismatch(plant):
    content = CASES["CEIL-plain"]().content
    assert glfuse.check(content, "none").ok
    assert driver.quick_results.cache_info().misses == 0
    plant("elementwise.glsl#ceil", "ceil(", "floor(")
    for _ in range(2):
        assert [found.code for found in glfuse.check(content, "none").findings] == ["mismatch"]
    assert driver.quick_results.cache_info().misses == 1


def test_the_full_report_holds_the_driver_the_tally_and_the_times(glfuse_cli, context):
    done = glfuse_cli("doctor", "--full")
    assert done.returncode == 0
    assert "4 operator cases (13 runs) and 1 network. Not run: 1" in done.stdout.splitlines()[-1]
    for row in ("| tuned fp32 | 4 | 0 | 0 |", "| delegate fp32 | 3 | 0 | 1 |", "| numpy | "):
        assert row in written()
    assert f"| shared bytes | {context.limits.shared_bytes} |" in written()
    timed = re.findall(r"^\| tiny \| (.*?) \| \d+\.\d+ \|", written(), re.M)
    assert timed == ["tuned fp32", "tuned fp16", "delegate fp32", "XNNPACK fp32"]
    assert "/" not in written().replace(context.renderer.vendor, "")


def test_wrong_results_are_listed_and_get_no_time(glfuse_cli, miscompile):
    miscompile("exp", "exp2")
    done = glfuse_cli("doctor", "--full", "--json", "-o", "other.md")
    found = json.loads(done.stdout)
    assert (done.returncode, found["ok"], found["report"]) == (3, False, "other.md")
    assert [row["median_ms"] is None for row in found["benchmark"]] == [True, True, True, False]
    assert {row["status"] for row in found["cases"] if row["case"] == "ADD-plain"} == {"passed"}
    assert "| EXP-plain | none fp32 | output 0 is wrong in " in Path("other.md").read_text()


def test_a_wrong_network_fails_though_every_case_passes(glfuse_cli, miscompile, monkeypatch):
    monkeypatch.setattr(benchmark, "NETWORKS", {"tiny": CASES["CEIL-plain"]})
    miscompile("ceil", "floor")
    done = glfuse_cli("doctor", "--full")
    assert (done.returncode, "tiny (tuned, fp32): its error is" in done.stderr) == (3, True)


def test_a_case_that_raises_is_a_failure_that_names_nobody(glfuse_cli, monkeypatch):
    def broken():
        raise OSError("<b>|ada@lab-7 cannot open /opt/secret/lib.so or '/srv/my secret/x'")

    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(platform, "node", lambda: "lab-7")
    monkeypatch.setitem(CASES, "GELU-plain", broken)
    assert glfuse_cli("doctor", "--full").returncode == 3
    assert r"| GELU-plain | none fp32 | OSError: \<b\>\|(name)\@(name) cannot open" in written()
    assert not re.search(r"\bada\b|lab-7|secret", written())


def test_an_interrupt_leaves_the_old_report(glfuse_cli, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    Path("glfuse-report.md").write_text("old")
    monkeypatch.setitem(CASES, "GELU-plain", interrupt)
    assert glfuse_cli("doctor", "--full").returncode == 130
    assert ([path.name for path in Path().iterdir()], written()) == (["glfuse-report.md"], "old")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["-o", "r.md"], "--full"), (["--full", "-o", "missing/r.md"], "cannot write")],
)
def test_a_bad_destination_is_refused(words, complaint, glfuse_cli):
    done = glfuse_cli("doctor", *words)
    assert (done.returncode, complaint in done.stderr) == (2, True)


def test_nothing_counts_as_run_after_a_reset(context, monkeypatch):
    monkeypatch.setattr(context, "is_lost", True)
    (result,) = run_cases(context, [CaseRun("EXP-plain", "none")])
    assert (result.status, "reset" in result.reason) == ("not run", True)


@pytest.mark.parametrize("name", networks.NETWORKS)
def test_the_delegate_takes_each_network_of_the_benchmark(name):
    plan = make_plan(networks.NETWORKS[name]().model(), PlanOptions("delegate"))
    assert (bool(plan.dispatches), list(plan.trace.hazards)) == (True, [])
