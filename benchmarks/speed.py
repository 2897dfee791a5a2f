"""Measures `tuned` beside the real delegate, XNNPACK and ML Drift, and prints a table.

python -m benchmarks.speed [MODEL ...] [--new-mesa]
"""

import argparse
import json
import math
import os
import platform
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import real_models
from benchmarks.differential import REAL_DELEGATE
from benchmarks.turns import cold_environment, model_file, started, take_turns
from glfuse.engines.modes import plan_for_this_host
from glfuse.importers import known_models, open_model
from glfuse.ir.options import PlanOptions
from glfuse.runtime import memory
from glfuse.runtime.opening import open_context
from scripts.drivers import mesa_environment, renderer_in

COLUMNS = (
    "ms",
    "speed ÷ the delegate's",
    "cold start ÷ the delegate's",
    "time ÷ XNNPACK's",
    "speed ÷ ML Drift's",
    "memory ÷ peak",
)


def real_times(model: Path, backend: str, scratch: Path) -> tuple[float, float]:
    """MediaPipe's milliseconds to a first result and for a warm run; NaN if it fails."""
    command = [*REAL_DELEGATE, str(model), "--backend", backend, "--runs", "7"]
    done = subprocess.run(command, env=cold_environment(scratch), capture_output=True, text=True)
    if done.returncode:
        return math.nan, math.nan
    answer = json.loads(done.stdout.splitlines()[-1])
    return answer["first_result_ms"], statistics.median(answer["run_ms"])


def row_of(model: Path, scratch: Path, is_mesa_new: bool) -> list[float]:
    """ML Drift needs the new Mesa, and is compared only on the same one."""
    # It leaves a few operators of each transformer to the CPU, and runs every layer itself.
    drift = "ml-drift+cpu" if model.stem in real_models.MODELS else "ml-drift"
    engines = ["glfuse", "xnnpack", drift][: 2 + is_mesa_new]
    with ExitStack() as stack:
        workers = [stack.enter_context(started(name, model, scratch)) for name in engines]
        if (glfuse := workers[0]) is None:
            raise SystemExit(f"glfuse failed on {model}")
        ms, cpu_ms, drift_ms, *_ = *take_turns(workers), math.nan
    delegate_first_ms, delegate_ms = real_times(model, "fp16", scratch)
    if math.isnan(cpu_ms):
        _, cpu_ms = real_times(model, "cpu", scratch)
    return [
        ms,
        delegate_ms / ms,
        glfuse.first_ms / delegate_first_ms,
        ms / cpu_ms,
        drift_ms / ms,
        memory_over_peak(model),
    ]


def memory_over_peak(model: Path) -> float:
    plan = plan_for_this_host(open_model(model).model(), PlanOptions())
    arena = memory.place(plan, memory.lifetimes(plan), open_context().limits.alignment)
    return arena.size / memory.peak_bytes(plan)


def line(name: str, values: list[float]) -> str:
    cells = ("-" if math.isnan(v) else f"{v:.2f}" if v < 2 else f"{v:.1f}" for v in values)
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    text = f"paths, known models, or of {', '.join(real_models.MODELS)}; by default all known ones"
    parser.add_argument("models", nargs="*", default=known_models.KNOWN_MODELS, help=text)
    parser.add_argument("--new-mesa", action="store_true", help="run on conda-forge's Mesa")
    arguments = parser.parse_args()
    open_context()  # this process has loaded the machine's own libraries, and keeps to them
    if arguments.new_mesa:
        os.environ.update(mesa_environment())
    print(f"{renderer_in(os.environ)}, {os.cpu_count()} {platform.machine()} cores.\n")
    print(f"| model | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    rows = []
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            rows.append(row_of(model_file(name, scratch), scratch, arguments.new_mesa))
        print(line(name, rows[-1]), flush=True)
    columns = [[v for v in column if not math.isnan(v)] for column in zip(*rows, strict=True)]
    means = [statistics.geometric_mean(column) if column else math.nan for column in columns]
    print(line("**geometric mean**", means))


if __name__ == "__main__":
    main()
