"""However a folder is named to the plugin, its models are collected."""

import sys
from pathlib import Path

import pytest

MODELS = [
    "build/models/a.tflite",
    "dist/b.hlo",
    ".cache/models/c.tflite",
    "models/d.tflite",
    "models/build/e.tflite",
    "models/.old/f.tflite",
]
FOLDERS = '["build/models", "dist", ".cache/models", "models"]'
TABLE = f"[tool.glfuse]\nmodels = {FOLDERS}"


@pytest.fixture
def collect(tmp_path, monkeypatch, capsys):
    """The files that a pytest in this process collects, and all that it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for path in map(Path, [*MODELS, "build/stray.tflite", "build/test_stray.py", "ci/pytest.ini"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("raise SystemError" if path.suffix == ".py" else "")

    def run(settings, words=""):
        Path("pyproject.toml").write_text(settings)
        pytest.main(["-p", "glfuse.testing.plugin", "--co", "-qs", *words.split()])
        printed = "".join(capsys.readouterr())
        tests = [line for line in printed.splitlines() if line.endswith("::glfuse")]
        return sorted(Path(test.partition("::")[0]).name[0] for test in tests), printed

    return run


@pytest.mark.parametrize(
    ("settings", "words", "found"),
    [
        (TABLE, "", "abcdef"),
        (f"[tool]\nglfuse = {{ models = {FOLDERS} }}", "", "abcdef"),
        (f'["tool" . "glfuse"]\nmodels = {FOLDERS}', "", "abcdef"),
        ('[tool.glfuse]\nmodels = ["models", "ci/../models/build"]', "", "def"),
        (TABLE, ".", "abcdef"),
        (TABLE, "-c ci/pytest.ini", "abcdef"),
        (TABLE, "ci", "abcdef"),
        (TABLE, "models", "def"),
        (TABLE, "dist/b.hlo::glfuse", "b"),
        (TABLE, "-k e.tflite", "e"),
        (TABLE, "--deselect dist/b.hlo", "acdef"),
        (TABLE, "--ignore build --ignore models/build --ignore-glob *.hlo", "acdf"),
        ("", "--glfuse-models build/models", "a"),
        ("", "ci --glfuse-models build/models --glfuse-models=dist", "ab"),
    ],
)
def test_a_named_folder_is_collected_once_and_alone(settings, words, found, collect):
    names, printed = collect(settings, words)
    assert (names, "error" in printed.lower()) == ([*found], False)


def test_a_folder_that_the_paths_leave_out_is_named(collect):
    printed = collect(TABLE, "models build/models .cache")[1]
    assert (printed.count("were not tested"), "dist were not tested" in printed) == (1, True)


def test_a_model_that_a_pattern_ignores_is_named(collect):
    names, printed = collect(TABLE, "--ignore-glob build/*")
    assert (names, "a.tflite was not tested" in printed) == ([*"bcdef"], True)


@pytest.mark.parametrize(("start", "words"), [("ci/project", ""), (".", "ci/project")])
def test_the_settings_are_found_below_pytests_root(start, words, collect, monkeypatch):
    Path("ci/project/build").mkdir(parents=True)
    Path("ci/project/build/g.tflite").touch()
    Path("ci/project/pyproject.toml").write_text(settings := 'tool.glfuse.models = ["build"]')
    monkeypatch.chdir(start)
    assert collect("" if words else settings, words)[0] == ["g"]


def test_a_folder_without_a_model_stops_the_run(collect):
    assert "there is no model in" in collect('tool.glfuse.models = ["dist", "ci"]')[1]
    assert "there is no model in" in collect("", "--glfuse-models=nowhere")[1]
