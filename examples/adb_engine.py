#!/usr/bin/env python3
"""Runs a .tflite model on an Android phone's GPU, for glfuse's `--engine-command`.

It drives TFLite's `benchmark_model`, which must be on the phone already; docs/phone.md has the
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

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

PROGRAM = "/data/local/tmp/benchmark_model"
# One run and no warm-up, since a model with variables gives other numbers the second time.
ONE_RUN = ("--num_runs=1", "--min_secs=0", "--warmup_runs=0", "--warmup_min_secs=0")
NOT_DELEGATED = 10  # the exit status that tells glfuse that the GPU took nothing
_GPU_APPLIED = re.compile(
    r"Explicitly applied GPU delegate, and the model graph will be (completely|partially) executed"
)
_SPLIT = re.compile(r"(\d+) operations will run on the GPU, and the remaining (\d+)")
_DECLINED = re.compile(r"not supported by GPU delegate:(.*?)\d+ operations will run", re.DOTALL)
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}

Arrays = dict[str, NDArray[np.generic]]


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


def run_on_phone(model: Path, inputs: Arrays, flags: list[str]) -> tuple[bytes, Arrays]:
    """The outputs' bytes, and what the log says of operators on the CPU.

    `inputs` are in the model's order, by which the program takes them whatever their names.
    """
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
            delegation = delegation_in(adb("shell", shlex.join(command)))
            adb("pull", f"{remote}/outputs", local)
            return Path(local, "outputs").read_bytes(), delegation
    finally:
        subprocess.run(["adb", "shell", "rm", "-r", remote], capture_output=True)


def delegation_in(log: str) -> Arrays:
    """Where the GPU takes nothing, the program runs on the CPU and succeeds."""
    if not (applied := _GPU_APPLIED.search(log)):
        print(f"{log}benchmark_model did not use the GPU", file=sys.stderr)
        sys.exit(NOT_DELEGATED)
    if applied[1] == "completely":
        return {}
    declined, split = _DECLINED.search(log), _SPLIT.search(log)
    reason = declined[1].strip() if declined else "benchmark_model does not say which, or why"
    print(f"The GPU ran the model only partially: {reason}", file=sys.stderr)
    counts = {"on_gpu": np.array(int(split[1])), "on_cpu": np.array(int(split[2]))} if split else {}
    return {"declined": np.array(reason), **counts}


def with_spare_input(model: Path, folder: Path) -> Path:
    """A copy with one more input, of one float, that nothing reads."""
    root = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0)
    graph, root.signatureDefs = root.subgraphs[0], None
    graph.inputs = [*graph.inputs, len(graph.tensors)]
    graph.tensors.append(schema.TensorT([1], schema.TensorType.FLOAT32, name="spare"))
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    (copy := folder / model.name).write_bytes(builder.Output())
    return copy


def split_outputs(model: Path, content: bytes) -> Arrays:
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
    with TemporaryDirectory() as folder:
        model = files.model
        # The shape of a lone scalar is an empty list of shapes, which the program refuses.
        if [array.shape for array in inputs.values()] == [()]:
            model = with_spare_input(model, Path(folder))
            inputs["spare"] = np.zeros(1, np.float32)
        content, delegation = run_on_phone(model, inputs, flags)
    outputs = split_outputs(files.model, content)
    np.savez(files.outputs, allow_pickle=False, **outputs, **delegation)


if __name__ == "__main__":
    main()
