#!/usr/bin/env python3
"""Run a float .tflite model on the real TFLite GPU delegate (OpenGL back end).

The delegate is the one compiled into Google's mediapipe 0.10.21 wheel. The first call installs
that wheel in an environment of its own under ~/.cache (needs Python 3.11 or 3.12 and a C compiler).
Prints one JSON object: the dispatches of one inference, in order, and the timings.
Exits 1, with the delegate's own words under "error", when it refuses the model or crashes;
standard error often says more. docs/internals/measurements.md lists its limits.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Shape = tuple[int, ...]

HERE = Path(__file__).resolve().parent
HOME = Path.home() / ".cache" / "glfuse" / "real-delegate"
NEEDS = [
    "numpy<2",
    "protobuf<5",
    "absl-py",
    "attrs",
    "flatbuffers",
    "matplotlib",
    "opencv-python-headless==4.10.0.84",
]
BACKENDS = {
    "fp32": "gpu { use_advanced_gpu_api: true api: OPENGL allow_precision_loss: false }",
    "fp16": "gpu { use_advanced_gpu_api: true api: OPENGL allow_precision_loss: true }",
    "legacy": "gpu {}",
    "cpu": "xnnpack {}",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        type=Path,
        nargs="?",
        help="without one, print the folder that holds the wheel's 14 models",
    )
    parser.add_argument(
        "--backend",
        choices=BACKENDS,
        default="fp32",
        help="legacy is the first-generation GL delegate; cpu is XNNPACK",
    )
    parser.add_argument("--renderer", help="pose as this GPU, such as 'Mali-G78' (Mesa only)")
    parser.add_argument(
        "--inputs", type=Path, help=".npz with arg0, arg1, ... (default: seeded uniform [0, 1))"
    )
    parser.add_argument("--save", type=Path, help="write arg0, ... and out0, ... to this .npz")
    parser.add_argument("--runs", type=int, default=0, help="timed inferences after the first")
    parser.add_argument("--shaders", type=Path, help="write each dispatch's GLSL into this folder")
    return parser.parse_args()


def install() -> None:
    pip = [HOME / "bin" / "python", "-m", "pip", "install", "-q", "--no-warn-conflicts"]
    for step in (
        [sys.executable, "-m", "venv", HOME],
        [*pip, *NEEDS],
        [*pip, "--no-deps", "mediapipe==0.10.21"],
        ["cc", "-O2", "-shared", "-fPIC", "-o", HOME / "tap.so", HERE / "tap.c", "-ldl"],
    ):
        subprocess.run(step, check=True, stdout=sys.stderr)
    (HOME / "models").mkdir()
    for model in HOME.glob("lib/*/site-packages/mediapipe/modules/*/*.tflite"):
        (HOME / "models" / model.name).symlink_to(model)


def enter_environment(args: argparse.Namespace) -> int:
    """Start this script again inside the wheel's environment, with the tap preloaded."""
    gles = next(HOME.glob("lib/*/site-packages/mediapipe.libs/libGLESv2*"))
    with tempfile.TemporaryDirectory() as scratch:
        env = {
            "EGL_PLATFORM": "surfaceless",
            **os.environ,
            "LD_PRELOAD": str(HOME / "tap.so"),
            "TAP_GLES": str(gles),
            "TAP_LOG": f"{scratch}/log",
        }
        if args.renderer:
            env["force_gl_renderer"] = args.renderer
        command = [HOME / "bin" / "python", __file__, *sys.argv[1:]]
        status = subprocess.run(command, env=env).returncode
    if status < 0:
        print(json.dumps({"model": args.model.name, "error": f"crashed with signal {-status}"}))
    return 1 if status else 0


def signature(model: Path) -> tuple[list[Shape], list[Shape]]:
    from mediapipe.tasks.metadata import schema_py_generated as schema

    graph = schema.Model.GetRootAsModel(model.read_bytes(), 0).Subgraphs(0)

    def shapes(indices: Any) -> list[Shape]:
        tensors = map(graph.Tensors, indices)
        return [tuple(t.Shape(i) for i in range(t.ShapeLength())) for t in tensors]

    return shapes(graph.InputsAsNumpy()), shapes(graph.OutputsAsNumpy())


