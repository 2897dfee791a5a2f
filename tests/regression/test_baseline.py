import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import glfuse
from glfuse.base import files
from glfuse.regression import baseline
from glfuse.regression.snapshot import Snapshot, differences
from glfuse.runtime.llvmpipe.threads import ThreadPool
from glfuse.testing.assertions import Guarded
from tests.support.reported import model_of

FORMATS = Path(__file__).parent.parent / "data" / "formats"
SNAPSHOT = Snapshot(
    "llvmpipe (sample)",
    "0123456789abcdef",
    ("scores", "classes"),
    (np.float32([[0.5, np.nan, -4]]), np.int32([7, 100000])),
    ("add(relu): workload 1x1x1, workgroup 32x32x1, 2 inputs",),
    ("unsupported at operator 3",),
)


def changes(**fields):
    return differences(SNAPSHOT, replace(SNAPSHOT, **fields), None, "fp32")


def test_a_baseline_of_format_1_opens_whole():
    stored = baseline.load(FORMATS / "baseline-1.json")
    assert replace(stored, outputs=()) == replace(SNAPSHOT, outputs=())
    for actual, wanted in zip(stored.outputs, SNAPSHOT.outputs, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def test_a_shader_graph_of_format_1_opens_whole():
    x = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    (y,) = glfuse.compile(FORMATS / "graph-1.toml", "delegate")(x)
    np.testing.assert_array_equal(y, (x[:, :, ::-1] + np.float32([1, 2, 3, 4])) * 0.5)


def test_what_moved_is_said_with_how_much():
    scores, classes = SNAPSHOT.outputs
    assert changes(renderer="another") == []
    assert changes(outputs=(scores * np.float32(1.00001), classes)) == []
    assert changes(outputs=(np.float32([[0.75, np.nan, -4]]), classes), renderer="another") == [
        "out0 'scores' moved by 0.062 of its range (0.0001 is allowed), "
        "most at [0, 0]: 0.5 became 0.75",
        "the renderer was llvmpipe (sample), and is another",
    ]
    assert "100000 became 100001" in changes(outputs=(scores, np.int32([7, 100001])))[0]
    assert "nan became 0.0" in changes(outputs=(np.nan_to_num(scores), classes))[0]
    assert changes(outputs=(scores.T, classes)) == [
        "out0 'scores' was float32[1, 3], and is float32[3, 1]"
    ]
    assert changes(findings=()) == ["finding gone: unsupported at operator 3"]
    assert "not the same" in changes(inputs="other")[0]


def test_a_tiny_output_drifts_by_its_own_size():
    old, new = (replace(SNAPSHOT, outputs=(np.float32([x]), np.int32([7]))) for x in (1e-9, 2e-9))
    assert "moved by 1 of its range" in differences(old, new, None, "fp32")[0]
    assert differences(old, replace(new, scales=(np.array(1e-3), np.array(7))), None, "fp32") == []


def test_an_interrupted_update_leaves_the_old_baseline_whole(tmp_path, monkeypatch):
    path, newer = tmp_path / "m.json", replace(SNAPSHOT, outputs=(np.float32([1]), np.int32([2])))
    baseline.store(path, SNAPSHOT)

    def all_but_the_json(folder, contents):
        if path.name in contents:
            raise KeyboardInterrupt
        files.write_folder(folder, contents)

    with monkeypatch.context() as patch:
        patch.setattr(baseline, "write_folder", all_but_the_json)
        with pytest.raises(KeyboardInterrupt):
            baseline.store(path, newer)
    assert differences(baseline.load(path), SNAPSHOT, None, "fp32") == []
    baseline.store(path, newer)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (
            lambda text, values: text.write_text("<<<<<<< HEAD\n" + text.read_text()),
            "not a readable",
        ),
        (lambda text, values: text.write_text('{"format": 2}'), "in format 2"),
        (lambda text, values: values.unlink(), "cannot read"),
        (lambda text, values: np.savez(values, out0=[1.0], out1=[2]), "does not belong"),
        (lambda text, values: np.savez(values, out0=np.array([{}]), out1=[2]), "allow_pickle"),
    ],
)
def test_a_damaged_baseline_is_named(damage, complaint, tmp_path):
    copies = [Path(shutil.copy(path, tmp_path)) for path in sorted(FORMATS.glob("baseline-1.*"))]
    damage(*sorted(copies, key=lambda path: path.suffix))
    with pytest.raises(glfuse.InputError, match=complaint):
        baseline.load(tmp_path / "baseline-1.json")


def tuned_on(threads, context, monkeypatch):
    monkeypatch.setattr(context.driver, "pool", ThreadPool(threads, lanes=8), raising=False)
    return Guarded.of(model_of("squeeze_excite"), "tuned", precision="fp32")


def test_a_baseline_of_tuned_holds_on_any_number_of_cores(context, tmp_path, monkeypatch):
    few, many = (tuned_on(threads, context, monkeypatch) for threads in (1, 32))
    assert Snapshot.of(few.checked).dispatches != Snapshot.of(many.checked).dispatches
    few.assert_as_before(path := tmp_path / "m.json", None, update=True)
    many.assert_as_before(path, None, update=False)
    stored = baseline.load(path)
    baseline.store(path, replace(stored, dispatches=stored.dispatches[1:]))
    with pytest.raises(AssertionError, match="the dispatches changed"):
        many.assert_as_before(path, None, update=False)


def test_a_baseline_with_one_machines_dispatches_still_guards_the_outputs(tmp_path, recwarn):
    guarded = Guarded.of(model_of("diamond"), "tuned", precision="fp32")
    here, path = Snapshot.of(guarded.checked), tmp_path / "m.json"
    baseline.store(path, here)
    assert "portable" not in path.read_text()
    guarded.assert_as_before(path, None, update=False)
    assert not recwarn

    baseline.store(path, replace(here, outputs=tuple(2 * x for x in here.outputs)))
    with pytest.raises(AssertionError, match="moved by"):
        guarded.assert_as_before(path, None, update=False)

    baseline.store(path, replace(here, dispatches=SNAPSHOT.dispatches))
    with pytest.warns(UserWarning, match="only outputs and findings were compared"):
        guarded.assert_as_before(path, None, update=False)
    guarded.assert_as_before(path, None, update=True)
    assert baseline.load(path).is_portable
