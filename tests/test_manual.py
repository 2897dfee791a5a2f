"""Runs the commands and the code that the manual shows, page by page, and follows its links.

A `console` block must be what the command prints. The README's session runs on the real model; any
other known model is replaced with a tiny one, and `doctor --full` gets only a few cases.

The tutorial's MiniLM is replaced too, so its output is not compared, unless `GLFUSE_MINILM` names a
folder in which examples/convert_minilm.py was run.

The code of the Keras and PyTorch recipes runs only where its converter is installed. Their glfuse
commands always run, on the files that this code wrote, which are kept in `examples/models`. adb is
a mock. Benchmarks and the project's scripts take minutes or rewrite the checkout, so they run only
until their own parser has taken the arguments, and `scripts/test` until it has collected its tests.
"""

import argparse
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import glfuse
from glfuse.importers import known_models
from glfuse.runtime.opening import INSTALL_ADVICE
from glfuse.selftest import benchmark, selection
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.cases import CASES
from glfuse.testing.project import Project
from tests.support import manual, mock_adb
from tests.support.manual import INTERNAL_PAGES, PAGES, ROOT, USER_PAGES

SESSIONS_MODEL = "selfie_segmentation_landscape"
CONVERTERS = {"tensorflow": "classifier.tflite", "litert_torch": "denoiser.tflite"}
MINILM_FOLDER = os.environ.get("GLFUSE_MINILM") and Path(os.environ["GLFUSE_MINILM"]).resolve()
MOST_USER_WORDS = 13_000
PLACEHOLDERS = {
    "MODEL": "model.tflite",
    "FILE": "graph.svg",
    "PATH": "models",
    "FOLDER": "models",
    "COMMAND": "check",
    "N": "1",
    "SECONDS": "1",
    "D": "mali",
}
NOT_RUN = {
    "pip install -r requirements.txt",  # the file is the reader's own
    "model-explorer MODEL --node_data_paths FILE",  # benchmarks/hosts.py has the real one
}
ON_THEIR_OWN_LINES = {command.line for page in PAGES for command in manual.commands(page)}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def picture_model():
    builder = ModelBuilder()
    x = builder.input((1, 5, 8, 3))
    weights = builder.constant(np.linspace(0, 1, 12).reshape(4, 1, 1, 3))
    table = options("Conv2D", strideW=1, strideH=1)
    x = builder.op("CONV_2D", [x, weights, builder.constant(np.zeros(4))], (1, 5, 8, 4), table)
    axes = builder.constant([1, 2], "int32")
    return builder.build(
        builder.op("MEAN", [x, axes], (1, 1, 1, 4), options("Reducer", keepDims=True))
    )


@pytest.fixture
def workspace(tmp_path, monkeypatch, pytestconfig):
    """What a clone has, and the files that the pages take for the reader's own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree("examples/photos", "photos")
    for name in CONVERTERS.values():
        shutil.copy(f"examples/models/{name}", name)
    Path("models").mkdir()
    Path("tests").mkdir()
    for name in ("model.tflite", "models/net.tflite"):
        Path(name).write_bytes(picture_model())
    np.savez("inputs.npz", arg0=np.ones((1, 5, 8, 3), np.float32))
    np.savez("phone.npz", out0=np.linspace(0, 1, 12).reshape(4, 3).sum(1))
    for name, stand_in in (("minilm.tflite", "model.tflite"), ("sentences.npz", "inputs.npz")):
        Path(name).symlink_to(MINILM_FOLDER / name if MINILM_FOLDER else stand_in)
    Path("android_aarch64_benchmark_model").touch()
    mock_adb.install(tmp_path, monkeypatch)
    fetch = known_models.fetch

    def fetch_or_replace(name, announce):
        if name != SESSIONS_MODEL:
            return Path("model.tflite")
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(pytestconfig.cache.mkdir("known-models")))
            return fetch(name, announce)

    monkeypatch.setattr(known_models, "fetch", fetch_or_replace)
    return tmp_path


class ArgumentsTaken(Exception):
    pass


class Reader:
    """Types the manual's commands."""

    def __init__(self, glfuse_cli, monkeypatch):
        self._cli, self._monkeypatch = glfuse_cli, monkeypatch

    def type(self, line, shown=None, may_be_partial=False):
        if line in NOT_RUN:
            return
        if "minilm" in line and not MINILM_FOLDER:
            shown = None
        words = [word.strip("[]") for word in shlex.split(line)]
        words = [PLACEHOLDERS.get(word, word) for word in words if not re.match(r"[A-Z_]+=", word)]
        match words:
            case ["glfuse" | "scripts/glfuse", *rest] | ["python", "-m", "glfuse", *rest]:
                self._glfuse(rest or ["--help"], shown, may_be_partial)
            case ["pytest", *rest]:
                succeed(sys.executable, "-m", "pytest", *rest)
            case ["python", "-m", module, *rest]:
                self._until_parsed(module, rest)
            case [".tools/venv/bin/python", script, *rest]:
                self._monkeypatch.syspath_prepend((ROOT / script).parent)
                self._until_parsed(Path(script).stem, rest)
            case ["scripts/test", _, *_]:
                succeed(sys.executable, "-m", "pytest", "--collect-only", *words[1:], cwd=ROOT)
            case [script] if script.startswith(("scripts/", ".ci/")):
                assert script.endswith(".py") or os.access(ROOT / script, os.X_OK), line
                assert (ROOT / script).is_file(), line
            case ["pip", "install", "."]:  # scripts/check-packages installs it for real
                offline = "--dry-run", "--no-index", "--no-deps", "--no-build-isolation"
                succeed(sys.executable, "-m", *words, *offline, cwd=ROOT)
            case ["python3", "-m", "venv", _] | ["converter/bin/pip", "install", *_]:
                pass  # the converter takes gigabytes
            case ["converter/bin/python", script]:
                compile(Path(script).read_text(), script, "exec")
            case ["sudo", "apt-get", *_]:
                assert line.partition(" -y ")[2].split() == INSTALL_ADVICE.split()[-4:]
            case ["eval", _]:
                completing = f'glfuse() {{ python -m glfuse "$@"; }}; {line}; complete -p glfuse'
                succeed("bash", "-c", completing)
            case ["adb", *_]:
                succeed(*words)
            case _:
                pytest.fail(f"no test runs {line!r}")

    def _glfuse(self, words, shown, may_be_partial):
        with self._monkeypatch.context() as patch:
            if "--full" in words:
                patch.setattr(selection, "CASES", {"EXP-plain": CASES["EXP-plain"]})
                patch.setattr(benchmark, "NETWORKS", {"tiny": CASES["EXP-plain"]})
                patch.setattr(benchmark, "_SECONDS", 0)
            done = self._cli(*words)
        if may_be_partial and "Error: Missing " in done.stderr:
            return
        said = f"{shlex.join(words)}\n{done.stdout}{done.stderr}"
        assert done.returncode == bool(re.search("FAILED:|findings? left", shown or "")), said
        assert shown is None or manual.shows(shown, done.stdout), said

    def _until_parsed(self, name, words):
        module, parse = importlib.import_module(name), argparse.ArgumentParser.parse_args
        source = Path(module.__file__).read_text()
        assert '__name__ == "__main__"' in source
        if "parse_args" not in source:
            assert not words, f"{name} takes no arguments"
            return

        def parse_and_stop(parser):
            parse(parser, words)
            raise ArgumentsTaken

        with self._monkeypatch.context() as patch:
            patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
            with pytest.raises(ArgumentsTaken):
                module.main()


