"""Times whole runs and single dispatches."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from glfuse.base.errors import DelegateError
from glfuse.base.progress import Progress, silent
from glfuse.engines.modes import make_plan
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.native.tiling.cache import target_for
from glfuse.runtime.context import Context
from glfuse.runtime.edges import require_runnable, stored_inputs
from glfuse.runtime.executable import Executable
from glfuse.runtime.memory import peak_bytes


@dataclass(frozen=True)
class DispatchTiming:
    label: str
    ms: float


@dataclass(frozen=True)
class Timing:
    first_result_ms: float  # from the imported model to the first outputs
    median_ms: float
    quartiles_ms: tuple[float, float]
    activation_bytes: int
    peak_live_bytes: int  # of the largest set of tensors alive at once
    dispatches: tuple[DispatchTiming, ...]


@dataclass(frozen=True)
class Timings:
    runs: int
    modes: dict[str, Timing]
    not_run: dict[str, str]  # modes that refuse the model, and why


def dispatch_seconds(executable: Executable, inputs: Sequence[Array], runs: int) -> list[float]:
    """The median time of each dispatch, when the host waits for every one."""
    rows = []
    with executable.context.current():
        for _ in range(runs):
            executable.begin(inputs)
            rows.append([executable.dispatch(i) for i in range(len(executable.plan.dispatches))])
    return list(map(float, np.median(rows, axis=0)))


def speedup(old: Executable, new: Executable, inputs: Sequence[Array], runs: int) -> float:
    """How many times faster `new` is: the median over runs that take turns."""

    def seconds(executable: Executable) -> float:
        executable.begin(inputs)
        start = time.perf_counter()
        executable.execute()
        executable.context.gl.finish()
        return time.perf_counter() - start

    with old.context.current():
        ratios = [seconds(old) / seconds(new) for _ in range(1 + runs)]
    return float(np.median(ratios[1:]))


def time_modes(
    context: Context,
    model: Model | Graph[Shader],
    arrays: Sequence[Array],
    variants: Sequence[PlanOptions],
    runs: int,
    warm_up: int,
    progress: Progress = silent,
) -> Timings:
    """The modes take turns, so that a busy machine slows them alike."""
    loaded: dict[str, tuple[Executable, list[Array], float]] = {}
    not_run = {}
    with ExitStack() as cleanup:
        for options in variants:
            start = time.perf_counter()
            plan = make_plan(model, options, target_for(context.renderer))
            try:
                require_runnable(plan)
            except DelegateError as refusal:
                if len(variants) == 1:
                    raise
                not_run[options.fusion] = str(refusal)
                continue
            executable = cleanup.enter_context(
                closing(Executable(context, plan, progress=progress))
            )
            executable.run(inputs := stored_inputs(plan, arrays))
            loaded[options.fusion] = executable, inputs, time.perf_counter() - start
        seconds: dict[str, list[float]] = {mode: [] for mode in loaded}
        for _ in progress(range(warm_up + runs), "timing"):
            for mode, (executable, inputs, _first) in loaded.items():
                start = time.perf_counter()
                executable.run(inputs)
                seconds[mode].append(time.perf_counter() - start)
        modes = {mode: _timing(*loaded[mode], seconds[mode][warm_up:]) for mode in loaded}
    return Timings(runs, modes, not_run)


def _timing(
    executable: Executable, inputs: list[Array], first: float, seconds: list[float]
) -> Timing:
    low, median, high = (np.percentile(seconds, [25, 50, 75]) * 1e3).tolist()
    plan, each = executable.plan, dispatch_seconds(executable, inputs, min(len(seconds), 5))
    pairs = zip(plan.dispatches, each, strict=True)
    dispatches = tuple(DispatchTiming(dispatch.shader.label, 1e3 * s) for dispatch, s in pairs)
    memory = executable.buffers.activation_bytes, peak_bytes(plan)
    return Timing(1e3 * first, median, (low, high), *memory, dispatches)
