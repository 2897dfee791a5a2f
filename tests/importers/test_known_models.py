"""Fetching runs the real pip, against a made-up wheel on disk."""

import hashlib
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from glfuse.base.errors import InputError
from glfuse.importers import known_models
from glfuse.importers.known_models import KNOWN_MODELS, WHEEL, KnownModel, fetch

CONTENTS = {"first": b"the first model", "second": b"the second model"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def cached_files(tmp_path):
    return sorted(path.name for path in (tmp_path / "cache/glfuse/models").iterdir())


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """The pinned wheel, in a folder that pip looks in. pip can see nothing else."""
    path = tmp_path / "index" / "mediapipe" / WHEEL
    path.parent.mkdir(parents=True)
    (path.parent / "index.html").write_text(f'<!DOCTYPE html><a href="{WHEEL}">{WHEEL}</a>')
    with zipfile.ZipFile(path, "w") as archive:
        info = "mediapipe-0.10.21.dist-info"
        archive.writestr(
            f"{info}/METADATA",
            "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\nRequires-Dist: absent\n",
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
        for name, content in CONTENTS.items():
            archive.writestr(f"modules/{name}.tflite", content)
    models = {
        name: KnownModel(f"modules/{name}.tflite", sha256(content))
        for name, content in CONTENTS.items()
    }
    monkeypatch.setattr(known_models, "KNOWN_MODELS", models)
    monkeypatch.setattr(known_models, "WHEEL_SHA256", sha256(path.read_bytes()))

    for variable in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "empty").as_uri())
    monkeypatch.setenv("PIP_FIND_LINKS", str(path.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return path


def test_the_table_names_fourteen_distinct_models_by_their_stems():
    assert len({model.sha256 for model in KNOWN_MODELS.values()}) == 14
    assert [Path(model.member).stem for model in KNOWN_MODELS.values()] == list(KNOWN_MODELS)


def test_one_download_serves_every_model(wheel, tmp_path, capfd):
    assert fetch("first").read_bytes() == CONTENTS["first"]
    printed = capfd.readouterr()
    assert printed.out == ""
    assert "Fetching first" in printed.err

    shutil.rmtree(wheel.parent)
    assert fetch("second", announce=pytest.fail).read_bytes() == CONTENTS["second"]
    assert cached_files(tmp_path) == ["first.tflite", "second.tflite"]


def test_a_damaged_model_is_fetched_again(wheel, tmp_path):
    damaged = tmp_path / "cache/glfuse/models/first.tflite"
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes(CONTENTS["first"].upper())
    messages = []

    assert fetch("first", messages.append).read_bytes() == CONTENTS["first"]
    assert "damaged" in messages[0]


def test_two_fetches_at_once_both_succeed(wheel, tmp_path):
    both_found_nothing = Barrier(2)

    def racer(name):
        return fetch(name, lambda _: both_found_nothing.wait(timeout=60)).read_bytes()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(racer, CONTENTS)) == list(CONTENTS.values())
    assert cached_files(tmp_path) == ["first.tflite", "second.tflite"]


def test_uv_default_index_is_used(wheel, monkeypatch):
    monkeypatch.delenv("PIP_FIND_LINKS")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"mirror={wheel.parent.parent.as_uri()}")

    assert fetch("first").read_bytes() == CONTENTS["first"]


@pytest.mark.parametrize(("variable", "depth"), [("UV_INDEX", 1), ("UV_FIND_LINKS", 0)])
def test_further_uv_sources_are_used(wheel, monkeypatch, variable, depth):
    monkeypatch.delenv("PIP_FIND_LINKS")
    monkeypatch.setenv(variable, wheel.parents[depth].as_uri())

    assert fetch("first").read_bytes() == CONTENTS["first"]


def test_pip_configuration_gives_the_source_but_not_the_version(wheel, tmp_path, monkeypatch):
    constraints, config = tmp_path / "constraints.txt", tmp_path / "pip.conf"
    constraints.write_text("mediapipe==0.9\n")
    config.write_text(
        f"[global]\nno-index = true\nfind-links = {wheel.parent}\nconstraint = {constraints}\n"
    )
    monkeypatch.delenv("PIP_FIND_LINKS")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))

    assert fetch("first").read_bytes() == CONTENTS["first"]


def test_an_unavailable_wheel_gives_the_cause_and_a_remedy(wheel, tmp_path):
    shutil.rmtree(wheel.parent)

    with pytest.raises(InputError, match=r"(?s)No matching distribution.*PIP_FIND_LINKS"):
        fetch("first")
    assert cached_files(tmp_path) == []


def test_an_altered_wheel_is_refused(wheel, tmp_path):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("extra", b"")

    with pytest.raises(InputError, match=r"\.whl does not have the pinned SHA-256"):
        fetch("first")
    assert cached_files(tmp_path) == []


def test_a_model_with_another_hash_is_refused(wheel, tmp_path):
    known_models.KNOWN_MODELS["first"] = KnownModel("modules/first.tflite", sha256(b"another"))

    with pytest.raises(InputError, match=r"first\.tflite in .* pinned SHA-256"):
        fetch("first")
    assert cached_files(tmp_path) == []


def test_an_unusable_cache_gives_a_remedy(wheel, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")

    with pytest.raises(InputError, match=r"Not a directory.*XDG_CACHE_HOME"):
        fetch("first")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'blazeface' is not a known.*face_detection_short_range"):
        fetch("blazeface")