def succeed(*words, cwd=None):
    done = subprocess.run(words, capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, f"{shlex.join(words)}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture
def reader(workspace, glfuse_cli, monkeypatch):
    return Reader(glfuse_cli, monkeypatch)


@each_page
def test_the_page_is_true(page, workspace, reader):
    for text in manual.blocks(page, "toml")[::-1]:
        if "[tool.glfuse]" in text:
            Path("pyproject.toml").write_text(text)
            assert Project.read(workspace).table.models == ["models"]
        else:
            assert glfuse.check(text.encode()).ok
    for command in manual.commands(page):
        reader.type(*command)
    for line in manual.mentions(page):
        if line not in ON_THEIR_OWN_LINES:
            reader.type(line, may_be_partial=True)
    for code in manual.blocks(page, "python"):
        if "def test_" in code:
            Path("test_example.py").write_text(code)
            words = sys.executable, "-m", "pytest", "test_example.py", "--glfuse-update"
            assert "2 passed" in succeed(*words)
        elif not any(f"import {converter}" in code for converter in CONVERTERS):
            exec(code, {})


@pytest.mark.parametrize("converter", CONVERTERS)
def test_a_recipe_converts_a_model_that_glfuse_repairs(converter, tmp_path):
    recipes = manual.blocks(ROOT / "docs" / "recipes.md", "python")
    (code,) = (code for code in recipes if f"import {converter}" in code)
    if not find_spec(converter):
        pytest.skip(f"{converter} is not installed")
    succeed(sys.executable, "-c", code, cwd=tmp_path)
    repair = glfuse.fix(tmp_path / CONVERTERS[converter], engine="gl")
    assert repair.changes
    assert not repair.unrepaired


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_links_lead_somewhere(page):
    for file, anchor in manual.links(page):
        assert file.exists(), file
        assert not anchor or anchor in manual.anchors(file), f"{file.name}#{anchor}"


def test_the_two_readmes_list_every_page():
    indexes = ROOT / "README.md", ROOT / "docs" / "internals" / "README.md"
    listed = [
        index.parent / name
        for index in indexes
        for name in re.findall(r"^\| \[.*?\]\((.*?)\)", index.read_text(), re.M)
    ]
    assert sorted(listed) == sorted(USER_PAGES[1:] + INTERNAL_PAGES)


def test_the_users_pages_stay_short():
    assert sum(len(page.read_text().split()) for page in USER_PAGES) <= MOST_USER_WORDS


@pytest.mark.parametrize(
    ("shown", "is_true"),
    [
        ("... off by 5.3e-01, within 2.0e-07 ...", True),
        ("... off by 5.4e-01 ...", False),
        ("... within 2.0e-03 ...", False),
        ("... FAILED ... off by ...", False),
        ("off by ...", False),
    ],
)
def test_only_rounding_and_what_is_marked_may_differ(shown, is_true):
    assert manual.shows(shown, "x: off by 5.3e-01,\n  within 9.1e-08\nFAILED\n") == is_true
