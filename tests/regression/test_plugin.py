"""A sample project, tested by a pytest of its own that finds the plugin by its entry point."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from glfuse.testing import assert_equivalent
from tests.support.bundles import bundle
from tests.support.reported import data_of, model_of
from tests.support.signatures import with_signatures

SETTINGS = """
[tool.pytest.ini_options]
testpaths = ["tests"]

[tool.glfuse]
models = ["models"]
"""
ON_GL = SETTINGS + 'engine = "gl"\n'
TEST = """
def test_in_half_precision(glfuse_guard):
    assert glfuse_guard("models/net.tflite", precision="fp16").dispatches == 1
"""


@pytest.fixture
def project(tmp_path, trained):
    for folder in ("models", "tests"):
        (tmp_path / folder).mkdir()
    (tmp_path / "pyproject.toml").write_text(ON_GL)
    (tmp_path / "tests" / "test_net.py").write_text(TEST)
    (tmp_path / "models" / "net.tflite").write_bytes(trained())
    return tmp_path


def run_pytest(project, *words):
    command = [sys.executable, "-m", "pytest", "-q", *words]
    return subprocess.run(command, cwd=project, capture_output=True, text=True).stdout


def test_a_project_passes_fails_on_a_changed_weight_and_passes_after_an_update(project, trained):
    assert "there is no baseline" in run_pytest(project)
    assert not (project / "glfuse-baselines").exists()
    assert "2 passed" in run_pytest(project, "--glfuse-update")
    assert "2 passed" in run_pytest(project)

    (project / "models" / "net.tflite").write_bytes(trained(nudge=0.003))
    output = run_pytest(project, "--junitxml=junit.xml")

    assert "1 failed, 1 passed" in output  # fp16 is allowed to drift further
    assert "moved by 0.00" in output
    (page,) = (project / "glfuse-pages").iterdir()
    assert page.read_text().lower().startswith("<!doctype html>")
    assert str(page) in output
    assert str(page) in (project / "junit.xml").read_text()
    assert "2 passed" in run_pytest(project, "--glfuse-update")
    assert "2 passed" in run_pytest(project)
    assert len(list((project / "glfuse-baselines" / "models").iterdir())) == 4


def test_several_workers_accepted_findings_and_tolerances(project):
    for name in ("dense_rank2", "pad_then_average_pool", "mean_72x128", "diamond"):
        shutil.copy(model_of(name), project / "models")
    shutil.copy(data_of("mean_72x128"), project)
    (project / "models" / "broken.TFLITE").write_bytes(b"half a model")
    (project / "pyproject.toml").write_text(
        ON_GL
        + '[tool.glfuse.model."models/dense_*"]\naccept = ["unsupported"]\n'
        + '[tool.glfuse.model."*/pad_then_average_pool.tflite"]\ntolerance = { out0 = 100 }\n'
        + '[tool.glfuse.model."models/mean_*"]\ninputs = "mean_72x128.npz"\n'
    )
    output = run_pytest(project, "--glfuse-update", "-n", "3")
    assert "2 failed, 5 passed" in output
    assert "tiled_mean at operator 0" in output
    assert "not a .tflite model" in output
    assert "dense_rank2.tflite::glfuse: 'softmax_4': not run" in output
    assert len(list((project / "glfuse-baselines").rglob("*.json"))) == 5


@pytest.mark.parametrize(
    ("line", "complaint"),
    [("tolerence = 1", "unknown field"), ('models = ["nowhere"]', "no model in")],
)
def test_a_mistake_in_the_settings_stops_the_run(line, complaint, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f"[tool.glfuse]\n{line}\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, complaint in done.stderr) == (4, True)


def test_the_plugin_costs_nothing_when_unused(tmp_path):
    (tmp_path / "stray.tflite").write_bytes(b"")
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'glfuse.testing.plugin' in sys.modules\n"
        "    assert not {'numpy', 'moderngl', 'networkx', 'msgspec'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(tmp_path)


def test_the_assertion_names_the_layer():
    name = "pad_unaligned_channels"
    assert assert_equivalent(model_of(name), engine="gl", accept=["spare_lanes"]).warnings
    with pytest.raises(AssertionError, match="spare_lanes on gl at operator 1, tensor 'pad_"):
        assert_equivalent(model_of(name))


def test_the_models_of_a_bundle_are_tested_and_a_mistyped_pattern_is_named(project):
    sound, faulty = (model_of(n).read_bytes() for n in ("diamond", "pad_unaligned_channels"))
    inner = bundle({"faulty.tflite": faulty})
    members = {"palm.tflite": sound, "../../../known.tflite": faulty, "inner.task": inner}
    (project / "models" / "hands.task").write_bytes(bundle(members))
    (project / "models" / "net.tflite").rename(project / "net.tflite")
    (project / "models" / "empty.task").write_bytes(bundle({"labels.txt": b""}))
    (project / "tests" / "test_net.py").write_text(
        "def test_palm(glfuse_guard, monkeypatch):\n"
        '    monkeypatch.chdir("tests")\n'
        '    glfuse_guard("models/hands.task:palm", precision="fp32")\n'
    )
    (project / "pyproject.toml").write_text(
        ON_GL
        + '[tool.glfuse.model."model/*"]\n'
        + '[tool.glfuse.model."*/hands.task"]\nprecision = "fp16"\n'
        + '[tool.glfuse.model."*/hands.task:*known*"]\naccept = ["spare_lanes"]\n'
    )
    output = run_pytest(project, "--glfuse-update")
    assert "2 failed, 3 passed" in output
    assert "FAILED models/hands.task::glfuse[inner.task/faulty.tflite]" in output
    assert "no .tflite model in it" in output
    assert "'model/*' in [tool.glfuse.model] matches no file" in output
    assert output.count("matches no file") == 1
    assert {str(p.relative_to(project / "glfuse-baselines")) for p in project.rglob("*.json")} == {
        "hands.task:palm.delegate-fp32-generic.json",
        "models/hands.task/palm.tflite.delegate-fp16-generic.json",
        "models/hands.task/..%2F..%2F..%2Fknown.tflite.delegate-fp16-generic.json",
    }


def test_each_engine_has_a_baseline_of_its_own(project, trained):
    (project / "tests" / "test_net.py").unlink()
    (project / "pyproject.toml").write_text(SETTINGS + 'engine = "all"\n')
    assert "1 passed" in run_pytest(project, "--glfuse-update")
    names = sorted(path.name for path in (project / "glfuse-baselines").rglob("*.json"))
    variants = "cl-fp32-generic", "delegate-fp32-generic", "drift-fp32"
    assert names == [f"net.tflite.{variant}.json" for variant in variants]

    (project / "pyproject.toml").write_text(SETTINGS + 'engine = "drift"\n')
    assert "1 passed" in run_pytest(project)
    (project / "models" / "net.tflite").write_bytes(trained(nudge=0.003))
    assert "moved by" in run_pytest(project)
    assert list((project / "glfuse-pages").iterdir())


def test_a_released_baseline_still_guards_and_says_how_to_add_an_engine(project, trained):
    """The releases f7e0374 and 6a9c67f wrote these very bytes, with no settings."""
    (project / "tests" / "test_net.py").unlink()
    (project / "pyproject.toml").write_text(SETTINGS)
    stored = Path(__file__).parents[1] / "data" / "formats" / "released-baselines"
    baselines = shutil.copytree(stored, project / "glfuse-baselines" / "models")
    output = run_pytest(project)
    assert "1 passed" in output
    for engine in ("cl", "drift"):
        assert f"no baseline guards {engine}; run pytest with --glfuse-update" in output

    (project / "models" / "net.tflite").write_bytes(trained(nudge=0.003))
    assert "moved by" in run_pytest(project)

    (project / "models" / "net.tflite").write_bytes(trained())
    assert "no baseline" not in run_pytest(project, "--glfuse-update")
    assert (baselines / "net.tflite.cl-fp32-generic.json").exists()
    assert (baselines / "net.tflite.drift-fp32.json").exists()
    assert all((baselines / old.name).read_bytes() == old.read_bytes() for old in stored.iterdir())


def test_each_signature_has_a_baseline_of_its_own(project, trained):
    (project / "tests" / "test_net.py").unlink()
    model = project / "models" / "net.tflite"
    model.write_bytes(with_signatures(first=trained(), second=trained()))
    assert "1 passed" in run_pytest(project, "--glfuse-update")
    model.write_bytes(with_signatures(first=trained(), second=trained(nudge=0.003)))
    assert "net.tflite.second.delegate-fp32-generic.json" in run_pytest(project)
