"""Measures the peak memory of `glfuse check` and `glfuse fix` on large int8 models.

python -m benchmarks.memory [--megabytes 200] [--models dynamic int8] [--commands check fix]
    [--no-fault]
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import GLFUSE, resident_bytes
from glfuse.selftest.builder import ModelBuilder, Ref, options

MODELS = {"dynamic": "dynamic-range", "int8": "fully int8"}
COMMANDS = ("check", "fix")
COLUMNS = ("model", "file MB", "command", "result", "glfuse MB", "children MB", "total MB", "s")

_WIDTH = 2048  # so each layer has 4.2 MB of weights
_PIXELS = (1, 2, 2)
_HEAD = 16
_STEP = 1 / 32  # of the activations, whose deviation stays near 1
_WEIGHT_DEVIATION = 73.6  # of integers that are uniform in [-127, 127]
_POLL_SECONDS = 0.02


class _Stack:
    """Layers with int8 weights and a scale for each channel, which keep the size of the values."""

    def __init__(self, is_fully_int8: bool) -> None:
        self.builder, self._rng = ModelBuilder(), np.random.default_rng(0)
        self._grid = (_STEP, 0) if is_fully_int8 else None

    def input(self) -> Ref:
        dtype = "int8" if self._grid else "float32"
        return self.builder.input((*_PIXELS, _WIDTH), dtype, quantization=self._grid)

    def dense(self, x: Ref, channels: int) -> Ref:
        table = options("FullyConnected", keepNumDims=True)
        return self._layer("FULLY_CONNECTED", x, (channels, x.shape[3]), table)

    def pointwise(self, x: Ref, channels: int, groups: int = 1) -> Ref:
        table = options("Conv2D", strideH=1, strideW=1)
        return self._layer("CONV_2D", x, (channels, 1, 1, x.shape[3] // groups), table)

    def _layer(self, name: str, x: Ref, shape: tuple[int, ...], table: object) -> Ref:
        channels, zeros = shape[0], np.zeros(shape[0], int)
        gains = self._rng.uniform(0.8, 1.2, channels)
        scales = gains / (_WEIGHT_DEVIATION * np.sqrt(shape[-1]))
        steps = self._rng.integers(-127, 128, shape, np.int8)
        weights = self.builder.constant(steps, "int8", quantization=(scales, zeros, 0))
        operands = [x, weights, self._bias(scales)]
        return self.builder.op(name, operands, (*_PIXELS, channels), table, quantization=self._grid)

    def _bias(self, scales: np.ndarray) -> Ref:
        values = self._rng.normal(0, 0.05, len(scales))
        if self._grid is None:
            return self.builder.constant(values)
        units = scales * _STEP
        grid = units, np.zeros(len(scales), int), 0
        return self.builder.constant(np.rint(values / units), "int32", quantization=grid)


def large_model(megabytes: float, is_fully_int8: bool, has_fault: bool = True) -> bytes:
    """The fault is a small grouped convolution at the end, whose groups both engines ignore."""
    stack = _Stack(is_fully_int8)
    x = stack.input()
    for number in range(max(round(megabytes * 1e6 / _WIDTH**2), 1)):
        x = stack.pointwise(x, _WIDTH) if number % 2 else stack.dense(x, _WIDTH)
    x = stack.dense(x, _HEAD)
    return stack.builder.build(stack.pointwise(x, _HEAD, groups=2 if has_fault else 1))


class Peaks(NamedTuple):
    """Resident bytes, mapped files included. The three need not come at the same moment."""

    glfuse: int
    children: int
    total: int


def _status_bytes(pid: int, field: str) -> int:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) * 1024
    return 0


def measured(command: Sequence[str | Path]) -> tuple[int, str, Peaks]:
    """With the exit status and the output. The kernel keeps glfuse's peak; the rest is sampled."""
    peaks = Peaks(0, 0, 0)
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            total = resident_bytes(process.pid)
            children = total - _status_bytes(process.pid, "VmRSS")
            now = _status_bytes(process.pid, "VmHWM"), children, total
            peaks = Peaks(*map(max, peaks, now))
            time.sleep(_POLL_SECONDS)
        output.seek(0)
        return process.returncode, output.read(), peaks


def _result(status: int, output: str) -> str:
    """So that a run which ended early is not taken for a frugal one."""
    answer = json.loads(output) if output else {}
    codes = dict.fromkeys(finding["code"] for finding in answer.get("findings", ()))
    written = ["written"] if answer.get("written") else []
    return ", ".join([f"status {status}", *codes, *written])


def row_of(title: str, model: Path, command: str) -> list[str]:
    target = ["-o", model.with_name("fixed.tflite")] if command == "fix" else []
    start = time.perf_counter()
    status, output, peaks = measured([*GLFUSE, command, model, *target, "--json"])
    seconds = f"{time.perf_counter() - start:.0f}"
    size, *memory = (f"{count / 1e6:,.0f}" for count in (model.stat().st_size, *peaks))
    return [title, size, command, _result(status, output), *memory, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=200, help="of each model's weights")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--no-fault", action="store_true", help="as after a repair")
    arguments = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n|---|--:|---|---|--:|--:|--:|--:|")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, f"{name}.tflite")
            content = large_model(arguments.megabytes, name == "int8", not arguments.no_fault)
            model.write_bytes(content)
            for command in arguments.commands:
                print(f"| {' | '.join(row_of(MODELS[name], model, command))} |", flush=True)


if __name__ == "__main__":
    main()