def pipeline(model: Path, backend: str, n_inputs: int, n_outputs: int) -> str:
    lines = []
    for i in range(n_inputs):
        lines.append(
            f'input_stream: "arg{i}" node {{ calculator: "TensorConverterCalculator" '
            f'input_stream: "MATRIX:arg{i}" output_stream: "TENSORS:t{i}" }}'
        )
    joined = " ".join(f'input_stream: "t{i}"' for i in range(n_inputs))
    lines.append(
        f'node {{ calculator: "ConcatenateTensorVectorCalculator" {joined} output_stream: "in" }}'
    )
    lines.append(
        'node { calculator: "TfLiteCustomOpResolverCalculator" '
        'output_side_packet: "OP_RESOLVER:ops" options { '
        "[mediapipe.TfLiteCustomOpResolverCalculatorOptions.ext] { use_gpu: false } } }"
    )
    lines.append(
        'node { calculator: "InferenceCalculator" input_stream: "TENSORS:in" '
        'input_side_packet: "OP_RESOLVER:ops" output_stream: "TENSORS:out" options { '
        f'[mediapipe.InferenceCalculatorOptions.ext] {{ model_path: "{model.resolve()}" '
        f"delegate {{ {BACKENDS[backend]} }} }} }} }}"
    )
    split = " ".join(f'output_stream: "o{i}"' for i in range(n_outputs))
    ranges = " ".join(f"ranges {{ begin: {i} end: {i + 1} }}" for i in range(n_outputs))
    lines.append(
        f'node {{ calculator: "SplitTensorVectorCalculator" input_stream: "out" {split} '
        f"options {{ [mediapipe.SplitVectorCalculatorOptions.ext] {{ {ranges} }} }} }}"
    )
    for i in range(n_outputs):
        lines.append(
            f'output_stream: "out{i}" node {{ calculator: "TensorsToFloatsCalculator" '
            f'input_stream: "TENSORS:o{i}" output_stream: "FLOATS:out{i}" }}'
        )
    return "\n".join(lines)


def read_dispatches(log: Path, folder: Path | None) -> list[dict[str, Any]]:
    """Describe the model's dispatches, leaving out the layout converters at its edges."""
    dispatches = []
    for entry in log.read_text().split("\f")[1:]:
        header, source = entry.split("\n", 1)
        numbers = [int(n) for n in header.split()]
        if "ivec3 gid" not in source or "output_data_0" not in source:
            continue
        inlined = re.search(r"gid.x >= (\d+) \|\| gid.y >= (\d+) \|\| gid.z >= (\d+)", source)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{len(dispatches):03}.glsl").write_text(source)
        workload = [int(n) for n in inlined.groups()] if inlined else numbers[3:]
        dispatches.append(
            {
                "workload": workload if all(workload) else None,
                "workgroup": [int(n) for n in re.findall(r"local_size_. = (\d+)", source)],
                "inputs": len(set(re.findall(r"[} ](input_data_\d+);", source))),
                "auto_input_fusions": re.findall(r"//FUSED(.*)", source),
            }
        )
    return dispatches


def run(args: argparse.Namespace) -> dict[str, Any]:
    import mediapipe as mp
    import numpy as np

    input_shapes, output_shapes = signature(args.model)
    if args.inputs:
        stored = np.load(args.inputs)
        inputs = [stored[f"arg{i}"].astype(np.float32) for i in range(len(input_shapes))]
    else:
        rng = np.random.default_rng(0)
        inputs = [rng.random(shape, dtype=np.float32) for shape in input_shapes]
    graph = mp.CalculatorGraph(
        graph_config=pipeline(args.model, args.backend, len(inputs), len(output_shapes))
    )
    packets = {}
    for i in range(len(output_shapes)):
        graph.observe_output_stream(f"out{i}", packets.__setitem__)

    def infer(step: int) -> float:
        fed = [mp.packet_creator.create_matrix(x.reshape(-1, 1)).at(step) for x in inputs]
        start = time.perf_counter()
        for i, packet in enumerate(fed):
            graph.add_packet_to_input_stream(f"arg{i}", packet)
        graph.wait_until_idle()
        return round((time.perf_counter() - start) * 1e3, 3)

    start = time.perf_counter()
    graph.start_run()
    graph.wait_until_idle()
    log = Path(os.environ["TAP_LOG"])
    log.touch()
    infer(0)
    first_ms = round((time.perf_counter() - start) * 1e3)
    dispatches = read_dispatches(log, args.shaders)
    log.unlink()
    run_ms = [infer(step + 1) for step in range(args.runs)]
    if args.save:
        arrays = {f"arg{i}": x for i, x in enumerate(inputs)}
        for i, shape in enumerate(output_shapes):
            values = mp.packet_getter.get_float_list(packets[f"out{i}"])
            arrays[f"out{i}"] = np.array(values, np.float32).reshape(shape)
        np.savez_compressed(args.save, **arrays)
    graph.close()
    return {
        "model": args.model.name,
        "backend": args.backend,
        "first_result_ms": first_ms,
        "run_ms": run_ms,
        "dispatches": dispatches,
    }


def main() -> int:
    args = parse_arguments()
    if not (HOME / "models").exists():
        install()
    if args.model is None:
        print(HOME / "models")
        return 0
    if "TAP_LOG" not in os.environ:
        return enter_environment(args)
    try:
        print(json.dumps(run(args)))
    except (RuntimeError, ValueError) as refusal:
        print(json.dumps({"model": args.model.name, "error": str(refusal)}))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
