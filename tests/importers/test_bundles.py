import pytest

from glfuse import InputError
from glfuse.importers import members_of, open_model
from tests.support.bundles import bundle
from tests.support.reported import model_of

MODEL = model_of("diamond").read_bytes()


def test_every_model_of_a_bundle_is_listed_and_opens(tmp_path):
    inner = b"\0\0" + bundle({"palm.tflite": MODEL})
    members = {"a:b.tflite": MODEL, "PREFILL_DECODE": MODEL, "hands.task": inner}
    others = {"labels.txt": b"cat", "__MACOSX/._a.tflite": b""}
    (path := tmp_path / "all.task").write_bytes(bundle(members | others))
    assert members_of(path) == ["a:b.tflite", "PREFILL_DECODE", "hands.task/palm.tflite"]
    for name in (*members_of(path), "hands.task/palm"):
        assert open_model(f"{path}:{name}").content == MODEL


def test_bundles_do_not_nest_without_end():
    content = bundle({"m.tflite": MODEL})
    for _ in range(64):
        content = bundle({"inner.task": content})
    assert open_model(content).content == MODEL
    with pytest.raises(InputError, match="65 inner bundles; the limit is 64"):
        open_model(bundle({"inner.task": content}))
