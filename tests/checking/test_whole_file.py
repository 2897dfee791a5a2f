"""With no options, every engine, precision and signature counts."""

import json

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType

import glfuse
from glfuse.importers import open_model
from glfuse.importers.samples import load_samples
from glfuse.importers.tflite import arithmetic
from glfuse.repair.evidence import evidence_from
from tests.support import cl_patterns
from tests.support.drift_patterns import PATTERNS, pad
from tests.support.files import pack, unpack
from tests.support.quirks import sketched
from tests.support.signatures import with_signatures

ON_GL = {"engine": "gl", "precision": "fp32"}
RIGHT = sketched(lambda s: s.unary("TANH", s.input((1, 4, 4, 4)))).content
WRONG_ON_GL = sketched(
    lambda s: s.op(
        "MEAN", [s.input((1, 72, 8, 4)), s.integers([1, 2])], (1, 1, 1, 4), "Reducer", keepDims=True
    )
).content
STOPS_GL = sketched(
    lambda s: s.op("TRANSPOSE", [s.input((1, 2, 3, 4)), s.integers([0, 2, 1, 3])], (1, 3, 2, 4))
).content
WRONG_ON_CL = sketched(cl_patterns.PATTERNS["mean_misplaced"][0][0]).content
WRONG_ON_DRIFT = sketched(PATTERNS["stride_ignored"][0][0]).content
STOPS_DRIFT = sketched(PATTERNS["matmul_same_operand"][0][0]).content
DIFFERENCE = sketched(
    lambda s: s.binary("SUB", s.unary("NEG", s.input((1, 2, 2, 4))), s.input((1, 2, 2, 4)))
).content


def places(findings):
    return [(found.code, found.engine, found.signature) for found in findings]


@pytest.mark.parametrize(
    ("content", "code", "engine"),
    [(WRONG_ON_CL, "mean_misplaced", "cl"), (WRONG_ON_DRIFT, "stride_ignored", "drift")],
    ids=["cl", "drift"],
)
def test_a_fault_of_one_engine_alone_is_a_finding(content, code, engine):
    assert places(glfuse.check(content).findings) == [(code, engine, None)]


@pytest.mark.parametrize(
    ("choice", "engine", "is_ok"),
    [
        ({}, "all", True),
        ({"device": "mali"}, "all", True),
        ({"engine": "all"}, "all", False),
        ({"engine": "drift,gl"}, "all", False),
        ({"engine": "gl"}, "gl", False),
        ({"fusion": "delegate"}, "gl", False),
        ({"switch_off": ["inline"]}, "gl", False),
    ],
)
def test_what_keeps_a_model_off_gl_is_a_finding_only_if_gl_was_chosen(choice, engine, is_ok):
    report = glfuse.check(STOPS_GL, precision="fp32", **choice)
    assert (report.engine, report.ok) == (engine, is_ok)
    assert [(blocker.name, blocker.blocks) for blocker in report.blockers] == [
        ("TRANSPOSE", "stops")
    ]


def test_the_report_says_what_applications_make_of_an_operator_on_the_cpu(glfuse_cli, tmp_path):
    case = sketched(lambda s: pad(s, s.unary("TANH", s.input((1, 4))), [(0, 0), (1, 1)]))
    (tmp_path / "model").write_bytes(case.content)
    done = glfuse_cli("check", tmp_path / "model", "--precision=fp32", "--verbose")
    text = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert "asks for the GPU alone refuses" in text
    assert "MediaPipe" in text


def test_an_engine_that_does_not_exist_is_refused():
    with pytest.raises(glfuse.InputError, match="engine must be one of gl, cl, drift, not 'metal'"):
        glfuse.check(RIGHT, engine="gl,metal")


@pytest.mark.parametrize("names", ["all,all", "all ", "gl,", ["gl", "drift"]])
def test_no_spelling_of_engines_chooses_one_in_silence(names):
    with pytest.raises(glfuse.InputError, match="engine"):
        glfuse.check(RIGHT, engine=names)


