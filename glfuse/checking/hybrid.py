"""Finds the layers with quantized weights and a float input, which an engine may quantize too."""

from glfuse.ir import ops
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator


def hybrid_layers(operator: FileOperator) -> list[Operator]:
    operands = (tensor for inner in (operator, *operator.inlined) for tensor in inner.inputs)
    if not any(tensor and tensor.scales is not None for tensor in operands):
        return []
    return [
        part
        for part in operator.parts
        if isinstance(part.op, ops.Weighted | ops.MatMul)
        if not part.inputs[0].quantization and part.inputs[0].data is None
    ]
