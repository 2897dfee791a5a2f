"""Merges the RESHAPEs that separate rewrites have left one after the other."""

from collections.abc import Collection

from glfuse.ir.builder import substituted
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.assembling import Assembled, assemble
from glfuse.module.module import Module
from glfuse.module.operators import Stored
from glfuse.module.source import Source
from glfuse.rewriting.nodes import alive, ends_of


def merged_reshapes(module: Module, model: Model, added: Collection[Origin]) -> Assembled | None:
    """Only pairs of which one is among the `added`. None if there is no such pair."""
    source, outputs = Source(module, model), set(model.graph.outputs)
    old = [Stored(o, has_effect=source.has_effect(o)).node() for o in model.file_operators]
    reshapes: dict[Tensor, Operator] = {}  # by what they write
    aliases: dict[Tensor, Tensor] = {}
    new = []
    for operator, node in zip(model.file_operators, old, strict=True):
        if not aliases.keys().isdisjoint(node.inputs):
            node = substituted(node, aliases)
        if _is_plain_reshape(operator):
            earlier = reshapes.get(node.inputs[0])
            if earlier and (earlier.origins[0] in added or operator.origin in added):
                first = earlier.inputs[0]
                if first.shape != node.output.shape:
                    node = substituted(node, {earlier.output: first})
                elif node.output not in outputs:
                    aliases[node.output] = first
                    continue
            reshapes[node.output] = node
        new.append(node)
    return None if new == old else assemble(source, alive(new, ends_of(old, outputs)))


def _is_plain_reshape(operator: FileOperator) -> bool:
    x = operator.inputs[0] if operator.origin.name == "RESHAPE" and operator.parts else None
    return x is not None and x.quantization == operator.outputs[0].quantization
