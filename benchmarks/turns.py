"""Times engines in turns, each in a process of its own, so that a busy machine slows all alike."""

import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import real_models
from glfuse.importers import known_models, open_model
from glfuse.importers.samples import load_samples

TURNS = 9

_WORKER = Path(__file__).with_name("engine.py")


class Worker(NamedTuple):
    """An engine that has loaded a model, with no shader cached and nothing tuned."""

    process: subprocess.Popen[str]
    first_ms: float

    def turn(self) -> float:
        """The median milliseconds of a few runs."""
        assert self.process.stdin
        print(file=self.process.stdin, flush=True)
        answer = _answer(self.process)
        if answer is None:
            sys.exit(f"{self.process.args!r} ended early")
        return answer


def _answer(process: subprocess.Popen[str]) -> float | None:
    assert process.stdout
    return next((float(line[3:]) for line in process.stdout if line.startswith("ms:")), None)


def cold_environment(scratch: Path) -> dict[str, str]:
    return os.environ | {"MESA_SHADER_CACHE_DISABLE": "true", "XDG_CACHE_HOME": str(scratch)}


@contextmanager
def started(
    engine: str, model: Path, scratch: Path, changes: Mapping[str, str] | None = None
) -> Iterator[Worker | None]:
    """None if the engine does not run the model. `changes` are to its environment."""
    inputs = scratch / "inputs.npz"
    np.savez(inputs, *load_samples(open_model(model))[0].arrays)
    with subprocess.Popen(
        [sys.executable, "-P", _WORKER, engine, model, inputs],
        env=cold_environment(scratch) | dict(changes or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        first_ms = _answer(process)
        yield None if first_ms is None else Worker(process, first_ms)


def take_turns(workers: Sequence[Worker | None]) -> list[float]:
    """The median milliseconds of each; NaN for one that did not start."""
    times = [[worker.turn() if worker else math.nan for worker in workers] for _ in range(TURNS)]
    return [statistics.median(turns) for turns in zip(*times, strict=True)]


def model_file(name: str, scratch: Path) -> Path:
    """A known model, one of benchmarks/real_models.py, or a path."""
    if name in known_models.KNOWN_MODELS:
        return known_models.fetch(name, print)
    if name in real_models.MODELS:
        (path := scratch / f"{name}.tflite").write_bytes(real_models.MODELS[name]())
        return path
    return Path(name)
