"""An engine that only runs models is enough for every command."""

import gc
import os
import signal
from dataclasses import dataclass

import numpy as np
import pytest

import glfuse
from glfuse.checking.check import check_model
from glfuse.engines import cpu
from glfuse.engines.cpu import CpuEngine
from glfuse.engines.engine import Engine, Session
from glfuse.importers import open_model
from glfuse.importers.samples import load_samples
from glfuse.ir.options import PlanOptions
from glfuse.reference import evaluate
from glfuse.repair.reduce import reduce_model
from glfuse.tuning.timing import time_engines
from tests.support.quirks import sketched
from tests.support.reported import model_of

MODEL = sketched(lambda s: s.unary("TANH", s.unary("SIN", s.unary("NEG", s.input())))).content


@dataclass(frozen=True)
class DoublesSines(Engine):
    name = title = "toy"

    def load(self, file, model, progress=None):
        graph = model.graph
        sines = {node.output for node in graph if node.label == "sin"}

        class Toy(Session):
            def run(self, inputs):
                values = evaluate(graph, inputs, adjust=lambda t, x: 2 * x if t in sines else x)
                return [tensor.from_values(values[tensor]) for tensor in graph.outputs]

        return Toy()


def test_a_new_engine_is_checked_reduced_and_timed():
    engine, file = DoublesSines(PlanOptions()), open_model(MODEL)
    samples = load_samples(file)

    checked = check_model(engine, file, samples)

    (finding,) = checked.report.findings
    assert (checked.report.engine, finding.code) == ("toy", "mismatch")
    reduction = reduce_model(engine, file, checked, finding)
    assert [operator.origin.name for operator in reduction.operators] == ["SIN"]
    timings = time_engines({"toy": engine, "cpu": CpuEngine()}, file, samples[0], 2, 0)
    assert list(timings.modes) == ["toy", "cpu"]


def test_the_cpu_is_an_engine_like_any_other():
    file = open_model(MODEL)
    report = check_model(CpuEngine(), file, load_samples(file)).report
    assert (report.ok, report.partition.on_gpu, report.partition.on_cpu) == (True, 0, 3)


def test_a_crash_and_a_hang_of_the_cpu_are_refusals(monkeypatch):
    file = open_model(MODEL)
    monkeypatch.setattr(cpu, "_SECONDS", 0.5)
    for cause, complaint in ((signal.SIGSEGV, "it crashed: Segm"), (signal.SIGSTOP, "took over")):
        with CpuEngine().load(file, file.model()) as session:
            os.kill(session._child._process.pid, cause)
            with pytest.raises(glfuse.DelegateError, match=complaint):
                session.run(load_samples(file)[0].arrays)


def test_the_library_leaves_the_collector_alone(monkeypatch):
    for name in ("disable", "enable", "freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *_: pytest.fail("the collector was touched"))
    assert glfuse.check(MODEL, "tuned").ok
    assert glfuse.compile(MODEL)(np.ones((1, 2, 2, 3), np.float32))[0].shape == (1, 2, 2, 3)


def test_without_opengl_fuse_says_what_it_planned_for(glfuse_cli, no_opengl):
    done = glfuse_cli("fuse", model_of("residual_block"), "--fusion=tuned", "--json")
    assert done.returncode == 0
    assert "hardware GPU" in done.stderr
    assert "hardware GPU" in done.stdout


@pytest.mark.parametrize(
    ("fusion", "last"), [("delegate", "count_buffers"), ("none", "fusion"), ("tuned", "fusion")]
)
@pytest.mark.parametrize(
    "model", [model_of("residual_block"), "max_relu_add"], ids=["file", "graph"]
)
def test_a_modes_passes_are_printed_in_order(model, fusion, last, glfuse_cli):
    lines = glfuse_cli("fuse", model, "--fusion", fusion, "--passes").stdout.splitlines()
    names = [line.partition(":")[0] for line in lines if ":" in line]
    assert (names[-1], "kernels" in names) == (last, True)
