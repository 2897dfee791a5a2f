import os
import subprocess
import sys

import pytest

from glfuse.base.errors import GLError
from glfuse.checking.check import check_model
from glfuse.checking.scope import BARE
from glfuse.engines.drift.vulkan import driver_folder
from glfuse.engines.shaders import ShaderEngine
from glfuse.glsl import library
from glfuse.importers import open_model
from glfuse.importers.samples import load_samples
from glfuse.ir.options import PlanOptions
from glfuse.ir.trace import Trace
from glfuse.runtime import opening
from glfuse.runtime.opening import open_context
from tests.support import least_generous


def pytest_addoption(parser):
    text = "Make the driver the worst that the OpenGL specification allows."
    parser.addoption("--least-generous", action="store_true", help=text)


@pytest.fixture(scope="session", autouse=True)
def _least_generous_if_asked(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--least-generous"):
            least_generous.impose(open_context(), patch)
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps the user's tuning cache and models out of the tests, but not the Vulkan driver.

    All workers share one cache of Mesa's, so that no shader is compiled twice in a run.
    """
    installed, base = driver_folder(), tmp_path_factory.getbasetemp()
    of_run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MESA_SHADER_CACHE_DIR", str(of_run / "mesa"))
        patch.delenv("GLFUSE_AUTO_SETUP", raising=False)
        driver_folder().parent.mkdir()
        driver_folder().symlink_to(installed)
        yield


@pytest.fixture(scope="session", autouse=True)
def _verified_passes():
    """Every plan that any test makes is verified after each of its passes."""
    finish_stage = Trace.finish_stage

    def verifying(trace, name, graph):
        trace.verify(name, graph)
        finish_stage(trace, name, graph)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trace, "finish_stage", verifying)
        yield


@pytest.fixture(scope="session")
def context():
    return open_context()


@pytest.fixture
def glfuse_cli(capsys, monkeypatch):
    """Runs a command in this process, as `main` would: its exit status, output and errors."""
    from glfuse.cli import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["glfuse", *map(str, words)])
        with pytest.raises(SystemExit) as leaving:
            main()
        return subprocess.CompletedProcess(words, leaving.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def no_opengl(monkeypatch):
    def refuse():
        raise GLError("there is no OpenGL here")

    monkeypatch.setattr(opening, "_opened", {})
    monkeypatch.setattr(opening.egl, "devices", refuse)
    monkeypatch.setattr(opening, "HiddenWindow", refuse)


@pytest.fixture
def plant(monkeypatch):
    """Plants a bug in a section of a file in `shaders/`."""

    def edit(name, old, new):
        file, _, section = name.partition("#")
        sections = library.sections(file)
        assert old in sections[section]
        monkeypatch.setitem(sections, section, sections[section].replace(old, new))
        library._ENVIRONMENT.cache.clear()

    yield edit
    library._ENVIRONMENT.cache.clear()


@pytest.fixture
def quick_check():
    """`glfuse.check` without the second process that asks LiteRT."""

    def check(model, inputs=None, fusion="delegate", **options):
        file = open_model(model)
        samples = load_samples(file, inputs)
        engine = ShaderEngine(PlanOptions(fusion, **options))
        return check_model(engine, file, samples, scope=BARE).report

    return check
