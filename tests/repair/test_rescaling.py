"""Values that leave the range of a half float, above or below, and the repair that scales them."""

from dataclasses import replace

import numpy as np
import pytest

import glfuse
from glfuse.engines.shaders import ShaderEngine
from glfuse.faults.precision import FP16_OVERFLOW, FP16_UNDERFLOW
from glfuse.importers import open_model
from glfuse.importers.samples import load_samples
from glfuse.ir.fault import Hazard
from glfuse.ir.options import PlanOptions
from glfuse.module.writer import write_module
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of
from glfuse.repair.fix import fix_model
from glfuse.rewriting.repairing import Repairs
from glfuse.selftest.case import Case
from tests.support.half_ranges import HALF_RANGES, case_of
from tests.support.quirks import sketched
from tests.support.random_models import any_model


def rescaled(case, fault, position):
    """The case after the repair alone; None if that has nothing to do."""
    file, model = open_model(case.content), case.model()
    repairs = Repairs(file.module, model, [case.inputs])
    operator = next(operator for operator in model.file_operators[position:] if operator.parts)
    hazard = Hazard(fault, operator.origin, operator.outputs[0], "")
    offer = next(repairs.offers(hazard, operator.origin), None)
    return offer and Case(write_module(repairs.with_offers([offer]).module), case.inputs)


def error_in_halves(case, right):
    """As on an engine that stores every tensor as half floats."""
    graph = case.model().graph
    with np.errstate(over="ignore"):
        values = evaluate(graph, case.inputs, adjust=lambda _, x: np.float64(np.float16(x)))
    return error_of(values[graph.outputs[0]], right)


@pytest.mark.parametrize("name", HALF_RANGES)
def test_one_repair_brings_every_tensor_into_range(name):
    case, code = case_of(name), HALF_RANGES[name][0]
    (right,) = case.reference_outputs()
    assert error_in_halves(case, right) > 0.05
    better = rescaled(case, FP16_OVERFLOW if code == FP16_OVERFLOW.code else FP16_UNDERFLOW, 0)
    assert error_in_halves(better, right) < 0.01
    np.testing.assert_array_equal(better.reference_outputs()[0], right)


@pytest.mark.parametrize("name", ["half_weights", "small_two_norms"])
def test_the_way_out_of_range_is_named_and_repaired(name):
    case = case_of(name)
    file, engine = open_model(case.content), ShaderEngine(PlanOptions("delegate", precision="fp16"))
    repair = fix_model([engine], file, load_samples(file, case.inputs))
    assert {change.code for change in repair.changes} == {HALF_RANGES[name][0]}
    assert (repair.unrepaired, repair.cpu_error) == ((), 0)


def test_an_underflow_is_not_taken_for_the_overflow_that_it_causes(quick_check):
    case = case_of("small_square")
    (finding,) = quick_check(case.content, case.inputs, precision="fp16").findings
    assert (finding.code, finding.operator) == ("fp16_underflow", 0)
    assert "scale the values up" in finding.remedy


def test_an_underflow_is_named_on_ml_drift_too():
    case = case_of("small_two_norms")
    report = glfuse.check(case.content, inputs=case.inputs, engine="drift", precision="fp16")
    assert [(found.code, found.operator) for found in report.findings] == [("fp16_underflow", 0)]


def test_a_mask_before_a_softmax_keeps_its_scale():
    def draw(s):
        root = s.unary("SQRT", s.unary("SQUARE", s.binary("MUL", s.input(), 1000.0)))
        scores = s.binary("ADD", s.binary("DIV", root, 500.0), s.builder.constant([0, -1e9, 0]))
        return s.op("SOFTMAX", [scores], kind="Softmax", beta=1.0)

    case = sketched(draw)
    assert error_in_halves(rescaled(case, FP16_OVERFLOW, 1), case.reference_outputs()[0]) < 0.01


@pytest.mark.parametrize(("fault", "size"), [(FP16_OVERFLOW, 1e6), (FP16_UNDERFLOW, 1e-6)])
def test_rescaling_keeps_the_numbers_of_random_graphs(fault, size):
    changed = 0
    for seed in range(25):
        case = any_model(seed)
        case = replace(case, inputs=[np.asarray(x * size, x.dtype) for x in case.inputs])
        if better := rescaled(case, fault, case.model().file_operators[-1].origin.position):
            changed += 1
            errors = map(error_of, better.reference_outputs(), case.reference_outputs())
            assert max(errors) < 1e-6, seed
    assert changed > 10
