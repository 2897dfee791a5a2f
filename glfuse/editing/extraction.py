"""Cuts some operators out of a .tflite file, as a model of their own."""

import copy
from collections.abc import Collection

from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import flatbuffer
from glfuse.importers import ModelFile
from glfuse.importers.tflite.container import integers
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor


class Extractor:
    def __init__(self, file: ModelFile, model: Model) -> None:
        self._model, self._root = model, flatbuffer.unpack(file.content)
        self._graph = flatbuffer.subgraph_of(self._root, file.signature)

    def extract(self, kept: Collection[FileOperator]) -> tuple[bytes, list[Tensor]]:
        """The file, and the tensors of the whole model that have become its inputs."""
        operators = self._with_constants(kept)
        read = dict.fromkeys(t for operator in operators for t in operator.inputs if t)
        written = dict.fromkeys(t for operator in operators for t in operator.outputs)
        inputs = [t for t in read if t not in written and t.data is None]
        outputs = [t for t in written if t not in read or self._model.graph.is_output(t)]
        graph = schema.SubGraphT(tensors=[], operators=[])
        root = schema.ModelT(self._root.version, [], [graph], buffers=[schema.BufferT()])
        indices = {-1: -1}
        for tensor in read | written:
            assert tensor.index is not None
            table = copy.copy(self._graph.tensors[tensor.index])
            table.shape, table.shapeSignature, table.buffer = list(tensor.shape), None, 0
            if tensor.data is not None and tensor not in written:
                root.buffers.append(self._root.buffers[self._graph.tensors[tensor.index].buffer])
                table.buffer = len(root.buffers) - 1
            indices[tensor.index] = len(graph.tensors)
            graph.tensors.append(table)
        for operator in operators:
            table = copy.copy(self._graph.operators[operator.origin.position])
            root.operatorCodes.append(self._root.operatorCodes[table.opcodeIndex])
            table.opcodeIndex, table.intermediates = len(root.operatorCodes) - 1, None
            table.inputs = [indices[index] for index in integers(table.inputs)]
            table.outputs = [indices[index] for index in integers(table.outputs)]
            graph.operators.append(table)
        graph.inputs, graph.outputs = (
            [indices[t.index or 0] for t in side] for side in (inputs, outputs)
        )
        return flatbuffer.pack(root), inputs

    def _with_constants(self, kept: Collection[FileOperator]) -> list[FileOperator]:
        """With the operators that only prepare their constants, such as DEQUANTIZE."""
        operators: list[FileOperator] = []
        needed: set[Tensor | None] = set()
        for operator in reversed(self._model.file_operators):
            if operator in kept or (not operator.parts and needed.intersection(operator.outputs)):
                operators.append(operator)
                needed.update(operator.inputs)
        return operators[::-1]
