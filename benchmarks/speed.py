"""Measures glfuse beside the real delegate, XNNPACK and, if it is given a driver, ML Drift.

Run it from the repository's root: python -m benchmarks.speed --help
Every engine starts cold, in a process of its own, and a model's engines run one after another.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.differential import REAL_DELEGATE
from glfuse.engines.modes import plan_for_this_host
from glfuse.importers import known_models, open_model
from glfuse.ir.options import PlanOptions
from glfuse.runtime import memory
from glfuse.runtime.opening import open_context

MANUAL = Path(__file__).parent.parent / "docs" / "speed.md"
TABLE = re.compile(r"(?<=<!-- benchmarks.speed -->\n).*?(?=<!-- end -->)", re.DOTALL)
COLUMNS = (
    "ms",
    "speed ÷ the delegate's",
    "cold start ÷ the delegate's",
    "speed ÷ the delegate's, after `tune`",
    "time ÷ XNNPACK's",
    "speed ÷ ML Drift's",
    "memory ÷ peak",
)


class Timing(NamedTuple):
    first_ms: float
    ms: float


def measure(command: list[str], environment: dict[str, str]) -> Timing | None:
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        return None
    answer = json.loads(done.stdout.splitlines()[-1])
    return Timing(answer["first_result_ms"], statistics.median(answer["run_ms"]))


def ratio(a: Timing | None, b: Timing | None, field: str = "ms") -> float | None:
    return getattr(a, field) / getattr(b, field) if a and b else None


def row_of(path: Path, arguments: argparse.Namespace, scratch: str) -> list[float | None]:
    cold = os.environ | {"MESA_SHADER_CACHE_DISABLE": "true", "XDG_CACHE_HOME": scratch}

    def engine(name: str, **changes: str) -> Timing | None:
        return measure([sys.executable, "-m", "benchmarks.engine", name, str(path)], cold | changes)

    def real(backend: str) -> Timing | None:
        command = [*REAL_DELEGATE, str(path), "--backend", backend, "--runs", "7"]
        return measure(command, cold)

    ours, delegate, cpu = engine("glfuse"), real("fp16"), engine("xnnpack") or real("cpu")
    if ours is None:
        sys.exit(f"glfuse failed on {path}")
    against_drift = after_tuning = None
    if prefix := arguments.ml_drift:
        icd = next(prefix.glob("share/vulkan/icd.d/lvp_icd.*.json"))
        mesa = {"LD_LIBRARY_PATH": str(prefix / "lib"), "VK_ICD_FILENAMES": str(icd)}
        if drift := engine("ml-drift", **mesa):
            against_drift = ratio(drift, engine("glfuse", **mesa))
    if arguments.tune:
        tune = [sys.executable, "-m", "glfuse", "tune", str(path), "--seconds", arguments.tune]
        subprocess.run(tune, env=cold, check=True, capture_output=True)
        after_tuning = ratio(real("fp16"), engine("glfuse"))
    plan = plan_for_this_host(open_model(path).model(), PlanOptions())
    arena = memory.place(plan, memory.lifetimes(plan), open_context().limits.alignment)
    return [
        ours.ms,
        ratio(delegate, ours),
        ratio(ours, delegate, "first_ms"),
        after_tuning,
        ratio(ours, cpu),
        against_drift,
        arena.size / memory.peak_bytes(plan),
    ]


def line(name: str, values: list[float | None]) -> str:
    cells = ("-" if v is None else f"{v:.2f}" if v < 2 else f"{v:.1f}" for v in values)
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=known_models.KNOWN_MODELS, help="known ones")
    parser.add_argument("--ml-drift", metavar="PREFIX", type=Path, help="a Mesa with Vulkan")
    parser.add_argument("--tune", metavar="SECONDS", help="also time each model after `tune`")
    parser.add_argument("--write", action="store_true", help=f"put the table in {MANUAL.name}")
    arguments = parser.parse_args()
    renderer = open_context().renderer
    lines = [
        f"{renderer.name}, {renderer.version}, {os.cpu_count()} {platform.machine()} cores.\n",
        f"| model | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}",
    ]
    print(*lines, sep="\n")
    rows = []
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(row_of(known_models.fetch(name, print), arguments, scratch))
        lines.append(line(name, rows[-1]))
        print(lines[-1], flush=True)
    columns = [list(filter(None, column)) for column in zip(*rows, strict=True)]
    means = [statistics.geometric_mean(column) if column else None for column in columns]
    lines.append(line("**geometric mean**", means))
    print(lines[-1])
    if arguments.write:
        MANUAL.write_text(TABLE.sub(lambda _: "\n".join(lines) + "\n", MANUAL.read_text()))


if __name__ == "__main__":
    main()
