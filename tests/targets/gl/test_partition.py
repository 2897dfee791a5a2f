"""What the delegate declines, and the split that an application then gets."""

import pytest

from glfuse.engines.modes import make_plan
from glfuse.engines.partition import partition_of
from glfuse.ir.options import PlanOptions
from glfuse.selftest.cases import CASES
from glfuse.selftest.cases.control import counted_loop
from tests.support.blockers import BLOCKERS, recorded, sliced_by_counter, split
from tests.support.quirks import QUIRKS, sketched


def planned(case):
    return make_plan(case.model(), PlanOptions("delegate"))


def chain(*names):
    def draw(s):
        x = s.input()
        for name in names:
            x = s.unary(name, x)
        return x

    return sketched(draw)


def on_cpu(plan):
    return {origin.position: refusal.reason for origin, refusal in plan.on_cpu.items()}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("SQUEEZE-plain", "does not know SQUEEZE"),
        ("SLICE-rank5", "has rank 5"),
        ("TILE-batch_int32", "is int32"),
        ("STRIDED_SLICE-shrink", "shrink-axis mask"),
        ("MIRROR_PAD-symmetric", "SYMMETRIC"),
        ("DEPTHWISE_CONV_2D-multiplier", "depth multiplier"),
    ],
)
def test_a_declined_operator_goes_to_the_cpu(name, words):
    plan = planned(CASES[name]())
    (refusal,) = plan.on_cpu.values()
    assert words in refusal.message
    assert [(fault.code, fault.is_fatal) for fault in plan.trace.hazards] == [
        ("unsupported", False)
    ]


@pytest.mark.parametrize("name", ["TRANSPOSE-plain", "SPLIT-plain", "RESIZE_BILINEAR-smaller"])
def test_a_claimed_operator_without_a_kernel_stops_the_delegate(name):
    plan = planned(CASES[name]())
    assert not plan.on_cpu
    assert [(fault.code, fault.is_fatal) for fault in plan.trace.hazards] == [("unsupported", True)]


@pytest.mark.parametrize(("version", "declined"), [(2, {}), (3, {0: "declined"})])
def test_a_version_can_be_too_new(version, declined):
    case = sketched(lambda s: s.builder.op("TANH", [s.input()], version=version))
    assert on_cpu(planned(case)) == declined


def test_the_largest_run_is_taken():
    plan = planned(chain("ABS", "CEIL", "SIN", "COS"))
    assert on_cpu(plan) == {0: "outside_partition", 1: "declined"}
    assert [dispatch.shader.label for dispatch in plan.dispatches] == ["sin+cos"]


def test_of_two_equal_runs_the_first_is_taken():
    assert on_cpu(planned(chain("ABS", "CEIL", "SIN"))) == {1: "declined", 2: "outside_partition"}


def test_a_declined_branch_does_not_cut_its_neighbour():
    def draw(s):
        x = s.unary("ABS", s.input())
        return [s.unary("CEIL", x), s.pool(x)]

    plan = planned(sketched(draw))
    assert (on_cpu(plan), len(plan.dispatches)) == ({1: "declined"}, 2)


def test_a_computed_shape_is_declined_with_its_reader():
    assert on_cpu(planned(QUIRKS["computed_shape"].case())) == {0: "declined", 1: "declined"}


@pytest.mark.parametrize("name", BLOCKERS)
def test_the_split_is_the_real_one(name):
    model, real = BLOCKERS[name]().model(), recorded()[name]
    plan = make_plan(model, PlanOptions("delegate"))
    assert any(hazard.is_fatal for hazard in plan.trace.hazards) != real["starts"]
    if "declined" not in real:
        assert any("only at run time" in hazard.reason for hazard in plan.trace.hazards)
        return
    declined = {origin.name for origin, why in plan.on_cpu.items() if why.reason == "declined"}
    assert sorted(declined) == real["declined"]
    counts = partition_of(model, plan.on_cpu)
    assert (counts.on_gpu if counts.on_cpu else None) == real["on_gpu"]


@pytest.mark.parametrize(
    "name",
    [
        *("operand-computed_map", "operand-computed_piece", "operand-int8_weights"),
        *("constants-chain", "constants-depthwise", "shape_through-pack", "size_from_mul-slice"),
        *("foreign-full_lstm", "foreign-where"),
    ],
)
def test_what_only_glfuse_folds_is_checked_as_computed(name, quick_check):
    case = BLOCKERS[name]()
    report = quick_check(case.content, case.inputs)
    assert {finding.code for finding in report.findings} == {"unsupported"}
    assert report.partition.starts == recorded()[name]["starts"]


def test_an_operator_outside_the_partition_that_would_stop_the_delegate_is_named():
    def draw(s):
        x = s.unary("SIN", s.unary("ABS", s.input((1, 2, 2, 4))))
        return split(s, s.unary("CEIL", x))

    plan = planned(sketched(draw))
    found = [(h.origin.name, h.is_fatal, h.would_stop) for h in plan.trace.hazards]
    assert found == [("CEIL", False, False), ("SPLIT", False, True)]
    assert on_cpu(plan) == {2: "declined", 3: "outside_partition"}


@pytest.mark.parametrize(("name", "starts"), [("TANH", True), ("SIGN", False)])
def test_a_body_that_the_delegate_fails_on_stops_it(name, starts):
    def draw(s):
        x = s.unary("SIN", s.input((1, 4)))
        return counted_loop(s.builder, 2, [x], lambda inner, i, y: [inner.op(name, [y])])

    fatal = [hazard for hazard in planned(sketched(draw)).trace.hazards if hazard.is_fatal]
    assert [hazard.origin.name for hazard in fatal] == ([] if starts else ["WHILE"])
    assert all(name in hazard.reason for hazard in fatal)


@pytest.mark.parametrize(("slot", "starts"), [(1, True), (2, False)])
def test_a_dynamic_size_in_a_body_stops_it(slot, starts):
    case = sketched(lambda s: sliced_by_counter(s, slot))
    fatal = [hazard for hazard in planned(case).trace.hazards if hazard.is_fatal]
    assert {hazard.origin.name for hazard in fatal} == (set() if starts else {"WHILE"})
    assert all("only at run time" in hazard.reason for hazard in fatal)
