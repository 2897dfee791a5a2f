"""The child process of the ML Drift engine. It holds several models, each under a number."""

import math
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.gpu_options import GpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options

from glfuse.base.child import MODEL, Message, serve
from glfuse.ir.layout import Array


class _Loaded(NamedTuple):
    model: Any
    inputs: list[Any]
    outputs: list[Any]


class _Runner:
    def __init__(self) -> None:
        self._environment: Any = None
        self._loaded: dict[int, _Loaded] = {}

    def __call__(self, request: Message) -> Message:
        self._loaded = {number: self._loaded[number] for number in request["keep"].tolist()}
        number = int(request["number"])
        if MODEL in request:
            self._loaded[number] = self._load(str(request[MODEL]), bool(request["fp32"]))
            return {}
        loaded = self._loaded[number]
        for position, buffer in enumerate(loaded.inputs):
            buffer.write(request[f"arg{position}"])
        loaded.model.run_by_index(0, loaded.inputs, loaded.outputs)
        return {f"out{position}": _read(buffer) for position, buffer in enumerate(loaded.outputs)}

    def _load(self, path: str, in_fp32: bool) -> _Loaded:
        """As an application does: on the GPU, with LiteRT's default CPU for the rest."""
        hardware = HardwareAccelerator.GPU | HardwareAccelerator.CPU
        options = Options(hardware, gpu_options=GpuOptions(enforce_f32=in_fp32))
        model = CompiledModel.from_file(path, environment=self._environment, options=options)
        self._environment = model.environment
        return _Loaded(model, model.create_input_buffers(0), model.create_output_buffers(0))


def _read(buffer: Any) -> Array:
    details = buffer.get_tensor_details()
    values = buffer.read(math.prod(details["shape"]), np.dtype(details["dtype"]).type)
    return np.reshape(values, details["shape"])


def main() -> None:
    serve(_Runner())
