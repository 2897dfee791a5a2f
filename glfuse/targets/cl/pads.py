"""PADV2's value is read as a float32, whatever type the file stores it in."""

from dataclasses import replace

from glfuse.faults.padding import PAD_VALUE_IGNORED
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.targets.gl.partition import halves_in
from glfuse.targets.gl.passes import ModelCompilation
from glfuse.targets.planner.operations import UnmergedPad, pad_of


def misread_values(state: ModelCompilation) -> None:
    """One or two bytes make a float32 that is all but zero."""
    halves = halves_in(state.model)
    misread = {
        operator.origin
        for operator in state.model.file_operators
        if operator.origin.name == "PADV2"
        and (operator.outputs[0].quantization or not halves.isdisjoint(operator.inputs[2:]))
    }
    graph: Graph[Operator] = state.graph
    for key in graph.walk():
        node = graph[key]
        if not (pad := pad_of(node.op)) or not pad.value or node.origins[0] not in misread:
            continue
        message = f"{node.origins[0]} pads with 0, since its value is not stored as a float32"
        if state.trace.hazard(PAD_VALUE_IGNORED, node, message):
            zeros = replace(pad, value=0)
            graph.replace(key, replace(node, op=zeros if node.op is pad else UnmergedPad(zeros)))
