"""LiteRT's interpreter as a child process. A request brings a model, or is for the last one."""

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from glfuse.base.child import MODEL, Message, serve
from glfuse.ir.layout import Array


class _Runner:
    def __init__(self) -> None:
        self._core: Any = None

    def _open(self, path: str, signature: str, keeps_all: bool, xnnpack: bool) -> None:
        own_kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._interpreter = Interpreter(
            model_path=path,
            experimental_op_resolver_type=OpResolverType.AUTO if xnnpack else own_kernels,
            experimental_preserve_all_tensors=keeps_all,  # else some kernels overwrite their inputs
        )
        core = self._core = self._interpreter._interpreter  # its public methods stop at subgraph 0
        self._subgraph = core.GetSubgraphIndexFromSignature(signature) if signature else 0
        self._signature = self._interpreter.get_signature_runner(signature) if signature else None

    def __call__(self, request: Message) -> Message:
        if MODEL in request:
            keeps_all, xnnpack = "shares_memory" not in request, bool(request.get("xnnpack"))
            self._open(str(request[MODEL]), str(request["signature"]), keeps_all, xnnpack)
        core = self._core
        if "only_prepare" in request:
            core.AllocateTensors(self._subgraph)
            return {}
        indices = request["inputs"] if "inputs" in request else core.InputIndices()
        arrays = {index: request[f"arg{n}"] for n, index in enumerate(indices.tolist())}
        if self._signature:
            inputs = self._signature.get_input_details().items()
            self._signature(**{name: arrays[details["index"]] for name, details in inputs})
        else:
            self._run_first_subgraph(arrays)
        if "wanted" not in request:
            return {f"out{n}": self._read(i) for n, i in enumerate(core.OutputIndices().tolist())}
        return {str(index): self._read(index) for index in request["wanted"].tolist()}

    def _run_first_subgraph(self, arrays: dict[int, Array]) -> None:
        core = self._core
        for index, array in arrays.items():
            core.ResizeInputTensor(index, np.array(array.shape, np.int32), False, 0)
        core.AllocateTensors(0)
        for index, array in arrays.items():
            if array.size:
                core.SetTensor(index, array, 0)
        core.Invoke(0)

    def _read(self, index: int) -> Array:
        """The interpreter refuses to hand out an empty tensor."""
        shape = self._core.TensorSize(index, self._subgraph)
        if not shape.all():
            return np.zeros(shape, self._core.TensorType(index, self._subgraph))
        return np.asarray(self._core.GetTensor(index, self._subgraph))


def main() -> None:
    serve(_Runner())
