"""A model counts as large here from its first element on."""

import tracemalloc

import numpy as np
import pytest

import glfuse
from glfuse.checking import recomputed
from glfuse.checking.check import check_model
from glfuse.checking.scope import Scope
from glfuse.engines.inspector import Inspector
from glfuse.engines.shaders import ShaderEngine
from glfuse.importers import open_model
from glfuse.importers.samples import load_samples
from glfuse.ir.options import PlanOptions
from glfuse.reference import evaluate
from glfuse.selftest.builder import ModelBuilder
from tests.support.reported import data_of, model_of


@pytest.fixture(autouse=True)
def _little_room(monkeypatch):
    monkeypatch.setattr(recomputed, "_KEPT_ELEMENTS", 0)
    monkeypatch.setattr(recomputed, "_RECENT_ELEMENTS", 0)


def checked(model, inputs=None, tries_fp16=False):
    file, scope = open_model(model), Scope(tries_fp16=tries_fp16, most_elements=0)
    engine = ShaderEngine(PlanOptions("delegate"))
    return check_model(engine, file, load_samples(file, inputs), scope=scope).report


def chain(builder, x, length):
    for _ in range(length):
        x = builder.op("ADD", [builder.op("SIN", [x]), x])
    return x


def test_the_reference_holds_a_few_tensors_at_a_time_and_loses_none():
    builder = ModelBuilder()
    file = open_model(builder.build(chain(builder, builder.input((1, 64, 64, 16)), 30)))
    graph, (sample,) = file.operators().graph, load_samples(file)
    whole = evaluate(graph, sample.arrays)

    tracemalloc.start()
    values = recomputed.Recomputed(graph, sample.arrays)
    are_equal = [np.array_equal(values[tensor], whole[tensor]) for tensor in values]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert are_equal == [True] * len(whole)
    assert peak < sum(array.nbytes for array in whole.values()) / 5


@pytest.mark.parametrize("has_head", [False, True])
def test_a_model_that_is_right_is_not_looked_into(has_head, monkeypatch):
    monkeypatch.delattr(Inspector, "stepper")
    builder = ModelBuilder()
    x = builder.input((1, 4, 4, 4))
    x = builder.op("ROUND", [x]) if has_head else x
    report = checked(builder.build(chain(builder, x, 2)), tries_fp16=True)
    assert ([row.status for row in report.outputs], report.fp16_ok) == (["ok"], True)
    assert [finding.code for finding in report.findings] == ["unsupported"] * has_head
    assert any("is large" in note for note in report.notes)


@pytest.mark.parametrize("name", ["pad_then_max_pool", "output_feeds_relu", "mean_72x128"])
def test_a_wrong_result_still_gets_its_cause(name):
    wanted = glfuse.check(
        model_of(name), engine="gl", inputs=data_of(name), precision="fp32"
    ).findings
    assert checked(model_of(name), data_of(name)).findings == wanted != ()


def test_an_overflow_is_named_from_the_reference_alone():
    report = checked(model_of(name := "fp16_sum_overflow"), data_of(name), tries_fp16=True)
    assert (report.fp16_ok, [found.code for found in report.findings]) == (False, ["fp16_overflow"])
