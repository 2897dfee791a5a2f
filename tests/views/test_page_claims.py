"""The page says only what is known: of samples, of a repair, and of what was not run."""

import re

import numpy as np
import pytest

from glfuse.checking.report import EngineRow, Finding
from glfuse.engines.partition import Partition
from glfuse.importers import open_model
from glfuse.importers.tflite import arithmetic
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.views.page.fates import Fates
from glfuse.views.page.overview import Overview
from tests.support.pages import ALONE, data_in, explain
from tests.support.reported import model_of


def saved(path, content):
    path.write_bytes(content)
    return path


def beside(folder, old, new, *words):
    """The data of the page that takes one model for the repair of another."""
    fixed = saved(folder / "new.tflite", new)
    return data_in(
        explain(saved(folder / "old.tflite", old), folder, "--fixed", str(fixed), *words)
    )


def samples_in(folder, **arrays):
    (inputs := folder / "inputs").mkdir()
    for name, values in arrays.items():
        np.save(inputs / name, values.astype(np.float32))
    return "--inputs", str(inputs)


def test_the_fixed_model_is_held_to_litert_too(tmp_path, monkeypatch):
    monkeypatch.setitem(arithmetic._RENAMED, "NEG", "abs")
    model = ModelBuilder()
    content = model.build(model.op("NEG", [model.input((1, 4, 4, 4))]))

    data = beside(tmp_path, content, content, *ALONE)

    assert [(f["code"], f["fate"]) for f in data["findings"]] == [("reference_mismatch", "left")]
    assert [side["verdict"] for side in data["fixed"]["rows"][0]["sides"]] == ["FAILED"] * 2


def test_figures_in_fp16_name_their_own_sample(tmp_path):
    shape = open_model(model := model_of("fp16_sum_overflow")).reader.inputs[0].shape
    # The large one overflows in fp16, but in fp32 a power of two is rounded less than the others.
    small = {f"small{n}": x for n, x in enumerate(np.random.default_rng(0).random((8, *shape)))}
    inputs = samples_in(tmp_path, large=np.full(shape, 8192), **small)

    page = explain(model, tmp_path, *inputs, "--engine=gl", "--compare=delegate", "--runs=0")

    named = data_in(page)["check"]["inputs"]
    assert re.fullmatch(r"large\.npy in fp16, small\d\.npy in fp32", named)


def dense(factor=1, activation=0):
    model = ModelBuilder()
    weights = model.constant(factor * np.random.default_rng(0).random((80, 80)))
    table = options("FullyConnected", fusedActivationFunction=activation)
    operands = [model.op("ABS", [model.input((1, 80))]), weights, model.constant(np.zeros(80))]
    return model.build(model.op("FULLY_CONNECTED", operands, table=table))


@pytest.mark.parametrize(
    ("edit", "changes"),
    [({}, []), ({"factor": 1.01}, [[[1], [1]]]), ({"activation": 1}, [[[1], [1]]])],
)
def test_large_constants_and_options_count_as_changes(tmp_path, edit, changes):
    data = beside(tmp_path, dense(), dense(**edit), *ALONE, "--no-run")

    assert data["fixed"]["changes"] == changes


def magnitude(has_root):
    """Of any height. Only the root makes a rounding error."""
    model = ModelBuilder()
    x = model.op("ABS", [model.input((1, 4, 4, 4))])
    y = model.op("SQUARE", [model.op("SQRT", [x])]) if has_root else model.op("RELU", [x])
    model.graph.tensors[y.index].name = "magnitude"
    for tensor in model.graph.tensors:
        tensor.shapeSignature = [1, -1, 4, 4]
    return model.build(y)


def test_both_files_are_drawn_for_one_sample_though_their_worst_ones_differ(tmp_path):
    random = np.random.default_rng(0)
    # Where no sample has an error, the first is the worst.
    exact, inexact = random.integers(0, 2, (1, 2, 4, 4)), random.random((1, 64, 4, 4))
    inputs = samples_in(tmp_path, exact=exact, inexact=inexact)

    data = beside(tmp_path, magnitude(True), magnitude(False), *ALONE, *inputs, "--runs=1")

    assert data["check"]["inputs"] == "inexact.npy"
    old, new = data["variants"]
    assert old["tensorBytes"] == new["tensorBytes"]
    assert new["standing"]["detail"] == "in fp32, on 2 samples"
    assert all(0 not in positions for change in data["fixed"]["changes"] for positions in change)


def at(tensor, code="spare_lanes", **more):
    return Finding(code, 0, tensor, "", "", **more)


def overview(findings=(), warnings=(), **more):
    row = EngineRow("gl", "fp32", "failed" if findings else "ok", Partition(True, 2, 0))
    return Overview([row], findings, warnings, **more)


@pytest.mark.parametrize(
    ("after", "fates"),
    [
        (overview(), ["gone", "gone"]),
        (overview([at("a"), at("b")]), ["left", "left"]),
        (overview([at("b")]), ["other", "left"]),
        (overview([], [at("b")]), ["gone", "warning"]),
        (overview([at("renamed")]), ["somewhere", "somewhere"]),
        (overview([at("a", "mismatch")]), ["other", "other"]),
        (overview([at("a", "unsupported", blocks="on_cpu")]), ["gone", "gone"]),
    ],
)
def test_each_finding_has_its_own_fate(after, fates):
    before = overview([at("a"), at("b")])

    assert list(map(Fates(before, after).of, before.findings)) == fates


@pytest.mark.parametrize(("is_asked", "fate"), [(True, "gone"), (False, "not asked")])
def test_only_litert_can_clear_a_doubt_about_the_reference(is_asked, fate):
    doubt = at("a", "reference_mismatch")

    assert Fates(overview([doubt]), overview(has_asked_litert=is_asked)).of(doubt) == fate


def test_a_hazard_is_neither_a_warning_in_the_table_nor_no_fault(tmp_path):
    page = explain(model_of("output_feeds_relu"), tmp_path, "--no-run", "--engine=all")

    table = data_in(page)["engines"]
    verdicts = [row["cells"][table["headings"].index("verdict")] for row in table["rows"]]
    assert verdicts == ["predicted: may be wrong"] * 2 + ["predicted: no fault"]


def partly_on_the_cpu(is_wrong):
    model = ModelBuilder()
    wide = model.op("TANH", [model.input((1, 2, 2, 2, 4))])
    flat = model.op("RESHAPE", [wide, model.constant([1, 2, 4, 4], "int32")], (1, 2, 4, 4))
    bent = model.op("TANH", [flat])
    return model.build(model.op("RELU", [bent]), *[bent] * is_wrong)


def test_a_failure_that_lies_only_in_the_split_says_so(tmp_path):
    data = beside(tmp_path, partly_on_the_cpu(True), partly_on_the_cpu(False), *ALONE)

    sides = data["fixed"]["rows"][0]["sides"]
    assert [(s["verdict"], s["isOnlySplit"]) for s in sides] == [
        ("FAILED", False),
        ("FAILED", True),
    ]
