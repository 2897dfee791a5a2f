"""Runs the commands and the code that the manual shows, page by page.

A known model is replaced with a tiny one that has the same fault, so no test needs the network.
"""

import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import glfuse
from glfuse.importers import known_models
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.testing.project import Project

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FAULTY = "selfie_segmentation_landscape"
FIND_SOMETHING = (f"check {FAULTY}", f"diff {FAULTY}")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def picture_model(height):
    """Its mean is tiled, and wrong, if 8 divides a height above 64."""
    builder = ModelBuilder()
    x = builder.input((1, height, 8, 3))
    weights = builder.constant(np.linspace(0, 1, 12).reshape(4, 1, 1, 3))
    table = options("Conv2D", strideW=1, strideH=1)
    x = builder.op("CONV_2D", [x, weights, builder.constant(np.zeros(4))], (1, height, 8, 4), table)
    axes = builder.constant([1, 2], "int32")
    return builder.build(
        builder.op("MEAN", [x, axes], (1, 1, 1, 4), options("Reducer", keepDims=True))
    )


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for folder in ("models", "photos"):
        Path(folder).mkdir()
    for name in ("model.tflite", "models/net.tflite"):
        Path(name).write_bytes(picture_model(5))
    Path("faulty.tflite").write_bytes(picture_model(72))
    np.savez("inputs.npz", arg0=np.ones((1, 5, 8, 3), np.float32))
    Image.linear_gradient("L").save("photos/ramp.png")
    stand_ins = {FAULTY: Path("faulty.tflite")}
    monkeypatch.setattr(
        known_models, "fetch", lambda name, _: stand_ins.get(name, Path("model.tflite"))
    )
    return tmp_path


def run_pytest(*words):
    return subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, text=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_is_true(page, workspace, glfuse_cli):
    for text in blocks(page, "toml")[::-1]:
        if "[tool.glfuse]" in text:
            Path("pyproject.toml").write_text(text)
            assert Project.read(workspace).table.models == ["models"]
        else:
            assert glfuse.check(text.encode()).ok
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "pytest":
            assert run_pytest(*words).returncode == 0, line
        elif program != "scripts/test":  # which is running now
            assert program in ("glfuse", "scripts/glfuse"), line
            done = glfuse_cli(*words)
            assert done.returncode == (" ".join(words[:2]) in FIND_SOMETHING), line + done.stderr
    for code in blocks(page, "python"):
        if "def test_" in code:
            Path("test_example.py").write_text(code)
            assert "2 passed" in run_pytest("test_example.py", "--glfuse-update").stdout
        else:
            exec(code, {})
    for command, shown in re.findall(
        r"^    \$ glfuse (.*)\n((?:(?:    .*)?\n)+)", page.read_text(), re.M
    ):
        assert " ".join(shown.split()) in " ".join(glfuse_cli(*shlex.split(command)).stdout.split())
    for module in re.findall(r"python -m ((?:benchmarks|scripts)\.\w+)", page.read_text()):
        assert importlib.import_module(module).__doc__
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
        assert (page.parent / target).exists(), target
