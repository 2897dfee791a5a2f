"""The smallest change, never for the worse, and a verdict at the end."""

import numpy as np

import glfuse
from benchmarks.real_models import vit_ti
from glfuse.importers import open_model
from glfuse.repair import fix as fixing
from glfuse.rewriting.lowering import Goal, lower
from glfuse.selftest.builder import options
from glfuse.targets import TARGETS
from tests.support.drift_patterns import int8_convolution
from tests.support.quirks import sketched

IN_FP32 = {"precision": "fp32"}


def names_in(content):
    return [operator.origin.name for operator in open_model(content).operators().file_operators]


def standings(repair):
    return {row.engine: (row.before, row.after) for row in repair.verdicts}


def attention(s):
    x = s.input((1, 2, 6, 8))
    keys = s.op("TRANSPOSE", [x, s.integers([0, 1, 3, 2])], (1, 2, 8, 6))
    scores = s.op("BATCH_MATMUL", [x, keys], (1, 2, 6, 6), "BatchMatMul")
    return s.op("SOFTMAX", [scores], kind="Softmax", beta=1.0)


def test_a_model_that_needs_nothing_is_left_alone_though_gl_lacks_its_attention(
    glfuse_cli, tmp_path
):
    (model := tmp_path / "model").write_bytes(sketched(attention).content)

    done = glfuse_cli("fix", model, "-o", tmp_path / "fixed")

    assert (done.returncode, (tmp_path / "fixed").read_bytes()) == (0, model.read_bytes())
    assert "The model is left alone" in done.stdout
    assert "It does not start on gl; `--engine all`" in done.stdout
    rows = [line.split() for line in done.stdout.splitlines() if line.lstrip().startswith("drift")]
    assert rows == [
        ["drift", precision, "right", "3", "+", "0", "right", "3", "+", "0", "1.00x"]
        for precision in ("fp32", "fp16")
    ]


def test_plain_fix_keeps_attention_and_only_a_named_gl_spreads_it_out():
    content = vit_ti(side=32, layers=1, width=12)

    plain, for_all = (glfuse.fix(content, engine=engine, **IN_FP32) for engine in (None, "all"))

    assert names_in(plain.content).count("BATCH_MATMUL") == names_in(content).count("BATCH_MATMUL")
    assert (plain.unrepaired, plain.bytes_moved[1] < 1.05 * plain.bytes_moved[0]) == ((), True)
    assert "BATCH_MATMUL" not in names_in(for_all.content)
    before, after = standings(for_all)["gl"]
    assert (before.verdict, after.verdict, after.on_cpu) == ("does not start", "right", 0)


def test_neighbouring_repairs_leave_no_reshapes_that_undo_each_other():
    def residual_of_rows(s):
        x = s.input((1, 6, 8))
        rows = s.op("FULLY_CONNECTED", [x, s.constant((8, 8))], (6, 8), "FullyConnected")
        return s.op("ADD", [rows, x], (1, 6, 8), "Add")

    repair = glfuse.fix(sketched(residual_of_rows).content, engine="cl", **IN_FP32)

    assert {change.code for change in repair.changes} == {"unsupported", "implicit_flatten"}
    assert (names_in(repair.content), repair.unrepaired) == (["FULLY_CONNECTED", "ADD"], ())


def test_a_repair_for_gl_that_would_cost_the_others_operators_is_not_made():
    content = sketched(lambda s: s.unary("TANH", s.input((2, 3, 3, 4)))).content

    repair = glfuse.fix(content, **IN_FP32)

    (left,) = repair.unrepaired
    assert (left.code, repair.content, repair.is_usable) == ("batch_ignored", content, False)
    assert "more operators to the CPU on cl" in left.why_left
    assert glfuse.fix(content, engine="gl", **IN_FP32).changes


def test_a_lowering_for_ml_drift_does_not_stop_a_gl_that_ran():
    def draw(s):
        x = s.reshape(s.convolution(s.convolution(s.input((1, 4, 4, 4)))), (1, 4, 4, 2, 2))
        mean = s.op("MEAN", [x, s.integers([4])], (1, 4, 4, 2, 1), "Reducer", keepDims=True)
        return s.reshape(mean, (1, 4, 4, 2))

    repair = glfuse.fix(sketched(draw).content, **IN_FP32)

    for before, after in standings(repair).values():
        assert (before.on_cpu, after.verdict, after.on_cpu) == (3, "right", 0)


def test_a_rewrite_that_only_moves_work_onto_the_gpu_must_pay():
    def draw(s):
        x = s.convolution(s.input((1, 256, 256, 4)), channels=16)
        x = s.op("REVERSE_V2", [x, s.integers([1])])
        table = options("ArgMax", outputType=2)
        sums = s.op("CUMSUM", [s.reshape(x, (1, 256, 256, 4, 4)), s.integers(1)], kind="Cumsum")
        return s.builder.op("ARG_MAX", [sums, s.integers(4)], (1, 256, 256, 4), table, "int32")

    file = open_model(sketched(draw).content)
    assert lower(file.module, file.operators(), Goal([TARGETS["gl"]])).rewrites

    repair = glfuse.fix(file.content, engine="gl", **IN_FP32)

    assert (repair.changes, repair.content) == ((), file.content)
    assert any("times as much" in left.why_left for left in repair.unrepaired)


def test_repairs_that_a_run_shows_to_do_harm_are_dropped(monkeypatch):
    def draw(slope):
        return lambda s: s.op("LEAKY_RELU", [s.input()], kind="LeakyRelu", alpha=slope)

    def harmful(start):
        wrong = open_model(sketched(draw(3.0)).content).module
        return type(start)(start.draft.followed_by(wrong, [0]))

    monkeypatch.setattr(fixing, "repaired", harmful)
    repair = glfuse.fix(
        content := sketched(draw(0.5)).content,
        engine="gl",
        inputs=[-np.ones((1, 2, 2, 3), np.float32)],
        **IN_FP32,
    )
    assert (repair.content, repair.unrepaired) == (content, ())
    assert "would make the model wrong on gl" in repair.notes[0]


def test_a_model_whose_output_is_not_finite_is_not_called_repaired(glfuse_cli, tmp_path):
    case = sketched(lambda s: s.unary("LOG", s.pool(s.pad(s.input(), rows=(1, 1)))))
    (tmp_path / "model").write_bytes(case.content)
    np.save(tmp_path / "x.npy", -np.abs(case.inputs[0]))
    words = "--engine=gl", "--inputs", tmp_path / "x.npy", "-o", tmp_path / "fixed"

    done = glfuse_cli("fix", tmp_path / "model", *words)

    assert (done.returncode, "is not finite, on the CPU too" in done.stdout) == (1, True)
    assert "is right" not in done.stdout


def test_a_large_strided_layer_with_int8_weights_gets_no_more_work():
    case = sketched(lambda s: int8_convolution(s, s.input((1, 64, 64, 256)), stride=2))

    repair = glfuse.fix(case.content, inputs=case.inputs, engine="drift", precision="fp32")

    (change,) = repair.changes
    assert (change.code, repair.unrepaired) == ("stride_ignored", ())
    assert "finer steps" in change.condition
    assert repair.multiply_adds[1] == repair.multiply_adds[0]
