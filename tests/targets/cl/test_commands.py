"""`--engine cl` in the commands beside `check`, and its repairs beyond their samples."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import glfuse
from glfuse.importers import open_model
from glfuse.targets.planner import rewrites
from tests.support.cl_answers import FAULTY
from tests.support.cl_patterns import PATTERNS, low_logits, product
from tests.support.quirks import sketched

ON_CL = {"engine": "cl", "precision": "fp32"}


@pytest.fixture
def saved(tmp_path):
    def save(name):
        case = FAULTY[f"{name}-faulty-0"]()
        (model := tmp_path / "model.tflite").write_bytes(case.content)
        np.savez(inputs := tmp_path / "inputs.npz", *case.inputs)
        return model, "--inputs", inputs, "--engine=cl"

    return save


def names_in(content):
    return [operator.origin.name for operator in open_model(content).operators().file_operators]


def test_fuse_shows_its_links_and_hazards_without_a_driver(saved, glfuse_cli, no_opengl):
    model, *_ = saved("linked_without_batch")
    plan = json.loads(glfuse_cli("fuse", model, "--engine=cl", "--json").stdout)
    assert [dispatch["linked"] for dispatch in plan["dispatches"]] == [["add"]]
    assert [hazard["code"] for hazard in plan["hazards"]] == ["linked_without_batch"]


def test_reduce_and_explain_take_it(saved, glfuse_cli, tmp_path):
    words = *saved("pad_merged_into_pool"), "--precision=fp32"
    assert glfuse_cli("reduce", *words, "-o", tmp_path / "case").returncode == 0
    (reduced,) = (tmp_path / "case").glob("*.tflite")
    assert [f.code for f in glfuse.check(reduced, **ON_CL).findings] == ["pad_merged_into_pool"]
    done = glfuse_cli("explain", *words, "--compare=cl", "--runs=0", "-o", tmp_path / "page.html")
    assert "1 finding" in done.stdout


def test_a_capture_with_its_very_numbers_is_put_down_to_its_fault(tmp_path):
    case = FAULTY["matmul_transpose_ignored-faulty-0"]()
    np.savez(capture := tmp_path / "phone.npz", out0=case.inputs[0] @ case.inputs[1])
    (finding,) = glfuse.check(case.content, inputs=case.inputs, captured=capture).findings
    assert finding.code == "matmul_transpose_ignored"
    assert "OpenCL back end gives these very numbers" in finding.message


def test_a_capture_of_stale_memory_gets_a_pointer_and_no_cause(tmp_path):
    case = FAULTY["mean_misplaced-faulty-0"]()
    np.savez(capture := tmp_path / "phone.npz", out0=np.full((1, 4, 4), 7, np.float32))
    (finding,) = glfuse.check(case.content, inputs=case.inputs, captured=capture).findings
    assert finding.code == "mismatch"
    assert "`check --engine cl` finds mean_misplaced at MEAN #0" in finding.message


def test_a_reshape_of_a_repair_follows_a_dynamic_batch():
    def draw(s):
        result = PATTERNS["mean_misplaced"][0][0](s)
        s.builder.graph.tensors[s.builder.graph.inputs[0]].shapeSignature = [-1, 4, 4, 4]
        return result

    repair = glfuse.fix(sketched(draw).content, **ON_CL)

    interpreter = Interpreter(model_content=repair.content)
    x, index = np.random.default_rng(0).random((3, 4, 4, 4), np.float32), 0
    interpreter.resize_tensor_input(index, x.shape, strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x)
    interpreter.invoke()
    result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert names_in(repair.content) == ["MEAN", "RESHAPE"]
    np.testing.assert_allclose(result, x.mean(3), rtol=1e-6)


def test_one_query_is_transposed_in_place_of_all_its_keys():
    def draw(s):
        return product(s, s.input((1, 2, 1, 8)), s.input((1, 2, 7, 8)), (1, 2, 1, 7), adjY=True)

    repair = glfuse.fix(sketched(draw).content, **ON_CL)
    assert (names_in(repair.content), repair.unrepaired) == (
        ["RESHAPE", "BATCH_MATMUL", "RESHAPE"],
        (),
    )


@pytest.mark.parametrize(("divisor", "has_condition"), [(0.1, True), (0.25, False)])
def test_a_floor_division_states_where_it_can_differ(divisor, has_condition):
    case = sketched(lambda s: s.op("FLOOR_DIV", [s.input(), s.builder.constant(divisor)]))
    (change,) = glfuse.fix(case.content, **ON_CL).changes
    assert (change.condition is not None) == has_condition


def test_a_comparison_gets_a_form_that_all_three_engines_run():
    """`gl` has no comparisons, and `cl` no FLOOR."""

    def draw(s):
        is_below = s.builder.op("LESS", [s.input(), s.builder.constant(0.25)], dtype="bool")
        return s.unary("SIN", s.unary("CAST", is_below))

    repair = glfuse.fix(sketched(draw).content, engine="all", precision="fp32")
    assert {(row.after.verdict, row.after.on_cpu) for row in repair.verdicts} == {("right", 0)}


def test_an_output_that_nothing_writes_is_a_finding_even_without_a_hazard(monkeypatch):
    def silently(graph, trace, split, join):
        trace.lost_outputs.update(join.inputs)

    monkeypatch.setattr(rewrites, "_note_merged_pieces", silently)
    report = glfuse.check(FAULTY["split_halves_merged-faulty-2"]().content, **ON_CL)
    assert [finding.code for finding in report.findings] == ["mismatch"]


def test_a_cumsum_stops_it_only_in_fp16_and_is_written_out():
    case = sketched(lambda s: s.op("CUMSUM", [s.input(), s.integers(2)], kind="Cumsum"))
    report = glfuse.check(case.content, engine="cl")
    (finding,) = report.findings
    assert (finding.code, finding.precision) == ("cumsum_in_halves", "fp16")
    assert any("middle precision" in note for note in report.notes)

    repair = glfuse.fix(case.content, engine="cl")
    assert "CUMSUM" not in names_in(repair.content)
    assert {(row.after.verdict, row.after.on_cpu) for row in repair.verdicts} == {("right", 0)}


@pytest.mark.parametrize(("depth", "codes"), [(8, []), (20, ["softmax_spare_lanes"])])
def test_low_logits_before_a_layer_fail_only_in_fp16_and_are_repaired(depth, codes):
    case = sketched(lambda s: s.convolution(low_logits(s, (1, 1, 3, 6), depth)))

    report = glfuse.check(case.content, inputs=case.inputs, engine="cl")
    repair = glfuse.fix(case.content, inputs=case.inputs, engine="cl")

    assert [(found.code, found.precision) for found in report.findings] == [
        (code, "fp16") for code in codes
    ]
    assert ([change.code for change in repair.changes], repair.unrepaired) == (codes, ())