def test_a_fault_in_any_signature_is_found_and_repaired():
    content = with_signatures(first=RIGHT, second=WRONG_ON_GL, third=WRONG_ON_DRIFT)
    assert places(glfuse.check(content).findings) == [
        ("tiled_mean", "gl", "second"),
        ("stride_ignored", "drift", "third"),
    ]
    assert glfuse.check(content, signature="first").ok

    repair = glfuse.fix(content, precision="fp32")

    assert [change.signature for change in repair.changes] == ["second", "third"]
    assert open_model(repair.content).reader.other_signatures == ("second", "third")
    assert glfuse.check(repair.content, precision="fp32").ok


@pytest.mark.parametrize("signature", [None, "first"])
def test_a_signature_that_stops_the_engine_stops_the_file(signature):
    content = with_signatures(first=RIGHT, second=STOPS_GL)
    report = glfuse.check(content, signature=signature, **ON_GL)
    assert [(found.code, found.signature) for found in report.findings] == [
        ("unsupported", "second")
    ]
    assert (report.partition.starts, report.outputs[0].status) == (False, "not run")
    assert all(row.verdict == "failed" and not row.partition.starts for row in report.engines)


def test_a_crash_in_one_signature_is_not_blamed_on_another():
    content = with_signatures(first=RIGHT, second=STOPS_DRIFT)
    report = glfuse.check(content, engine="drift", precision="fp32")
    assert places(report.findings) == [("matmul_same_operand", "drift", "second")]
    assert [row.verdict for row in report.engines] == ["failed", "failed"]


@pytest.mark.parametrize(
    ("second", "engine", "code"),
    [(STOPS_GL, "gl", "unsupported"), (STOPS_DRIFT, "drift", "matmul_same_operand")],
    ids=["gl", "drift"],
)
def test_a_signature_that_was_not_asked_for_may_stop_the_engine(second, engine, code):
    content = with_signatures(first=RIGHT, second=second)
    choice = {"signature": "first", "engine": engine, "precision": "fp32"}
    report, repair = glfuse.check(content, **choice), glfuse.fix(content, **choice)
    for findings in (report.findings, repair.unrepaired):
        assert [(found.code, found.signature) for found in findings] == [(code, "second")]
    assert "these signatures were not run: 'second'" in report.notes


def test_a_capture_does_not_keep_other_signatures_from_the_engines(tmp_path):
    x = np.random.default_rng(0).random((1, 4, 4, 4), np.float32)
    np.savez(tmp_path / "phone.npz", arg0=x, out0=np.tanh(x))
    content = with_signatures(first=RIGHT, second=WRONG_ON_GL)
    report = glfuse.check(content, engine="all", captured=tmp_path / "phone.npz")
    assert places(report.findings) == [("tiled_mean", "gl", "second")]


@pytest.mark.parametrize("told", [{"on_gpu": 0}, {"on_gpu": 1, "on_cpu": 1}, {"declined": "TANH"}])
def test_a_capture_that_tells_of_the_cpu_is_a_finding(told, tmp_path):
    x = np.random.default_rng(0).random((1, 4, 4, 4), np.float32)
    np.savez(tmp_path / "phone.npz", arg0=x, out0=np.tanh(x), **told)
    report = glfuse.check(RIGHT, captured=tmp_path / "phone.npz")
    assert [(found.code, found.blocks) for found in report.findings] == [("unsupported", "on_cpu")]


def test_a_signature_of_strings_does_not_end_the_check():
    root = unpack(with_signatures(first=WRONG_ON_GL, second=RIGHT))
    for tensor in root.subgraphs[1].tensors:
        tensor.type = TensorType.STRING
    report = glfuse.check(pack(root), **ON_GL)
    assert [(found.code, found.signature) for found in report.findings] == [
        ("tiled_mean", "first"),
        ("unsupported", "second"),
    ]


def test_a_second_signature_is_compared_with_litert(monkeypatch):
    content = with_signatures(first=RIGHT, second=DIFFERENCE)
    report = glfuse.check(content, signature="second", **ON_GL)
    assert (report.ok, report.litert_error < 1e-6, report.notes[1:]) == (True, True, ())
    monkeypatch.setitem(arithmetic._RENAMED, "NEG", "abs")
    (finding,) = glfuse.check(content, **ON_GL).findings
    assert (finding.code, finding.operator, finding.signature) == (
        "reference_mismatch",
        0,
        "second",
    )


