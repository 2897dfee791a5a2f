"""Puts several modules side by side in one, so that one run serves them all."""

from collections.abc import Sequence

from ai_edge_litert import schema_py_generated as schema

from glfuse.module.module import Module
from glfuse.module.tables import integers


def side_by_side(modules: Sequence[Module]) -> tuple[Module, list[int]]:
    """The inputs keep their order. For each output, the list has its place among all of theirs."""
    graph = schema.SubGraphT(tensors=[], operators=[], inputs=[])
    root = schema.ModelT(3, [], [graph], buffers=[])
    outputs: list[int] = []
    for number, module in enumerate(module.copied() for module in modules):
        part, first = module.graph, len(graph.tensors)
        for tensor in part.tensors:
            tensor.name = b"%d/%b" % (number, tensor.name or b"")
            tensor.buffer += len(root.buffers) if tensor.buffer else 0
        for operator in part.operators:
            operator.opcodeIndex += len(root.operatorCodes)
            operator.inputs = _shifted(operator.inputs, first)
            operator.outputs = _shifted(operator.outputs, first)
        graph.inputs += _shifted(part.inputs, first)
        outputs += _shifted(part.outputs, first)
        graph.tensors += part.tensors
        graph.operators += part.operators
        root.buffers += module.root.buffers
        root.operatorCodes += module.root.operatorCodes
    # As in a cut, an output that has a reader comes last.
    read = {index for operator in graph.operators for index in operator.inputs}
    order = sorted(range(len(outputs)), key=lambda place: outputs[place] in read)
    graph.outputs = [outputs[place] for place in order]
    return Module(root), order


def _shifted(indices: Sequence[int] | None, by: int) -> list[int]:
    return [index if index < 0 else index + by for index in integers(indices)]
