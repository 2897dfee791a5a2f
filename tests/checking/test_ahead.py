"""ML Drift runs while the reference and the other engines do, and no verdict depends on that."""

import signal
import socket
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import glfuse
from glfuse.base.cores import fewer_threads
from glfuse.checking import ahead, apart
from glfuse.engines.drift.session import DriftSession
from glfuse.engines.drift.worker import Worker
from glfuse.importers import open_model
from glfuse.request import Request
from glfuse.selftest.builder import options
from tests.support.drift_patterns import PATTERNS
from tests.support.quirks import sketched

RIGHT = sketched(lambda s: s.unary("TANH", s.convolution(s.input())))
WRONG, CRASHING = (sketched(PATTERNS[code][0][0]) for code in ("groups_ignored", "composite_crash"))


def watch_runs(monkeypatch):
    """From now on any model is run ahead. The list tells of each run whether it was."""
    monkeypatch.setattr(apart, "_FEWEST_OPERATORS", 0)
    monkeypatch.setattr(apart, "has_spare_core", lambda: True)
    runs, run = [], Worker.run

    def watched(*arguments):
        runs.append(threading.current_thread() is not threading.main_thread())
        return run(*arguments)

    monkeypatch.setattr(Worker, "run", watched)
    return runs


@pytest.mark.parametrize(
    ("case", "precision", "count"),
    [(RIGHT, None, 2), (RIGHT, "fp16", 1), (WRONG, None, 2), (CRASHING, None, 0)],
)
def test_the_report_is_the_same(case, precision, count, monkeypatch):
    choices = {"inputs": case.inputs, "engine": "drift", "precision": precision}
    wanted = glfuse.check(case.content, **choices)
    runs = watch_runs(monkeypatch)

    assert glfuse.check(case.content, **choices) == wanted
    assert sum(runs) == count


def rounding_layers(s):
    """Both ML Drift and LiteRT's interpreter round them otherwise than the reference."""
    builder, rng = s.builder, np.random.default_rng(1)
    steps = {"dtype": "int8", "quantization": (0.05, 0)}
    x = builder.op("QUANTIZE", [s.input((16, 64))], **steps)
    for _ in range(8):
        weights = builder.constant(
            rng.integers(-127, 127, (64, 64)), "int8", quantization=(2e-3, 0)
        )
        bias = builder.constant(np.zeros(64), "int32", quantization=(1e-4, 0))
        x = builder.op(
            "FULLY_CONNECTED", [x, weights, bias], x.shape, options("FullyConnected"), **steps
        )
    return builder.op("DEQUANTIZE", [x], dtype="float32")


def test_the_report_is_the_same_however_soon_the_run_ends(monkeypatch):
    case = sketched(rounding_layers)
    watch_runs(monkeypatch)
    reports = []
    for is_running in (True, False):
        monkeypatch.setattr(DriftSession, "is_running", is_running)
        reports.append(glfuse.check(case.content, inputs=case.inputs, engine="drift"))
    assert reports[0].warnings
    assert reports[0] == reports[1]


def test_no_thread_is_left(monkeypatch):
    watch_runs(monkeypatch)
    before = set(threading.enumerate())
    glfuse.check(RIGHT.content, engine="drift")
    assert set(threading.enumerate()) <= before


def test_numpy_gets_its_threads_back_whichever_call_ends_first():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = ExitStack(), ExitStack()
    with threadpool_limits(4, "blas"):
        for stack in (first, second):
            stack.enter_context(fewer_threads())
        first.close()
        assert threads() == {2}
        second.close()
        assert threads() == {4}


def test_a_default_timeout_of_sockets_does_no_harm():
    case = sketched(lambda s: s.unary("TANH", s.input((1, 256, 256, 8))))
    socket.setdefaulttimeout(30)
    try:
        assert glfuse.check(case.content, engine="drift", precision="fp32").ok
    finally:
        socket.setdefaulttimeout(None)


def test_a_repair_is_the_same(monkeypatch):
    wanted = glfuse.fix(WRONG.content, inputs=WRONG.inputs, engine="drift")
    runs = watch_runs(monkeypatch)

    assert glfuse.fix(WRONG.content, inputs=WRONG.inputs, engine="drift") == wanted
    assert sum(runs) == 4


def test_with_many_weights_the_engines_take_turns(monkeypatch):
    runs = watch_runs(monkeypatch)
    monkeypatch.setattr(ahead, "_MOST_WEIGHTS", 1)

    assert glfuse.check(RIGHT.content, engine="drift").ok
    assert runs == [False, False]


def test_other_inputs_get_a_run_of_their_own():
    file = open_model(RIGHT.content)
    model = file.operators()
    with closing(Request().named_engine("drift")) as engine:
        engine.run_ahead(file, model, [-x for x in RIGHT.inputs])
        with engine.load(file, model) as session:
            outputs = session.run(RIGHT.inputs)

    np.testing.assert_allclose(outputs, RIGHT.reference_outputs(), atol=1e-4)


def test_closing_ends_a_run_that_hangs():
    file = open_model(RIGHT.content)
    model, engine = file.operators(), Request().named_engine("drift")
    engine.self_test()
    child = engine.worker._child
    child._process.send_signal(signal.SIGSTOP)
    for precision in ("fp32", "fp16"):
        engine.at(precision).run_ahead(file, model, RIGHT.inputs)
    session = engine.load(file, model)
    while child.is_sound:
        assert session.is_running

    engine.close()

    assert not child.is_alive
    assert not session.is_running
