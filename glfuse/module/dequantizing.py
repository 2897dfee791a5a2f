"""The float twin of a quantized model: the same operators, with nothing rounded to steps."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.module.module import Module
from glfuse.module.pruning import pruned
from glfuse.module.tables import add_buffer, make_copy


def dequantized(module: Module, model: Model) -> Module:
    module = module.copied()
    root, graph, positions = module.root, module.graph, []
    tables, graph.operators = graph.operators, []
    for operator in model.file_operators:
        table = tables[operator.origin.position]
        is_unpacker = not operator.parts and any(map(_is_quantized, operator.inputs))
        for tensor in filter(None, (*operator.inputs, *operator.outputs)):
            if _is_quantized(tensor) or (is_unpacker and tensor in operator.outputs):
                _make_float(root, graph.tensors[tensor.index], tensor)
        if is_unpacker:
            continue
        if _only_requantizes(operator):
            make_copy(root, graph, table, "SUB")
        graph.operators.append(table)
        positions.append(operator.origin.position)
    return pruned(module, positions)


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
        table.buffer, table.sparsity = add_buffer(root, values), None
