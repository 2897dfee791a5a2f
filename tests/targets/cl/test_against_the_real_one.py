"""The emulation against what the real OpenCL back end was measured to do, on a Mali's plan."""

import numpy as np
import pytest

from benchmarks.opencl import planned
from glfuse.checking.check import check_model
from glfuse.checking.scope import Scope
from glfuse.faults import FAULTS
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.ir.fault import Effect
from glfuse.ir.options import PlanOptions
from glfuse.repair.fix import fix_model
from glfuse.request import Request
from glfuse.targets.cl.target import CL
from tests.support import cl_answers
from tests.support.cl_answers import FAULTY, IN_HALVES, MODELS, RIGHT, recorded
from tests.support.cl_patterns import PATTERNS
from tests.support.outputs import assert_outputs_match
from tests.support.quirks import sketched

MALI = PlanOptions("delegate", device="mali")


def engine_in(precision="fp32"):
    return Request(engine="cl", device="mali", precision=precision).named_engine("cl")


def checked(case, precision="fp32"):
    samples, scope = [Sample("drawn", case.inputs)], Scope(advises=True)
    return check_model(engine_in(precision), open_model(case.content), samples, scope=scope).report


def outputs_of(content, inputs, precision="fp32"):
    file = open_model(content)
    with engine_in(precision).load(file, file.model()) as session:
        return session.run(inputs), session.partition


def test_every_fault_of_its_own_has_a_pattern():
    known = {code for code, fault in FAULTS.items() if "cl" in fault.engines}
    of_precision = {"cumsum_in_halves", "fp16_overflow", "fp16_rounding", "fp16_underflow"}
    assert known - PATTERNS.keys() == {"unsupported", *of_precision}


@pytest.mark.parametrize("name", [name for name in MODELS if name in recorded()])
def test_the_split_and_the_kernels_are_the_real_ones(name):
    model, real = MODELS[name]().model(), recorded()[name]
    plan = CL.plan(model, MALI)
    hazards = plan.trace.hazards
    if real["verdict"] == "fails":
        assert any(hazard.is_fatal or hazard.is_predicted for hazard in hazards)
    else:
        # Whether an overrun crashes depends on what lies in memory.
        assert {hazard.code for hazard in hazards if hazard.is_fatal} <= {"indices_overrun"}
        assert real["verdict"] == "right" or hazards or name in FAULTY  # of which some are rare
        on_gpu, links = planned(model, plan)
        assert on_gpu == set(real["on_gpu"])
        # A fold that overruns its weights is reported, and not made.
        is_unfolded = any(h.code == "scale_folded_wrongly" and h.is_predicted for h in hazards)
        assert links == real["links"] or is_unfolded


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_named_and_repaired(name):
    case = FAULTY[name]()
    assert recorded()[name]["verdict"] != "right"
    assert {finding.code for finding in checked(case).findings} == {name.partition("-")[0]}

    repair = fix_model([engine_in()], open_model(case.content), [Sample("drawn", case.inputs)])

    assert repair.run_on == ("cl",)
    assert {left.code for left in repair.unrepaired} <= {"unsupported"}
    if all(x.dtype.kind == "f" for x in case.inputs):
        outputs, partition = outputs_of(repair.content, case.inputs)
        # LiteRT's integer kernels can be a step off.
        is_quantized = any(node.output.quantization for node in case.model().graph)
        wanted = case.reference_outputs() if is_quantized else case.litert_outputs()
        assert_outputs_match(case, outputs, wanted, 1e-4)
        assert partition.on_cpu == 0


def is_reenacted(name):
    """Memory that nothing wrote, and the last bits of a sum, are not."""
    hazards = CL.plan(FAULTY[name]().model(), MALI).trace.hazards
    is_defined = all(hazard.effect is Effect.WRONG_NUMBERS for hazard in hazards)
    return is_defined and not name.startswith("variance_in_one_pass")


@pytest.mark.parametrize("name", list(filter(is_reenacted, FAULTY)))
def test_the_wrong_numbers_are_the_real_ones(name):
    case = FAULTY[name]()
    outputs, _ = outputs_of(case.content, case.inputs)
    real = recorded()[name]["spots"]
    np.testing.assert_allclose(cl_answers.spots(outputs), real, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", RIGHT)
def test_its_neighbour_is_right(name):
    report = checked(RIGHT[name]())
    assert recorded()[name]["verdict"] == "right"
    assert (report.findings, report.partition.on_cpu) == ((), 0)


@pytest.mark.parametrize(("name", "precision"), IN_HALVES.items())
def test_only_the_middle_precision_sums_in_floats(name, precision):
    case = sketched(cl_answers.long_sum)
    outputs, _ = outputs_of(case.content, case.inputs, precision)
    np.testing.assert_allclose(cl_answers.spots(outputs), recorded()[name]["spots"], rtol=2e-3)
    assert np.isfinite(outputs[0]).all() == (precision == "mixed")


def test_the_middle_precision_is_advised_only_where_it_cures():
    in_a_sum = checked(sketched(cl_answers.long_sum), "fp16")
    in_a_result = checked(
        sketched(lambda s: s.unary("EXP", s.binary("ADD", s.size(), 20.0))), "fp16"
    )
    for report, is_cured in (in_a_sum, True), (in_a_result, False):
        assert [finding.code for finding in report.findings] == ["fp16_overflow"]
        assert any("middle precision" in note for note in report.notes) == is_cured
