"""Times one engine on one model, for benchmarks/turns.py: engine.py ENGINE MODEL INPUTS

It prints the milliseconds to the first result, and then those of a warm run for each line that it
reads. It uses only glfuse's public interface, so it can time an earlier release too.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

import glfuse

_ANSWER = "ms:"
_LEAST_RUNS = 3
_SECONDS_A_TURN = 0.1

Array = npt.NDArray[Any]
Run = Callable[[list[Array]], list[Array]]


def load_glfuse(path: str, precision: str = "fp32") -> Run:
    program = glfuse.compile(path, precision=precision)
    return lambda inputs: program(*inputs)


def load_xnnpack(path: str) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()

    def run(inputs: list[Array]) -> list[Array]:
        for detail, x in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], x)
        interpreter.invoke()
        return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]

    return run


def load_ml_drift(path: str, with_cpu: bool = False, in_fp32: bool = True) -> Run:
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.gpu_options import GpuOptions
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import Options

    accelerators = HardwareAccelerator.GPU
    if with_cpu:
        accelerators |= HardwareAccelerator.CPU
    options = Options(accelerators, gpu_options=GpuOptions(enforce_f32=in_fp32))
    model = CompiledModel.from_file(path, options=options)
    if not with_cpu and not model.is_fully_accelerated():
        sys.exit("it leaves operators to the CPU")
    reads, writes = model.create_input_buffers(0), model.create_output_buffers(0)
    sizes = [int(np.prod(buffer.get_tensor_details()["shape"])) for buffer in writes]

    def run(inputs: list[Array]) -> list[Array]:
        for buffer, x in zip(reads, inputs, strict=True):
            buffer.write(x)
        model.run_by_index(0, reads, writes)
        return [buffer.read(size, np.float32) for buffer, size in zip(writes, sizes, strict=True)]

    return run


ENGINES: dict[str, Callable[[str], Run]] = {
    "glfuse": load_glfuse,
    "glfuse-fp16": lambda path: load_glfuse(path, "fp16"),
    "xnnpack": load_xnnpack,
    "ml-drift": load_ml_drift,
    "ml-drift+cpu": lambda path: load_ml_drift(path, with_cpu=True),
    "ml-drift+cpu-fp16": lambda path: load_ml_drift(path, with_cpu=True, in_fp32=False),
}


def main(engine: str, path: str, inputs_file: str) -> None:
    inputs = list(np.load(inputs_file).values())
    start = time.perf_counter()
    run = ENGINES[engine](path)
    run(inputs)
    print(_ANSWER, 1e3 * (time.perf_counter() - start), flush=True)
    for _ in sys.stdin:
        times: list[float] = []
        while len(times) < _LEAST_RUNS or sum(times) < _SECONDS_A_TURN:
            start = time.perf_counter()
            run(inputs)
            times.append(time.perf_counter() - start)
        print(_ANSWER, 1e3 * statistics.median(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
