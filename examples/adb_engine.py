#!/usr/bin/env python3
"""Runs a .tflite model on an Android phone's GPU, for glfuse's `--engine-command`.

It drives TFLite's `benchmark_model`, which must be on the phone already; docs/recipes.md has the
steps. Further options go to that program. It is tested against a mock of adb, not on a phone.
"""

import argparse
import re
import shlex
import subprocess
import sys
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

PROGRAM = "/data/local/tmp/benchmark_model"
# One run and no warm-up, since a model with variables gives other numbers the second time.
ONE_RUN = ("--num_runs=1", "--min_secs=0", "--warmup_runs=0", "--warmup_min_secs=0")
_GPU_APPLIED = re.compile("applied GPU delegate|GPU delegate is explicitly applied")
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


def adb(*words: str | Path) -> str:
    """Returns what it printed. If it fails, so does this script, and glfuse quotes the reason."""
    try:
        done = subprocess.run(["adb", *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except FileNotFoundError:
        sys.exit("adb is not installed, or not on the PATH")
    printed = done.stdout.decode(errors="replace")
    if done.returncode:
        sys.exit(f"{printed}adb {words[0]} ended with status {done.returncode}")
    return printed


def run_on_phone(model: Path, inputs: dict[str, NDArray[np.generic]], flags: list[str]) -> bytes:
    """`inputs` are in the model's order, by which the program takes them whatever their names."""
    remote = f"/data/local/tmp/glfuse-{uuid.uuid4().hex}"
    shapes = (",".join(map(str, array.shape)) for array in inputs.values())
    command = [
        PROGRAM,
        f"--graph={remote}/{model.name}",
        f"--input_layer={','.join(inputs)}",
        f"--input_layer_shape={':'.join(shapes)}",
        f"--input_layer_value_files={','.join(f'{name}:{remote}/{name}' for name in inputs)}",
        f"--output_filepath={remote}/outputs",
        "--use_gpu=true",
        *ONE_RUN,
        *flags,
    ]
    adb("shell", "mkdir", remote)
    try:
        with TemporaryDirectory() as local:
            for name, array in inputs.items():
                Path(local, name).write_bytes(array.tobytes())
            adb("push", model, *(Path(local, name) for name in inputs), remote)
            # Where it has no GPU delegate, the program runs on the CPU and succeeds.
            if not _GPU_APPLIED.search(log := adb("shell", shlex.join(command))):
                sys.exit(f"{log}benchmark_model did not use the GPU")
            adb("pull", f"{remote}/outputs", local)
            return Path(local, "outputs").read_bytes()
    finally:
        subprocess.run(["adb", "shell", "rm", "-r", remote], capture_output=True)


def split_outputs(model: Path, content: bytes) -> dict[str, NDArray[np.generic]]:
    """The program writes the outputs' bytes one after another."""
    graph = schema.Model.GetRootAs(model.read_bytes()).Subgraphs(0)
    fields = []
    for number in range(graph.OutputsLength()):
        tensor = graph.Tensors(graph.Outputs(number))
        shape = tuple(map(tensor.Shape, range(tensor.ShapeLength())))
        fields.append((f"out{number}", _TYPES[tensor.Type()], shape))
    record = np.dtype(fields)
    if len(content) != record.itemsize:
        sys.exit(f"the phone wrote {len(content)} bytes of outputs, not {record.itemsize}")
    outputs = np.frombuffer(content, record)[0]
    return {name: outputs[name] for name, _, _ in fields}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name, type=Path)
    files, flags = parser.parse_known_args()
    with np.load(files.inputs) as stored:
        inputs = {f"arg{number}": stored[f"arg{number}"] for number in range(len(stored))}
    content = run_on_phone(files.model, inputs, flags)
    np.savez(files.outputs, allow_pickle=False, **split_outputs(files.model, content))


if __name__ == "__main__":
    main()
