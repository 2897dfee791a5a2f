"""What saves time or memory leaves the report as it is."""

import gc
import tempfile
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import glfuse
from glfuse.checking import apart, judge, recomputed, spilled
from glfuse.checking.check import check_model
from glfuse.checking.keep_fp32 import is_hopeless
from glfuse.checking.run import Run
from glfuse.checking.scope import BARE, FULL
from glfuse.engines import cpu
from glfuse.engines.shaders import ShaderEngine
from glfuse.importers import open_model, pictures
from glfuse.importers.samples import load_samples
from glfuse.ir.options import PlanOptions
from glfuse.runtime.executable import Executable
from glfuse.selftest.builder import ModelBuilder
from tests.support.reported import data_of, model_of

ENGINE = ShaderEngine(PlanOptions("delegate"))


def small_model():
    builder = ModelBuilder()
    return builder.build(builder.op("SIN", [builder.op("EXP", [builder.input((1, 4, 4, 3))])]))


def checked(model, inputs=None, scope=BARE, **options):
    file = open_model(model)
    return check_model(ENGINE, file, load_samples(file, inputs), scope=scope, **options)


def without_room(patch):
    patch.setattr(recomputed, "_HELD_ELEMENTS", 0)
    patch.setattr(spilled, "_LEAST_BYTES", 0)
    patch.setattr(judge, "_ELEMENTS_WORTH_RELOADING", 0)
    patch.setattr(cpu, "_KEPT_ELEMENTS", 0)


@pytest.mark.parametrize(
    ("name", "precision"), [("pad_then_max_pool", None), ("fp16_sum_overflow", "fp16")]
)
def test_tensors_in_a_file_give_the_same_report(name, precision, monkeypatch):
    def report():
        return glfuse.check(
            model_of(name), engine="gl", inputs=data_of(name), precision=precision
        ).to_dict()

    wanted = report()
    without_room(monkeypatch)
    by_xnnpack = pytest.approx(wanted["litert_error"], abs=1e-6)  # it rounds in its own way
    assert report() == wanted | {"litert_error": by_xnnpack}
    assert wanted["findings"]


def test_huge_tensors_are_held_by_one_program_at_a_time(monkeypatch):
    without_room(monkeypatch)
    loaded, counts, begin, close = set(), [], Executable.begin, Executable.close

    def beginning(executable, inputs):
        loaded.add(executable)
        counts.append(len(loaded))
        begin(executable, inputs)

    monkeypatch.setattr(Executable, "begin", beginning)
    monkeypatch.setattr(
        Executable, "close", lambda executable: (loaded.discard(executable), close(executable))
    )
    stack = np.random.default_rng(0).random((2, 4, 4, 3))
    done = checked(small_model(), stack, replace(BARE, tries_fp16=True))
    assert (done.report.ok, done.report.fp16_ok, max(counts)) == (True, True, 1)
    assert isinstance(done.outcome.expected, spilled.Spilled)


def test_no_room_for_the_file_is_named(monkeypatch, tmp_path):
    without_room(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(glfuse.GlfuseError, match="TMPDIR"):
        checked(small_model())


@pytest.mark.parametrize("command", ["check", "fix"])
def test_few_of_many_photos_are_in_memory_at_once(command, monkeypatch, tmp_path):
    for number in range(10):
        pixels = np.random.default_rng(number).integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    seen, counts, read = [], [], pictures.read_picture

    def reading(*arguments):
        counts.append(sum(reference() is not None for reference in seen))
        seen.append(weakref.ref(array := read(*arguments)))
        return array

    monkeypatch.setattr(pictures, "read_picture", reading)
    gc.disable()  # the collector counts objects and not bytes, so it would come too late
    try:
        getattr(glfuse, command)(small_model(), inputs=tmp_path, engine="gl", precision="fp32")
    finally:
        gc.enable()
    assert len(seen) >= 10
    assert max(counts) <= 3  # the first, the worst, and the reference's of a repair


def test_the_worst_sample_keeps_its_numbers_and_progress_counts_the_samples(monkeypatch):
    monkeypatch.setattr(spilled, "_LEAST_BYTES", 0)
    telling = np.random.default_rng(0).random((4, 4, 3), np.float32)
    steps = []
    done = checked(
        small_model(),
        np.stack([0 * telling, telling, 0 * telling]),
        progress=lambda items, description: steps.append(description) or items,
    )
    (output,) = done.model.graph.outputs
    assert done.sample.description == "the given arrays[1]"
    for values in (done.outcome.expected, done.outcome.actual):
        np.testing.assert_allclose(values[output][0], np.sin(np.exp(telling)), atol=1e-4)
    assert "sample 3 of 3: running" in steps


@pytest.mark.parametrize("has_child", [True, False])
def test_the_unfused_run_gives_the_same_figures_in_a_second_process(has_child, monkeypatch):
    scope, model = replace(FULL, asks_litert=False), model_of(name := "pad_then_max_pool")
    wanted = checked(model, data_of(name), scope).report
    monkeypatch.setattr(apart, "_FEWEST_OPERATORS", 0)
    monkeypatch.setattr(apart, "has_spare_core", lambda: True)
    if not has_child:
        monkeypatch.setenv("PYTHONHOME", "/nonexistent")  # so that it does not even start
    modes, load = [], ShaderEngine.load
    monkeypatch.setattr(
        ShaderEngine, "load", lambda engine, *rest: modes.append(engine.name) or load(engine, *rest)
    )
    assert checked(model, data_of(name), scope).report == wanted
    assert modes == (["gl"] if has_child else ["gl", "none"])


def test_a_flawless_run_in_fp16_needs_no_twin(quick_check, monkeypatch):
    monkeypatch.delattr(Run, "without")
    assert [row.status for row in quick_check(small_model(), precision="fp16").outputs] == ["ok"]


@pytest.mark.parametrize(
    ("seconds", "trials", "left", "stops"),
    [
        (4, 1, 128, False),  # one half has not been tried
        (4, 4, 128, True),
        (8, 8, 16, False),  # it keeps halving
        (4, 100, 128, False),  # quick trials will reach the end
        (16, 100, 2, True),
    ],
)
def test_the_search_for_fp32_stops_early_only_if_it_cannot_end(seconds, trials, left, stops):
    assert is_hopeless(seconds, trials, 128, left) == stops


def test_fp16_still_warns_of_spare_lanes_that_spare_the_outputs():
    file = open_model(model_of(name := "pad_unaligned_channels"))
    samples = load_samples(file, data_of(name))
    report = check_model(ENGINE.at("fp16"), file, samples, tolerance=5, scope=BARE).report
    assert (report.ok, "spare_lanes" in [warning.code for warning in report.warnings]) == (
        True,
        True,
    )
