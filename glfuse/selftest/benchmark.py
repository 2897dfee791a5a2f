"""Times a few networks on a driver and on XNNPACK. Only right results get a time."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ai_edge_litert.interpreter import Interpreter

from glfuse import reference
from glfuse.base.progress import Progress, silent
from glfuse.engines.shaders import ShaderSession
from glfuse.ir.layout import Array
from glfuse.ir.options import PlanOptions
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.runtime.context import Context
from glfuse.selftest.case import Case
from glfuse.selftest.case_runs import AFTER_RESET, Status, described, why_unfit
from glfuse.selftest.networks import NETWORKS

XNNPACK = "XNNPACK"  # on one thread of the CPU

_MODES = ("tuned", "fp32"), ("tuned", "fp16"), ("delegate", "fp32"), (XNNPACK, "fp32")
_LEAST_RUNS, _MOST_RUNS = 5, 200
_SECONDS = 1.0  # for each network in each mode


@dataclass(frozen=True)
class Measurement:
    network: str
    mode: str
    precision: str
    status: Status
    reason: str = ""  # unless it passed
    error: float | None = None  # as a share of the reference's largest magnitude
    median_ms: float | None = None  # from the host's inputs to the host's outputs
    runs: int = 0

    @property
    def blames_driver(self) -> bool:
        return self.status == "failed" and self.mode != XNNPACK

    def __str__(self) -> str:
        return f"{self.network} ({self.mode}, {self.precision}): {self.reason or self.status}"


def run_benchmark(context: Context, progress: Progress = silent) -> list[Measurement]:
    measurements = []
    for name in progress(list(NETWORKS), "benchmark"):
        case = NETWORKS[name]()
        graph = case.model().graph
        values = reference.evaluate(graph, case.inputs)
        expected = [values[tensor] for tensor in graph.outputs]
        for mode, precision in _MODES:
            row = partial(Measurement, name, mode, precision)
            try:
                measurements.append(_measure(context, case, expected, mode, precision, row))
            except Exception as error:  # whatever a driver provokes, the report is still wanted
                measurements.append(row("failed", described(error)))
    return measurements


def _measure(
    context: Context,
    case: Case,
    expected: Sequence[Array],
    mode: str,
    precision: str,
    row: Callable[..., Measurement],
) -> Measurement:
    tolerance = TOLERANCES[precision]
    if mode == XNNPACK:
        return _timed(_on_xnnpack(case), expected, tolerance, row)
    if context.is_lost:
        return row("not run", AFTER_RESET)
    options = PlanOptions(mode, precision=precision)
    with ShaderSession(context, case.model(), options, silent) as session:
        if mode == "delegate" and (reason := why_unfit(session)):
            return row("not run", reason)
        return _timed(partial(session.run, case.inputs), expected, tolerance, row)


def _timed(
    run: Callable[[], list[Array]],
    expected: Sequence[Array],
    tolerance: float,
    row: Callable[..., Measurement],
) -> Measurement:
    """The first run compiles, and is not timed. Its results are judged, and those of the last."""
    first = last = run()
    seconds: list[float] = []
    while len(seconds) < _LEAST_RUNS or (len(seconds) < _MOST_RUNS and sum(seconds) < _SECONDS):
        start = time.perf_counter()
        last = run()
        seconds.append(time.perf_counter() - start)
    pairs = (pair for outputs in (first, last) for pair in zip(outputs, expected, strict=True))
    error = max(error_of(got, wanted) for got, wanted in pairs)
    if error > tolerance:
        return row("failed", f"its error is {error:.2g}, and the tolerance {tolerance:g}")
    return row("passed", "", error, 1e3 * statistics.median(seconds), len(seconds))


def _on_xnnpack(case: Case) -> Callable[[], list[Array]]:
    interpreter = Interpreter(model_content=case.content, num_threads=1)  # XNNPACK is its default
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run() -> list[Array]:
        for detail, x in zip(inputs, case.inputs, strict=True):
            interpreter.set_tensor(detail["index"], x)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in outputs]

    return run
