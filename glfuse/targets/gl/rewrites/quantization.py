"""A quantized model is computed in floats, and rounded wherever the file stores integers."""

from dataclasses import replace

from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.parsing.operands import quantizer


def insert_quantization(state: Compilation) -> None:
    graph: Graph[Operator] = state.graph
    if not any(node.output.quantization for node in graph):
        return
    nodes = []
    rounded: dict[Tensor, Tensor] = {}
    for node in graph:
        node = replace(node, inputs=tuple(rounded.get(tensor, tensor) for tensor in node.inputs))
        tensor = node.output
        is_rounded = node.label == "quantize_and_dequantize"
        if is_rounded or not tensor.quantization or not graph.consumer_count(tensor):
            nodes.append(node)
            continue
        # The file's tensor is the rounded one, unless the caller gets it straight from the node.
        twin = Tensor(f"{tensor.name}/float", tensor.shape)
        raw, rounded[tensor] = (tensor, twin) if graph.is_output(tensor) else (twin, tensor)
        nodes.append(replace(node, outputs=(raw, *node.outputs[1:])))
        nodes.append(Operator.of(quantizer(tensor), [raw], rounded[tensor], node))
    state.graph = graph.with_nodes(nodes)
