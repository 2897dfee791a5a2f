from dataclasses import replace

import numpy as np
import pytest

import glfuse
from benchmarks.real_models import Network, bert, vit_ti
from glfuse.importers import open_module
from glfuse.ir.graph import Origin
from glfuse.module.dequantizing import dequantized
from glfuse.module.reader import read_module
from glfuse.module.writer import write_module
from glfuse.repair import lowering
from glfuse.rewriting.lowering import Lowered, Rewritten, lower
from glfuse.selftest.builder import options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import control
from tests.support.files import pack, unpack
from tests.support.outputs import assert_outputs_match

ON_GL = {"engine": "gl", "precision": "fp32"}


def mean_of_rows():
    net = Network()
    mean = net.reduce("MEAN", net.dense(net.input((1, 6, 8)), 8), 2, keeps=True)
    return net.build(net.op("SIN", [mean]))


def test_attention_ends_up_wholly_on_the_gpu_and_its_costs_are_told():
    content = vit_ti(side=32, layers=1, width=12)
    case = Case(content, [np.random.default_rng(1).random((1, 32, 32, 3), np.float32)])

    repair = glfuse.fix(content, **ON_GL)

    assert (repair.unrepaired, repair.partition.on_cpu) == ((), 0)
    with glfuse.compile(repair.content, "delegate") as program:
        assert_outputs_match(case, program(*case.inputs), case.litert_outputs(), 1e-3)
    names = {
        operator.origin.position: operator.origin.name for operator in case.model().file_operators
    }
    assert all(names[change.operator] == change.name for change in repair.changes)
    assert repair.file_bytes == (len(content), len(repair.content))
    assert 0 < repair.multiply_adds[0] < repair.multiply_adds[1]
    assert 0 < repair.bytes_moved[0] < repair.bytes_moved[1]
    before, after = repair.dispatches
    assert sum(change.dispatches for change in repair.changes) == after - before


def test_a_head_that_stays_on_the_cpu_is_explained_and_the_model_is_written(glfuse_cli, tmp_path):
    (tmp_path / "model").write_bytes(bert(tokens=4, layers=1, width=12, words=9))
    words = "--engine=gl", "--precision=fp32", "--verbose", "-o", tmp_path / "fixed"

    done = glfuse_cli("fix", tmp_path / "model", *words)

    assert (done.returncode, (tmp_path / "fixed").exists()) == (1, True)
    assert "not repaired: unsupported at operator 3" in done.stdout
    assert "Why it is left: it looks values up" in done.stdout
    assert "`glfuse fix` tries" not in done.stdout
    assert done.stdout.count("MEAN, unsupported") <= 2 < done.stdout.count("\n")


def boxes_and_scores():
    net = Network()
    x = net.input((1, 6, 4))
    boxes = net.binary("MUL", net.reduce("MEAN", x, 2, keeps=True), 640)
    return net.build(net.join([boxes, net.op("LOGISTIC", [net.dense(x, 8)])]))


@pytest.mark.parametrize("build", [mean_of_rows, boxes_and_scores])
def test_a_lowering_that_changes_the_result_is_not_used(build, monkeypatch):
    """A detector's scores are a hundredth of its boxes, and must count all the same."""

    def slightly_off(*arguments):
        lowered = lower(*arguments)
        root = unpack(write_module(lowered.module))
        vectors = (t for t in root.subgraphs[0].tensors if list(t.shape) == [8])
        bias = root.buffers[[t.buffer for t in vectors if t.buffer][-1]]
        bias.data = (bias.data.view(np.float32) + np.float32(3e-4)).view(np.uint8)
        return replace(lowered, module=read_module(pack(root)))

    monkeypatch.setattr(lowering, "lower", slightly_off)
    repair = glfuse.fix(content := build(), **ON_GL)
    assert (repair.content, bool(repair.unrepaired)) == (content, True)
    assert "lowering failed its verification" in repair.notes[0]


def test_weights_that_become_floats_are_judged_by_what_quantization_explains(monkeypatch):
    def in_floats(*arguments):
        lowered = lower(*arguments)
        model = open_module(lowered.module).operators()
        return replace(lowered, module=dequantized(lowered.module, model))

    monkeypatch.setattr(lowering, "lower", in_floats)
    net = Network()
    weights = net.constant(net.rng.integers(-127, 128, (8, 32)), "int8", quantization=(0.01, 0))
    table = options("FullyConnected", asymmetricQuantizeInputs=True)
    y = net.op("FULLY_CONNECTED", [net.input((1, 32)), weights, None], (1, 8), table, version=12)

    repair = glfuse.fix(net.build(net.op("SIN", [y])), **ON_GL)

    assert (repair.unrepaired, 1e-4 < repair.cpu_error < 0.05) == ((), True)
    assert "quantization" in repair.notes[0]


def test_a_model_that_ml_drift_takes_whole_is_not_lowered_for_it():
    content = mean_of_rows()
    assert glfuse.fix(content, engine="drift", precision="fp32").content == content


def test_a_lowering_that_only_a_later_run_shows_to_be_wrong_is_not_used(monkeypatch):
    def decaying_sum(decay):
        net = Network()
        variable, x = control.initialized(net, np.zeros(control.ROW)), net.input(control.ROW)
        total = net.binary("ADD", net.binary("MUL", control.read(net, variable), decay), x)
        control.assign(net, variable, total)
        return net.build(net.op("SIN", [total]))

    def forgetful(module, model, *others):
        positions = tuple(range(len(model.file_operators)))
        rewrite = Rewritten(Origin(0, "CALL_ONCE"), "spoilt it")
        return Lowered(read_module(decaying_sum(0.5)), positions, [rewrite], {})

    monkeypatch.setattr(lowering, "lower", forgetful)
    repair = glfuse.fix(content := decaying_sum(0.9), **ON_GL)
    assert "once its variables hold values" in repair.notes[0]
    assert [change.code for change in repair.changes] == ["output_fused_away"]
    ones = np.ones(control.ROW, np.float32)
    with glfuse.compile(content) as before, glfuse.compile(repair.content) as after:
        for _ in range(3):
            np.testing.assert_allclose(after(ones)[0], before(ones)[0], rtol=1e-5)
