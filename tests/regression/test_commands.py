import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from glfuse.regression import suite
from tests.support.bundles import bundle
from tests.support.reported import model_of


def test_many_models_are_checked_past_a_bad_one(glfuse_cli, tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    (folder / "a <b>|\x07.tflite").write_bytes(b"nonsense")
    for name in ("diamond", "div_three_channels_conv", "dense_rank2"):
        shutil.copy(model_of(name), folder)
    files = "--junit", tmp_path / "junit.xml", "--markdown", tmp_path / "summary.md"

    done = glfuse_cli(
        "check", folder, "--accept=unsupported", "--engine=gl", "--device=mali", "--json", *files
    )

    rows = json.loads(done.stdout)["models"]
    assert (done.returncode, [row["status"] for row in rows]) == (2, [2, 0, 0, 1])
    assert rows[2]["report"]["device"] == "mali"
    cases = ElementTree.parse(tmp_path / "junit.xml").findall("*/testcase")
    assert [[child.tag for child in case] for case in cases] == [["error"], [], [], ["failure"]]
    assert "spare_lanes at operator 1" in cases[3][0].text
    summary = (tmp_path / "summary.md").read_text()
    assert "2 of 4 models passed" in summary
    assert r"a \<b\>\|" in summary


def test_a_check_that_crashes_or_hangs_is_an_error_of_that_model(monkeypatch):
    assert "it took over 0.01 s" in suite.check_apart("max_relu_add", [], 0.01).error
    start = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda _, **more: start(["sh", "-c", "kill -SEGV $$"], **more)
    )
    assert (
        suite.check_apart("max_relu_add", [], 60).error == "the check crashed: Segmentation fault"
    )


def test_diff_says_what_changed_and_where_it_starts(glfuse_cli, trained, tmp_path):
    versions = {"old": trained(), "nudged": trained(nudge=0.5), "longer": trained(extra="CEIL")}
    for name, content in versions.items():
        (tmp_path / name).write_bytes(content)

    same, nudged, longer = (
        glfuse_cli("diff", tmp_path / "old", tmp_path / name) for name in versions
    )

    assert (same.returncode, nudged.returncode, longer.returncode) == (0, 1, 1)
    for phrase in ("out0 't4' moved by", "at CONV_2D #0", "1 constant changed: 'kernel'"):
        assert phrase in nudged.stdout
    assert "new finding: unsupported at operator 2" in longer.stdout


def test_a_folder_stands_for_the_models_of_its_bundles_and_of_its_links(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("models", "elsewhere"):
        Path(folder).mkdir()
    Path("models/link").symlink_to("../elsewhere")
    Path("elsewhere/damaged.task").touch()
    Path("models/hands.TASK").write_bytes(bundle({"a.tflite": b"", "b.tflite": b""}))
    members = ["models/hands.TASK:a.tflite", "models/hands.TASK:b.tflite"]
    assert suite.expand_folders(["models"]) == [*members, "models/link/damaged.task"]
    assert suite.expand_folders(["models/hands.TASK", members[0]]) == [*members, members[0]]
