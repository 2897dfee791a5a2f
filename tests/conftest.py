import subprocess
import sys

import pytest

from glfuse.checking.check import check_model
from glfuse.importers import open_model
from glfuse.importers.samples import load_samples
from glfuse.ir.options import PlanOptions
from glfuse.runtime.context import open_context


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps the user's tuning cache and models out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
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
def quick_check(context):
    """`glfuse.check` without the second process that asks LiteRT."""

    def check(model, inputs=None, fusion="delegate", **options):
        file = open_model(model)
        samples = load_samples(file, inputs)
        return check_model(
            context, file, samples, PlanOptions(fusion, **options), thorough=False
        ).report

    return check
