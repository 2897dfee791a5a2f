"""Times whole runs and single dispatches."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from glfuse.base.errors import DelegateError, EngineUnavailable, NotForEngine
from glfuse.base.progress import Progress, silent
from glfuse.base.text import counted
from glfuse.engines.engine import Engine, Session
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample


@dataclass(frozen=True)
class DispatchTiming:
    label: str
    ms: float


@dataclass(frozen=True)
class Timing:
    first_result_ms: float  # from the imported model to the first outputs
    median_ms: float
    quartiles_ms: tuple[float, float]
    activation_bytes: int | None  # None where the engine does not tell
    peak_live_bytes: int | None  # of the largest set of tensors alive at once
    dispatches: tuple[DispatchTiming, ...]


@dataclass(frozen=True)
class Timings:
    renderer: str
    runs: int
    modes: dict[str, Timing]
    not_run: dict[str, str]  # modes that refuse the model, and why
    notes: tuple[str, ...]


def time_engines(
    engines: Mapping[str, Engine],
    file: ModelFile,
    sample: Sample,
    runs: int,
    warm_up: int,
    progress: Progress = silent,
) -> Timings:
    """The engines take turns, so that a busy machine slows them alike."""
    model = file.model(sample.shapes)
    sessions: dict[str, Session] = {}
    first_seconds, not_run, remarks = {}, {}, []
    with ExitStack() as cleanup:
        for name, engine in engines.items():
            start = time.perf_counter()
            try:
                session = cleanup.enter_context(engine.load(file, model, progress))
                session.starts_afresh = False
                session.run(sample.arrays)
            except (DelegateError, EngineUnavailable, NotForEngine) as refusal:
                not_run[name] = str(refusal)
                if len(not_run) == len(engines):
                    raise
                continue
            split = session.partition
            if split.on_gpu is not None and split.on_cpu and engine.is_on_phones:
                remarks.append(f"{name}: {counted(split.on_cpu, 'operator')} ran on the CPU")
            if not session.plan:
                remarks.append(f"{name}: times include the hand-over to another process")
            sessions[name], first_seconds[name] = session, time.perf_counter() - start
        seconds: dict[str, list[float]] = {name: [] for name in sessions}
        for _ in progress(range(warm_up + runs), "timing"):
            for name, session in sessions.items():
                start = time.perf_counter()
                session.run(sample.arrays)
                seconds[name].append(time.perf_counter() - start)
        modes = {
            name: _timing(session, sample, first_seconds[name], seconds[name][warm_up:])
            for name, session in sessions.items()
        }
    renderers = dict.fromkeys(session.renderer for session in sessions.values())
    notes = tuple(f"{name}: {note}" for name in sessions for note in sessions[name].notes)
    return Timings(", ".join(renderers), runs, modes, not_run, (*notes, *remarks))


def _timing(session: Session, sample: Sample, first: float, seconds: list[float]) -> Timing:
    low, median, high = (np.percentile(seconds, [25, 50, 75]) * 1e3).tolist()
    profile = session.profile(sample.arrays, min(len(seconds), 5))
    dispatches = session.plan.dispatches if session.plan and profile else ()
    pairs = zip(dispatches, profile.dispatch_seconds if profile else (), strict=True)
    return Timing(
        first_result_ms=1e3 * first,
        median_ms=median,
        quartiles_ms=(low, high),
        activation_bytes=profile.activation_bytes if profile else None,
        peak_live_bytes=profile.peak_live_bytes if profile else None,
        dispatches=tuple(DispatchTiming(d.shader.label, 1e3 * s) for d, s in pairs),
    )
