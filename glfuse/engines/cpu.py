"""LiteRT's CPU interpreter, with its own kernels and without XNNPACK."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from glfuse.base.errors import require
from glfuse.base.progress import Progress, silent
from glfuse.engines.child import Child, Message
from glfuse.engines.engine import Engine, Session
from glfuse.importers import ModelFile
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import Values

_SECONDS = 120


@dataclass(frozen=True)
class CpuEngine(Engine):
    options: PlanOptions = field(default=PlanOptions("none"))

    name = "cpu"
    title = "LiteRT's interpreter"

    def load(self, file: ModelFile, model: AnyModel, progress: Progress = silent) -> Session:
        require(file.is_tflite, f"{self.title} runs only .tflite models")
        assert isinstance(model, Model)
        return _CpuSession(file, model)


class _CpuSession(Session):
    renderer = "the CPU"

    def __init__(self, file: ModelFile, model: Model) -> None:
        self._model = model
        self.on_cpu = {operator.origin for operator in model.file_operators}
        self._child = Child("glfuse.engines.cpu_process", _SECONDS)
        self._opening = {
            "model": np.frombuffer(file.content, np.uint8),
            "signature": np.array(file.signature or ""),
        }

    def _ask(self, inputs: Sequence[Array], indices: Sequence[int | None]) -> Message:
        opening, self._opening = self._opening, {}
        arguments = {f"arg{position}": array for position, array in enumerate(inputs)}
        return self._child.ask({**opening, **arguments, "wanted": np.array(indices, int)})

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        indices = [tensor.index for tensor in self._model.graph.outputs]
        answer = self._ask(inputs, indices)
        return [answer[str(index)] for index in indices]

    def tensors(self, inputs: Sequence[Array]) -> Values:
        written = [tensor for operator in self._model.file_operators for tensor in operator.outputs]
        answer = self._ask(inputs, [tensor.index for tensor in written])
        return {tensor: tensor.to_values(answer[str(tensor.index)]) for tensor in written}

    def close(self) -> None:
        self._child.close()