def test_inputs_go_to_the_signatures_that_they_fit(tmp_path):
    content = with_signatures(first=RIGHT, second=DIFFERENCE, third=WRONG_ON_GL)
    x = np.random.default_rng(0).random((1, 4, 4, 4), np.float32)
    np.savez(tmp_path / "a.npz", first_in0=x)
    np.savez(tmp_path / "b.npz", second_in0=x[:, :2, :2], second_in1=x[:, 2:, 2:])

    report = glfuse.check(content, inputs=tmp_path, **ON_GL)

    assert report.inputs[:2] == (f"first: {tmp_path / 'a.npz'}", f"second: {tmp_path / 'b.npz'}")
    assert report.inputs[2].startswith("third: random")
    assert "the given inputs do not fit 'third', which had random ones" in report.notes
    np.save(tmp_path / "c.npy", np.zeros(7, np.float32))
    with pytest.raises(glfuse.InputError, match=r"no signature takes these inputs.*c\.npy"):
        glfuse.check(content, inputs=tmp_path, **ON_GL)


def test_a_capture_belongs_to_the_signature_that_it_fits(tmp_path):
    content = with_signatures(first=RIGHT, second=WRONG_ON_GL)
    x = np.random.default_rng(0).random((1, 72, 8, 4), np.float32)
    np.savez(tmp_path / "phone.npz", arg0=x, out0=x.mean((1, 2)))
    report = glfuse.check(content, captured=tmp_path / "phone.npz")
    assert (report.ok, report.signature) == (True, "second")


def test_reduce_diff_and_explain_reach_a_second_signature(glfuse_cli, tmp_path):
    old, new = tmp_path / "old.tflite", tmp_path / "new.tflite"
    old.write_bytes(with_signatures(first=RIGHT, second=WRONG_ON_GL))
    new.write_bytes(glfuse.fix(old, **ON_GL).content)
    assert "still show tiled_mean" in glfuse_cli("reduce", old, "-o", tmp_path / "case").stdout
    lines = json.loads(glfuse_cli("diff", old, new, "--json").stdout)["differences"]
    assert (lines[0], "finding gone: tiled_mean at operator 0" in lines) == (
        "signature: second",
        True,
    )
    done = glfuse_cli("explain", old, "--fixed", new, "--runs=0", "-o", tmp_path / "page.html")
    assert (done.returncode, "1 finding" in done.stdout) == (0, True)


def test_reduce_takes_a_finding_of_fp16(glfuse_cli, tmp_path):
    case = sketched(lambda s: s.pool(s.unary("SQUARE", s.binary("MUL", s.pool(s.input()), 1e3))))
    (tmp_path / "model").write_bytes(case.content)
    done = glfuse_cli("reduce", tmp_path / "model", "--engine=gl", "-o", tmp_path / "case")
    assert "still show fp16_overflow" in done.stdout
    assert "--precision fp16" in (tmp_path / "case" / "report.md").read_text()


def lookup_and_layer(s):
    operands = [s.builder.input((3,), "int32"), s.builder.constant(np.eye(8, 4))]
    rows = s.builder.op("EMBEDDING_LOOKUP", operands, (3, 4), dtype="float32")
    return s.op("FULLY_CONNECTED", [rows, s.builder.constant(np.eye(4))], (3, 4), "FullyConnected")


def test_plain_fix_does_not_trade_a_warning_on_gl_for_a_finding_on_ml_drift():
    content = sketched(lookup_and_layer).content
    repair = glfuse.fix(content)
    assert repair.content == content
    assert [left.engine for left in repair.unrepaired] == ["cl"]


def test_fix_draws_an_integer_mask_again_as_zeros_and_ones():
    def draw(s):
        mask = s.builder.op("CAST", [s.builder.input((1, 4, 4, 4), "int32")], dtype="float32")
        return s.unary("SQRT", s.binary("SUB", s.builder.constant(1.0), mask))

    file = open_model(sketched(draw).content)
    (given,) = load_samples(file)
    assert given.arrays[0].max() > 1
    assert evidence_from(file, [given], are_random=True).samples[0].arrays[0].max() == 1
