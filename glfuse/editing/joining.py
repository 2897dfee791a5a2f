"""Puts several models side by side in one file, so that one run serves them all."""

from collections.abc import Sequence

from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import flatbuffer
from glfuse.importers.tflite.container import integers


def side_by_side(contents: Sequence[bytes]) -> tuple[bytes, list[int]]:
    """Its inputs are theirs, in order. For each of its outputs: the place among all of theirs."""
    graph = schema.SubGraphT(tensors=[], operators=[], inputs=[])
    root = schema.ModelT(3, [], [graph], buffers=[])
    outputs: list[int] = []
    for number, content in enumerate(contents):
        model = flatbuffer.unpack(content)
        own, first = model.subgraphs[0], len(graph.tensors)
        for tensor in own.tensors:
            tensor.name = b"%d/%b" % (number, tensor.name or b"")
            tensor.buffer += len(root.buffers) if tensor.buffer else 0
        for operator in own.operators:
            operator.opcodeIndex += len(root.operatorCodes)
            operator.inputs = _shifted(operator.inputs, first)
            operator.outputs = _shifted(operator.outputs, first)
        graph.inputs += _shifted(own.inputs, first)
        outputs += _shifted(own.outputs, first)
        graph.tensors += own.tensors
        graph.operators += own.operators
        root.buffers += model.buffers
        root.operatorCodes += model.operatorCodes
    # As in a cut, an output that has a reader comes last.
    read = {index for operator in graph.operators for index in operator.inputs}
    order = sorted(range(len(outputs)), key=lambda place: outputs[place] in read)
    graph.outputs = [outputs[place] for place in order]
    return flatbuffer.pack(root), order


def _shifted(indices: Sequence[int] | None, by: int) -> list[int]:
    return [index if index < 0 else index + by for index in integers(indices)]
