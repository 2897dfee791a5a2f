"""The float twin of a quantized model: the same operators, with nothing rounded to steps."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import flatbuffer
from glfuse.importers import ModelFile
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import FLOAT32, Tensor


def dequantized(file: ModelFile, model: Model) -> tuple[bytes, list[Origin]]:
    """The file, and for each of its operators the one of `model` that it stands for."""
    root = flatbuffer.unpack(file.content)
    graph = flatbuffer.subgraph_of(root, file.signature)
    tables, graph.operators, origins = graph.operators, [], []
    for operator in model.file_operators:
        table = tables[operator.origin.position]
        is_unpacker = not operator.parts and any(map(_is_quantized, operator.inputs))
        for tensor in filter(None, (*operator.inputs, *operator.outputs)):
            if _is_quantized(tensor) or (is_unpacker and tensor in operator.outputs):
                _make_float(root, graph.tensors[tensor.index], tensor)
        if is_unpacker:
            continue
        if _only_requantizes(operator):
            flatbuffer.make_copy(root, graph, table, "SUB")
        graph.operators.append(table)
        origins.append(operator.origin)
    return flatbuffer.pack(root), origins


def _is_quantized(tensor: Tensor | None) -> bool:
    return bool(tensor and (tensor.quantization or tensor.scales is not None))


def _only_requantizes(operator: FileOperator) -> bool:
    is_conversion = operator.origin.name in ("QUANTIZE", "DEQUANTIZE")
    return is_conversion and any(map(_is_quantized, (*operator.inputs, *operator.outputs)))


def _make_float(root: Any, table: Any, tensor: Tensor) -> None:
    if tensor.value_dtype.kind == "f":
        table.type, table.quantization = schema.TensorType.FLOAT32, None
    if tensor.data is not None:
        values = tensor.data.astype(FLOAT32) if tensor.data.dtype.kind == "f" else tensor.data
        table.buffer, table.sparsity = len(root.buffers), None
        root.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
