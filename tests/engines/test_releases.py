"""`--litert VERSION`. The old release comes through the package index, once for all tests."""

import json
import zipfile

import pytest

import glfuse
from glfuse.engines.drift.releases import installed_release
from tests.support.quirks import sketched

OLD = {"engine": "drift", "precision": "fp32", "litert": "2.1.5"}


def across_ranks(s):
    return s.binary("ADD", s.input((3, 4, 4)), s.input((1, 1, 4, 4)))


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(sketched(across_ranks).content)
    return path


def test_a_fault_of_an_old_release_is_found_repaired_and_reduced(model, glfuse_cli, tmp_path):
    report = glfuse.check(model, **OLD)
    (finding,) = report.findings
    assert "LiteRT 2.1.5" in report.renderer
    assert finding.gone_in == f"LiteRT {installed_release().version}"
    assert "an upgrade is the simplest repair" in finding.remedy

    repair = glfuse.fix(model, **OLD)
    assert [(row.before.verdict, row.after.verdict) for row in repair.verdicts] == [
        ("wrong", "right")
    ]
    assert any("an upgrade" in note for note in repair.notes)

    words = (f"--{name}={value}" for name, value in OLD.items())
    done = glfuse_cli("reduce", model, *words, "-o", tmp_path / "case")
    assert (done.returncode, "Fetching" in done.stderr) == (0, False)
    (test,) = (tmp_path / "case").glob("*.py")
    assert "2.1.5" in test.read_text()


def test_a_fault_that_the_newest_has_too_is_not_called_gone():
    case = sketched(lambda s: s.pool(s.pad(s.binary("SUB", s.input(), 9.0), (1, 0))))
    (finding,) = glfuse.check(case.content, inputs=case.inputs, **OLD).findings
    assert (finding.code, finding.gone_in) == ("pad_merged_into_pool", None)


@pytest.mark.parametrize(
    ("version", "files", "status", "words"),
    [
        ("latest", None, 2, "is no version"),
        ("9.9.9", None, 2, "cannot download"),
        ("0.0.1", [], 3, "has no Python interface"),
        ("0.0.2", ["gpu_options.py", "libLiteRtWebGpuAccelerator.so"], 3, "cannot run here"),
    ],
)
def test_a_release_that_cannot_be_used_names_those_that_can(
    version, files, status, words, model, glfuse_cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    if files is not None:
        write_wheel(tmp_path, version, files)
    done = glfuse_cli("check", model, "--litert", version, "--json")
    assert done.returncode == status
    assert words in json.loads(done.stdout)["error"]
    assert "known to work: 2.1.5" in done.stderr


def write_wheel(folder, version, files):
    name = f"ai_edge_litert-{version}"
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: ai-edge-litert\nVersion: {version}\n"
        wheel.writestr(f"{name}.dist-info/METADATA", metadata)
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        for file in ("__init__.py", *files):
            wheel.writestr(f"ai_edge_litert/{file}", "")


def test_it_belongs_to_drift(model):
    with pytest.raises(glfuse.InputError, match="belongs to --engine drift"):
        glfuse.check(model, engine="gl", litert="2.1.5")
