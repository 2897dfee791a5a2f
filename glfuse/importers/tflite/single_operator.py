"""Writes one operator of a file as a model of its own, for LiteRT to run."""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.importers.tflite.container import Container
from glfuse.importers.tflite.reader import Reader
from glfuse.ir.tensor import Tensor
from glfuse.module.calls import named_subgraphs
from glfuse.module.module import Module
from glfuse.module.tables import integers
from glfuse.module.writer import write_module


def single_operator_model(reader: Reader) -> bytes:
    """Its inputs are the operands that are no constants, each once."""
    file, operator = reader.file, copy.copy(reader.table)
    graph = schema.SubGraphT(tensors=[], inputs=[], operators=[operator])
    root = schema.ModelT(3, file.root.operatorCodes, [graph], buffers=[schema.BufferT()])
    if list(named_subgraphs(operator)):
        root.subgraphs += file.root.subgraphs[1:]
        root.buffers = [_buffer(file, index) for index in range(len(file.root.buffers or ()))]
    else:  # LiteRT refuses a file for any code that it does not know, used or not
        root.operatorCodes, operator.opcodeIndex = [root.operatorCodes[operator.opcodeIndex]], 0
    places = {-1: -1}

    def place(index: int, tensor: Tensor | None = None) -> int:
        if index not in places:
            places[index] = len(graph.tensors)
            graph.tensors.append(_tensor(root, file, index, tensor))
            if tensor and tensor.data is None:
                graph.inputs.append(places[index])
        return places[index]

    operator.inputs = list(map(place, integers(operator.inputs), reader.operands))
    operator.outputs = graph.outputs = list(map(place, integers(operator.outputs)))
    operator.intermediates = list(map(place, integers(operator.intermediates)))
    return write_module(Module(root))


def _buffer(file: Container, index: int) -> Any:
    data = file.buffer(index)
    return schema.BufferT(data if data.size else None)


def _tensor(root: Any, file: Container, index: int, operand: Tensor | None) -> Any:
    table = copy.copy(file.table(index))
    stored, table.buffer = table.buffer, 0
    if operand is None or table.isVariable:
        return table
    table.shape, table.shapeSignature = list(operand.file_shape), None
    if operand.data is not None:
        table.buffer = len(root.buffers)
        if file.is_constant(index):
            root.buffers.append(_buffer(file, stored))
        else:  # it was folded
            folded = file.declared(index).from_values(operand.data)
            root.buffers.append(schema.BufferT(np.frombuffer(folded.tobytes(), np.uint8)))
    return table
