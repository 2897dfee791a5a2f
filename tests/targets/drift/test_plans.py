"""ML Drift's plan: the real one's kernels, the reason for each decision, and its hazards."""

import json

import pytest

from glfuse.faults import FAULTS
from glfuse.ir.fault import Effect
from glfuse.ir.options import PlanOptions
from glfuse.selftest.cases import CASES
from glfuse.targets import DRIFT, GL
from glfuse.targets.drift.passes import plan_drift, predict_drift
from glfuse.views.graph.diagram import Diagram
from glfuse.views.words import reason_rule
from tests.support import drift_plans
from tests.support.drift_patterns import MAP, PATTERNS, constants, halves, leaky, pad
from tests.support.quirks import sketched

OPTIONS = PlanOptions("delegate")
RECORDED = json.loads(drift_plans.RECORD.read_text())


def plan_of(draw):
    return plan_drift(sketched(draw).model(), OPTIONS)


def labels(plan):
    return [dispatch.shader.label for dispatch in plan.dispatches]


@pytest.mark.parametrize("name", RECORDED)
def test_a_random_graph_gets_the_real_plan(name):
    assert drift_plans.planned(drift_plans.MODELS[name]()) == RECORDED[name]


@pytest.mark.parametrize("name", CASES)
def test_every_stored_tensor_has_a_reason(name):
    model = CASES[name]().model()
    diagram = Diagram(model, plan_drift(model, OPTIONS), OPTIONS)
    for reason, _ in diagram.reasons():
        assert reason_rule(reason)
        assert reason != "not_considered"


def pooled(s):
    return s.pool(s.input((1, 4, 4, 4)))


def also_returned(s):
    x = pooled(s)
    return [x, s.unary("TANH", x)]


def read_twice(s):
    x = pooled(s)
    return [s.unary("TANH", x), s.unary("SIN", x)]


def subtracted(s, order):
    return s.binary("SUB", *[pooled(s), pooled(s)][::order])


@pytest.mark.parametrize(
    ("draw", "reasons"),
    [
        (also_returned, {"model_output"}),
        (read_twice, {"multiple_consumers"}),
        (lambda s: s.pool(pooled(s)), {"not_elementwise"}),
        (lambda s: subtracted(s, 1), {"operand_not_ready", "not_first_operand"}),
    ],
)
def test_a_link_that_is_refused_has_its_reason(draw, reasons):
    decisions = plan_of(draw).trace.decisions
    assert {decision.reason for decision in decisions if decision.pass_name == "link"} == reasons


def test_an_operation_is_linked_to_the_operand_that_is_written_last():
    assert labels(plan_of(lambda s: subtracted(s, -1))) == ["pooling_2d", "pooling_2d -> subtract"]
    summed = plan_of(lambda s: s.binary("ADD", *[pooled(s), pooled(s)][::-1]))
    assert labels(summed) == ["pooling_2d", "pooling_2d -> add"]


def test_a_diamond_is_joined_behind_a_kernel_but_not_behind_an_input():
    def swish(s, x):
        return s.binary("MUL", x, s.unary("LOGISTIC", x))

    plan = plan_of(lambda s: swish(s, pooled(s)))
    assert labels(plan) == ["pooling_2d -> sigmoid -> mul"]
    assert [decision.pass_name for decision in plan.trace.decisions if decision.applied][-2:] == [
        "join",
        "link",
    ]
    plan = plan_of(lambda s: swish(s, s.input()))
    assert "join" not in {decision.pass_name for decision in plan.trace.decisions}


def codes(hazards):
    return {hazard.code for hazard in hazards} - {"unsupported"}


@pytest.mark.parametrize("code", [code for code in PATTERNS if not FAULTS[code].is_rare])
def test_the_plan_has_the_hazards_that_the_real_engine_is_tested_against(code):
    for draw in PATTERNS[code][0]:
        assert codes(plan_of(draw).trace.hazards) == {code}
    for draw in PATTERNS[code][1]:
        assert not codes(plan_of(draw).trace.hazards)


def test_a_prelu_of_a_vector_is_declined_since_that_has_one_channel():
    plan = plan_of(lambda s: s.op("PRELU", [s.input((5,)), s.constant((5,))]))
    assert [hazard.effect for hazard in plan.trace.hazards] == [Effect.LEFT_TO_CPU]


def test_a_rare_hazard_is_predicted_but_not_planned():
    model = sketched(PATTERNS["variance_in_one_pass"][0][0]).model()
    assert plan_drift(model, OPTIONS).trace.hazards == []
    assert codes(predict_drift(model)) == {"variance_in_one_pass"}


