"""Loops, branches and state. Their numbers on a first run are among the operator cases."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers.tflite import control as converters
from glfuse.ir import xla
from glfuse.ir.options import PlanOptions
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.cases import CASES, control, recurrent
from glfuse.selftest.cases.control import ROW, case_of
from tests.support.outputs import assert_outputs_match

WITH_STATE = [
    *("READ_VARIABLE-plain", "ASSIGN_VARIABLE-in_a_branch", "WHILE-variable", "SVDF-plain"),
    *("UNIDIRECTIONAL_SEQUENCE_LSTM-plain", "BIDIRECTIONAL_SEQUENCE_RNN-plain"),
    "LSTM-basic_with_state",
]


def controls(case):
    return [type(node.op) for node in case.model().graph if isinstance(node.op, xla.Control)]


def litert_runs(case, samples):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=case.content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for sample in samples:
        for detail, x in zip(interpreter.get_input_details(), sample, strict=True):
            interpreter.set_tensor(detail["index"], x)
        interpreter.invoke()
        yield [
            interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()
        ]


def test_a_loop_of_constant_length_is_written_out_under_its_own_origin():
    model = CASES["WHILE-nested"]().model()
    assert [node.label for node in model.graph] == ["fully_connected", "tanh"] * 6
    assert {str(origin) for node in model.graph for origin in node.origins} == {"WHILE #0"}
    assert [node.output.index for node in model.graph][:-1] == [None] * 11


@pytest.mark.parametrize(
    ("name", "left"),
    [("WHILE-until_large", [xla.While]), ("IF-plain", [xla.Conditional]), ("IF-constant", [])],
)
def test_only_what_the_inputs_decide_is_left_to_the_host(name, left):
    assert controls(CASES[name]()) == left


def test_a_loop_that_is_too_long_to_write_out_stays_a_loop(monkeypatch):
    monkeypatch.setattr(converters, "_MOST_UNROLLED_NODES", 3)
    case = CASES["WHILE-plain"]()
    assert controls(case) == [xla.While]
    assert_outputs_match(case, glfuse.compile(case.content)(*case.inputs), case.litert_outputs())


def test_a_subgraph_that_calls_itself_is_refused():
    builder = ModelBuilder()
    x, table = builder.input(ROW), options("StableHLOComposite", decompositionSubgraphIndex=0)
    content = builder.build(*control.call(builder, "STABLEHLO_COMPOSITE", [x], [x], table))
    with pytest.raises(glfuse.InputError, match="calls inside one another; the limit is 32"):
        glfuse.compile(content)


def test_an_error_in_a_body_names_its_place():
    def write(builder, rng):
        def step(inner, i, y):
            return [inner.op("ADD", [y, inner.constant(np.ones(3))])]

        return control.counted_loop(builder, 2, [builder.input(ROW)], step)

    place = r"operator 0 \(WHILE\): subgraph 2: operator 1 \(ADD\): its operands do not broadcast"
    with pytest.raises(glfuse.InputError, match=place):
        case_of(write).model()


@pytest.mark.parametrize("fusion", ["none", "tuned"])
@pytest.mark.parametrize("name", WITH_STATE)
def test_state_carries_over_until_it_is_reset(name, fusion):
    case = CASES[name]()
    samples = [[x * factor for x in case.inputs] for factor in (1, 0.2, -2.3)]
    wanted = list(litert_runs(case, samples))
    assert not np.allclose(wanted[1][0], next(litert_runs(case, samples[1:]))[0])
    with glfuse.compile(case.content, fusion) as program:
        for _ in range(2):
            for sample, outputs in zip(samples, wanted, strict=True):
                assert_outputs_match(case, program(*sample), outputs)
            program.reset()


@pytest.mark.parametrize("name", [*WITH_STATE[1:5], "IF-plain", "WHILE-until_large"])
def test_each_sample_is_checked_as_a_first_run(name, tmp_path):
    case = CASES[name]()
    for number in range(2):
        np.savez(tmp_path / f"{number}.npz", *case.inputs)
    report = glfuse.check(case.content, "tuned", inputs=tmp_path)
    assert report.ok
    assert report.litert_error < 1e-5
    assert any("has state" in note for note in report.notes) == (name in WITH_STATE)


def test_a_list_that_a_loop_fills_is_joined_once():
    labels = [node.label for node in CASES["DYNAMIC_UPDATE_SLICE-in_a_loop"]().model().graph]
    assert labels == [*["fully_connected", "tanh"] * 4, "concat"]


def test_the_rounds_of_a_loop_share_their_weights():
    plan = make_plan(CASES["WHILE-nested"]().model(), PlanOptions("none"))
    stored = [tensor for shader in plan.graph for tensor in shader.kernel.objects.values()]
    assert (len(stored), len(set(stored))) == (6, 1)


def hybrid_loop(builder, rng):
    def step(inner, i, y):
        weights = recurrent.steps_of(inner, rng.uniform(-0.8, 0.8, (8, 8)))
        table = options("FullyConnected")
        return [inner.op("TANH", [inner.op("FULLY_CONNECTED", [y, weights, None], table=table)])]

    return control.counted_loop(builder, 4, [builder.input(ROW)], step)


@pytest.mark.parametrize("write", [recurrent.hybrid_lstm, recurrent.integer_lstm, hybrid_loop])
def test_rounding_inside_an_operator_is_no_fault_of_the_reference(write):
    case = case_of(write)
    for fusion in ("none", "tuned"):
        outputs = glfuse.compile(case.content, fusion)(*case.inputs)
        assert_outputs_match(case, outputs, case.litert_outputs(), tolerance=0.03)
    assert glfuse.check(case.content, "tuned", inputs=case.inputs, tolerance=1e-4).ok


def test_ml_drift_starts_each_sample_from_a_fresh_state(tmp_path):
    case = CASES["READ_VARIABLE-plain"]()
    for number in range(2):
        np.savez(tmp_path / f"{number}.npz", *case.inputs)
    report = glfuse.check(case.content, engine="drift", inputs=tmp_path, precision="fp32")
    assert {finding.code for finding in report.findings} == {"unsupported"}
