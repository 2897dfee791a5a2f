"""LiteRT's CPU interpreter, by default with its own kernels and without XNNPACK."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from glfuse.base.child import Child, Message
from glfuse.base.idle_children import give_back, take_child
from glfuse.base.progress import Progress, silent
from glfuse.engines.engine import Engine, Session, require_tflite
from glfuse.engines.partition import Partition
from glfuse.importers import ModelFile
from glfuse.importers.interpreter import PROCESS
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import Values

_SECONDS = 120
_KEPT_ELEMENTS = 32 << 20  # in a larger model tensors share their memory, as in an application


@dataclass(frozen=True)
class CpuEngine(Engine):
    options: PlanOptions = field(default=PlanOptions("none"))
    hurries: bool = False  # with XNNPACK, where tensors share their memory anyway

    name = "cpu"
    title = "LiteRT's interpreter"
    has_precisions = False

    def load(self, file: ModelFile, model: AnyModel, progress: Progress = silent) -> Session:
        return _CpuSession(file, require_tflite(self, model), self.hurries)


class _CpuSession(Session):
    renderer = "the CPU"

    def __init__(self, file: ModelFile, model: Model, hurries: bool) -> None:
        self._file, self._model = file, model
        self._sharing = {"shares_memory": np.array(True), "xnnpack": np.array(hurries)}
        self._child: Child | None = take_child(PROCESS, _SECONDS)
        self._keeps_all: bool | None = None  # of the interpreter that the child has open

    @property
    def partition(self) -> Partition:
        return Partition(starts=True, on_gpu=0, on_cpu=len(self._model.file_operators))

    def _ask(
        self, inputs: Sequence[Array], indices: Sequence[int | None], keeps_all: bool
    ) -> Message:
        self._child = self._child or take_child(PROCESS, _SECONDS)
        opening = {}
        if self._keeps_all != keeps_all or (self.starts_afresh and self._model.has_state):
            opening = {"signature": np.array(self._file.signature or "")}
            opening |= {} if keeps_all else self._sharing
            self._keeps_all = None  # until it has opened this model
        arguments = {f"arg{position}": array for position, array in enumerate(inputs)}
        places = {
            "inputs": np.array([tensor.index for tensor in self._model.graph.inputs], int),
            "wanted": np.array(indices, int),
        }
        request = opening | arguments | places
        answer = self._child.ask(request, self._file.write_to if opening else None)
        self._keeps_all = keeps_all
        return answer

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        indices = [tensor.index for tensor in self._model.graph.outputs]
        written = (tensor for node in self._model.graph for tensor in node.outputs)
        answer = self._ask(inputs, indices, sum(t.size for t in written) <= _KEPT_ELEMENTS)
        return [answer[str(index)] for index in indices]

    def tensors(self, inputs: Sequence[Array]) -> Values:
        written = [tensor for operator in self._model.file_operators for tensor in operator.outputs]
        written = [tensor for tensor in written if tensor.index is not None and tensor.has_values]
        answer = self._ask(inputs, [tensor.index for tensor in written], keeps_all=True)
        return {tensor: tensor.to_values(answer[str(tensor.index)]) for tensor in written}

    def unload(self) -> None:
        if self._keeps_all is not None:
            self.close()

    def close(self) -> None:
        if self._child:
            give_back(self._child)
        self._child = self._keeps_all = None
