"""Measures what a user of `check` waits for, and what it costs in memory, as ratios.

python -m benchmarks.waiting [time engines memory photos]
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.differential import REAL_DELEGATE
from benchmarks.processes import GLFUSE, Usage, run_cold
from glfuse.base.choices import COMMON_PRECISIONS
from glfuse.importers import known_models
from glfuse.selftest.builder import ModelBuilder, options

MODELS = (
    "face_detection_short_range",
    "hand_landmark_full",
    "selfie_segmentation",
    "pose_landmark_full",
)
_LARGE_MAP = (1, 810, 810, 16)
_PHOTO_INPUT = (1, 224, 224, 3)
_PHOTO_SIZE = (640, 480)


def glfuse(*arguments: str | Path) -> Usage:
    usage = run_cold([*GLFUSE, *arguments])
    if usage.status not in (0, 1):  # 1 is a finding
        sys.exit(f"`glfuse {' '.join(map(str, arguments))}` failed: {usage.errors}")
    return usage


def real_delegate(model: Path, backend: str) -> Usage:
    usage = run_cold([*REAL_DELEGATE, model, "--backend", backend])
    if usage.status:
        sys.exit(f"the real delegate failed: {usage.output}{usage.errors}")
    return usage


def time_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    """`check` against the least that a user could do without it: one run on each side."""
    run_cold(REAL_DELEGATE)  # its first call installs it
    ratios = []
    for name, precision in product(arguments.model or MODELS, COMMON_PRECISIONS):
        model = known_models.fetch(name, print)
        ours = glfuse("check", model, "--engine", "gl", "--precision", precision)
        theirs = [real_delegate(model, backend) for backend in (precision, "cpu")]
        seconds = sum(usage.seconds for usage in theirs)
        cpu_ratio = ours.cpu_seconds / sum(usage.cpu_seconds for usage in theirs)
        ratios.append(ours.seconds / seconds)
        figures = f"{ours.seconds:.1f} s ÷ {seconds:.1f} s; {cpu_ratio:.2f} in CPU time"
        yield f"`check` ÷ the real delegate: {name}, {precision} | {ratios[-1]:.2f} | {figures}"
    mean = statistics.geometric_mean(ratios)
    yield f"`check` ÷ the real delegate: geometric mean | {mean:.2f} | {max(ratios):.2f} at worst"


def engine_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    ratios = []
    for name in arguments.model or MODELS:
        model = known_models.fetch(name, print)
        on_cl, on_gl = (glfuse("check", model, "--engine", x).seconds for x in ("cl", "gl"))
        ratios.append(on_cl / on_gl)
        yield f"`check` on cl ÷ on gl: {name} | {ratios[-1]:.2f} | {on_cl:.1f} s ÷ {on_gl:.1f} s"
    mean = statistics.geometric_mean(ratios)
    yield f"`check` on cl ÷ on gl: geometric mean | {mean:.2f} | {max(ratios):.2f} at worst"


def memory_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    (model := scratch / "large.tflite").write_bytes(ten_operators(_LARGE_MAP))
    what = "peak memory of `check` ÷ that of `run`"
    yield _memory_row(what, glfuse("check", model, "--engine", "gl"), glfuse("run", model))


def photo_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    (model := scratch / "small.tflite").write_bytes(ten_operators(_PHOTO_INPUT))
    (folder := scratch / "photos").mkdir()
    rng = np.random.default_rng(0)
    for number in range(arguments.photos):
        blotches = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))
        blotches.resize(_PHOTO_SIZE).save(folder / f"{number:05}.jpg")
    commands = {"check": [], "fix": ["-o", str(scratch / "fixed.tflite")]}
    for command, rest in commands.items():
        many, one = (
            glfuse(command, model, *rest, "--engine", "gl", "--inputs", inputs)
            for inputs in (folder, min(folder.iterdir()))
        )
        what = f"peak memory of `{command}`: {arguments.photos:,} photos ÷ one"
        yield f"{_memory_row(what, many, one)}; {many.seconds:.0f} s for all"


def _memory_row(what: str, usage: Usage, base: Usage) -> str:
    figures = " ÷ ".join(f"{side.peak_bytes / 1e6:,.0f} MB" for side in (usage, base))
    return f"{what} | {usage.peak_bytes / base.peak_bytes:.2f} | {figures}"


def ten_operators(shape: tuple[int, ...]) -> bytes:
    """Five convolutions, each with a TANH, all of one shape."""
    builder, rng, channels = ModelBuilder(), np.random.default_rng(0), shape[-1]
    x = builder.input(shape)
    for _ in range(5):
        weights = rng.normal(0, (9 * channels) ** -0.5, (channels, 3, 3, channels))
        constants = map(builder.constant, (weights, rng.normal(0, 0.1, channels)))
        table = options("Conv2D", strideH=1, strideW=1)
        x = builder.op("TANH", [builder.op("CONV_2D", [x, *constants], table=table)])
    return builder.build(x)


ROWS = {"time": time_rows, "engines": engine_rows, "memory": memory_rows, "photos": photo_rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--model", action="append", help="a known model to time; may be repeated")
    parser.add_argument("--photos", type=int, default=1500, help="how many")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}")
    print("| what | ratio | from |\n|---|--:|---|")
    for name in arguments.rows or ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            for row in ROWS[name](arguments, Path(scratch)):
                print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
