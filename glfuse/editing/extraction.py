"""Cuts some operators out of a .tflite file, as a model of their own."""

import copy
from collections.abc import Collection
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import flatbuffer
from glfuse.importers import ModelFile
from glfuse.importers.tflite.container import integers
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import FLOAT32, Tensor


class Extract(NamedTuple):
    content: bytes
    inputs: list[Tensor]  # of the whole model, like `outputs`
    outputs: list[Tensor]
    origins: list[Origin]  # in the whole model, of each operator but the copies at the end


class Extractor:
    def __init__(self, file: ModelFile, model: Model) -> None:
        self._model, self._root = model, flatbuffer.unpack(file.content)
        self._graph = flatbuffer.subgraph_of(self._root, file.signature)
        # A kind that the model lacks, so that a fault of its own operators spares the copies.
        names = {operator.origin.name for operator in model.file_operators}
        self._copier = next((name for name in flatbuffer.COPIES if name not in names), "SUB")

    def extract(
        self,
        kept: Collection[FileOperator],
        watched: Collection[Tensor] = (),
        exposed: Collection[Tensor] = (),
    ) -> Extract:
        """Its outputs are the model's own, what nothing in it reads, and those that are given.

        A watched tensor that it also reads comes out through a copy: engines lose such outputs.
        """
        operators = self._with_constants(set(kept))
        read = dict.fromkeys(t for operator in operators for t in operator.inputs if t)
        written = dict.fromkeys(t for operator in operators for t in operator.outputs)
        inputs = [t for t in read if t not in written and t.data is None]
        ends = [t for t in written if t not in read]
        is_output = self._model.graph.is_output
        own = [t for t in written if t in read and (is_output(t) or t in exposed)]
        copied = [t for t in written if t in read and t in watched]
        copied = [t for t in copied if t.dtype == FLOAT32 or t not in own]
        graph = schema.SubGraphT(tensors=[], operators=[])
        root = schema.ModelT(self._root.version, [], [graph], buffers=[schema.BufferT()])
        indices: dict[int | None, int] = {-1: -1}
        for tensor in read | written:
            indices[tensor.index] = len(graph.tensors)
            graph.tensors.append(self._tensor(root, tensor, is_written=tensor in written))
        for operator in operators:
            table = copy.copy(self._graph.operators[operator.origin.position])
            root.operatorCodes.append(self._root.operatorCodes[table.opcodeIndex])
            table.opcodeIndex, table.intermediates = len(root.operatorCodes) - 1, None
            table.inputs = [indices[index] for index in integers(table.inputs)]
            table.outputs = [indices[index] for index in integers(table.outputs)]
            graph.operators.append(table)
        graph.inputs = [indices[tensor.index] for tensor in inputs]
        # Some runners return an output that has a reader last, wherever it is listed.
        graph.outputs = [
            *(indices[tensor.index] for tensor in ends),
            *(self._copy(root, indices[tensor.index], tensor) for tensor in copied),
            *(indices[tensor.index] for tensor in own),
        ]
        origins = [operator.origin for operator in operators]
        return Extract(flatbuffer.pack(root), inputs, [*ends, *copied, *own], origins)

    def _tensor(self, root: Any, tensor: Tensor, is_written: bool) -> Any:
        source = self._graph.tensors[tensor.index]
        table = copy.copy(source)
        table.shape, table.shapeSignature, table.buffer = list(tensor.shape), None, 0
        if tensor.data is not None and not is_written:
            table.buffer = len(root.buffers)
            root.buffers.append(self._root.buffers[source.buffer])
        return table

    def _copy(self, root: Any, index: int, tensor: Tensor) -> int:
        """The index of the tensor to hand out in its place."""
        if tensor.dtype != FLOAT32:
            return index
        graph = root.subgraphs[0]
        result = len(graph.tensors)
        graph.tensors.append(schema.TensorT(list(tensor.shape), name=f"glfuse_{result}"))
        graph.operators.append(schema.OperatorT(inputs=[index], outputs=[result]))
        flatbuffer.make_copy(root, graph, graph.operators[-1], self._copier)
        return result

    def _with_constants(self, kept: set[FileOperator]) -> list[FileOperator]:
        """With the operators that only prepare their constants, such as DEQUANTIZE."""
        operators: list[FileOperator] = []
        needed: set[Tensor | None] = set()
        for operator in reversed(self._model.file_operators):
            if operator in kept or (not operator.parts and needed.intersection(operator.outputs)):
                operators.append(operator)
                needed.update(operator.inputs)
        return operators[::-1]
