"""Measures what the user of a pretrained model waits for, as ratios to doing it by hand.

python -m benchmarks.pretrained MODEL INPUTS [--rows check fix drift explain]

By hand is one cold run on ML Drift in fp16 and one on the CPU, without the start of Python.
"""

import argparse
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from benchmarks.turns import started
from benchmarks.waiting import glfuse
from scripts.drivers import mesa_environment

ROWS = ("check", "fix", "drift", "explain")


def seconds_by_hand(model: Path, scratch: Path) -> float:
    total = 0.0
    for engine in ("ml-drift+cpu-fp16", "xnnpack"):
        with started(engine, model, scratch, mesa_environment()) as worker:
            total += worker.first_ms / 1e3 if worker else sys.exit(f"{engine} fails on {model}")
    return total


def rows_of(model: Path, inputs: Path, rows: Collection[str], scratch: Path) -> Iterator[str]:
    def seconds(command: str, path: Path, *options: str | Path) -> float:
        return glfuse(command, path, "--inputs", inputs, *options).seconds

    def row(what: str, ours: float, base: float) -> str:
        return f"{what} | {ours / base:.2f} | {ours:.0f} s ÷ {base:.0f} s"

    by_hand, fixed = seconds_by_hand(model, scratch), scratch / "fixed.tflite"
    if "check" in rows or "explain" in rows:
        check = seconds("check", model)
        yield row("`check` ÷ by hand", check, by_hand)
        if "explain" in rows:
            explain = seconds("explain", model, "-o", scratch / "page.html")
            yield row("`explain` ÷ `check`", explain, check)
    if "fix" in rows:
        yield row("`fix` ÷ by hand", seconds("fix", model, "-o", fixed), by_hand)
    if "drift" in rows:
        right = fixed if fixed.exists() else model
        ours = glfuse("check", right, "--inputs", inputs, "--engine=drift", "--precision=fp16")
        what = "`check --engine drift --precision fp16` of a right model ÷ by hand"
        if ours.status:
            yield f"{what} | - | it is not right"
            return
        yield row(what, ours.seconds, seconds_by_hand(right, scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    print("| what | ratio | from |\n|---|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows_of(arguments.model, arguments.inputs, arguments.rows, Path(scratch)):
            print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