def test_a_prediction_has_no_blockers_and_covers_what_is_cut_off():
    def draw(s):
        flat = s.reshape(leaky(s, 1.5), (4, 3))
        x = pad(s, flat, [(0, 0), (1, 1)])
        return s.unary("TANH", s.unary("SIN", s.unary("COS", x)))

    model = sketched(draw).model()
    assert [hazard.code for hazard in plan_drift(model, OPTIONS).trace.hazards] == ["unsupported"]
    assert [hazard.code for hazard in predict_drift(model)] == ["leaky_relu_slope"]


def test_a_shared_pass_records_for_the_target_that_runs_it():
    model = sketched(PATTERNS["output_fused_away"][0][0]).model()
    (on_gl,), (on_drift,) = (target.plan(model, OPTIONS).trace.hazards for target in (GL, DRIFT))
    assert (on_gl.engine, on_gl.effect, on_gl.pattern) == ("gl", Effect.NO_START, ())
    assert (on_drift.engine, on_drift.effect) == ("drift", Effect.WRONG_NUMBERS)
    assert on_drift.pattern == tuple(operator.origin for operator in model.file_operators)
    assert on_drift.tensor is model.file_operators[0].outputs[0]


def test_a_crowded_kernel_says_where_to_split_it_and_how_far_over_it_is():
    (hazard,) = plan_of(lambda s: constants(s, 19, s.convolution(s.input(MAP)))).trace.hazards
    # The convolution takes two buffers, and the first MUL is folded into it.
    assert (hazard.origin.position, hazard.sites[0].position, hazard.excess) == (16, 15, 4)


def beside_an_unread_input(s):
    s.input((1, 2, 2, 2, 3))
    return s.unary("SIN", s.input())


@pytest.mark.parametrize(
    ("draw", "label"),
    [
        (beside_an_unread_input, "sin"),
        (lambda s: s.op("SUM", [s.input(()), s.integers([0])], (), "Reducer"), "reduce_sum"),
    ],
)
def test_a_tensor_of_an_odd_rank_is_planned(draw, label):
    assert labels(plan_of(draw))[0] == label


@pytest.mark.parametrize(
    ("code", "pass_name"),
    [
        ("fused_into_split", "link"),
        ("split_halves_merged", "drop_no_op"),
        ("too_many_buffers", "join"),
        ("pad_merged_into_pool", "merge_pad"),
        ("duplicate_input", "drop_no_op"),
        ("split_pieces_reordered", "drop_no_op"),
        ("output_fused_away", "fold_constant"),
        ("add_merged_into_extremum", "subgraph"),
        ("slope_names_clash", "link"),
    ],
)
def test_a_hazard_names_the_decision_behind_it(code, pass_name):
    (hazard,) = plan_of(PATTERNS[code][0][0]).trace.hazards
    assert hazard.switch.partition(":")[0] == pass_name


@pytest.fixture
def split_model(tmp_path):
    case = sketched(lambda s: halves(s, lambda a, b: s.binary("SUB", a, b)))
    (tmp_path / "m.tflite").write_bytes(case.content)
    return tmp_path / "m.tflite"


def test_fuse_plans_without_any_driver(glfuse_cli, no_opengl, split_model, monkeypatch):
    monkeypatch.setattr("glfuse.engines.drift.worker.Worker.load", None)
    answer = json.loads(glfuse_cli("fuse", split_model, "--engine", "drift", "--json").stdout)
    assert ["subtract"] in [dispatch["linked"] for dispatch in answer["dispatches"]]
    assert [hazard["code"] for hazard in answer["hazards"]] == ["fused_into_split"]
    table = glfuse_cli("fuse", split_model, "--engine", "drift").stdout
    assert "split -> subtract" in table
    assert "workgroup" not in table
    assert "weights apart" in table
    assert "link:" in glfuse_cli("fuse", split_model, "--engine", "drift", "--passes").stdout
    why = glfuse_cli("fuse", split_model, "--engine", "drift", "--why", "SUB").stdout
    assert "is linked to" in why


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--fusion", "tuned"], "belongs to --engine gl"),
        (["--device", "mali"], "belong to --engine gl"),
        (["--shaders", "glsl"], "no GLSL"),
    ],
)
def test_fuse_refuses_what_belongs_to_gl(glfuse_cli, split_model, words, complaint):
    done = glfuse_cli("fuse", split_model, "--engine", "drift", *words)
    assert (done.returncode, complaint in done.stderr) == (2, True)


def test_only_a_tflite_file_is_planned(glfuse_cli):
    done = glfuse_cli("fuse", "max_relu_add", "--engine", "drift")
    assert (done.returncode, "only .tflite" in done.stderr) == (2, True)
