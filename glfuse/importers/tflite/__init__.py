"""Imports a .tflite file as an operator graph.

Shapes are inferred from the inputs, as the interpreter does, so the ones that the file declares
for other tensors do not matter. Whatever depends only on constants and shapes is folded.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from glfuse.base.errors import InputError
from glfuse.importers.logits import logits_of
from glfuse.importers.tflite import (  # noqa: F401
    arithmetic,
    composites,
    control,
    detection,
    mediapipe,
    movement,
    recurrent,
    selection,
    spectral,
    variables,
    windows,
)
from glfuse.importers.tflite.container import Container
from glfuse.importers.tflite.conversion import Conversion
from glfuse.importers.tflite.reader import require
from glfuse.importers.tflite.subgraph import Subgraph
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Shape
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor, require_size
from glfuse.module.module import Module
from glfuse.module.tables import text

_BODIES = {
    "IF": ("thenSubgraphIndex", "elseSubgraphIndex"),
    "WHILE": ("condSubgraphIndex", "bodySubgraphIndex"),
}


class TfliteFile:
    def __init__(self, module: Module, signature: str | None = None) -> None:
        self.module = module.at(signature)
        file = Container(self.module)
        require(file.outputs, "the model has no outputs")
        self._main = Subgraph(file)
        self.inputs = self._main.inputs
        self.dynamic_axes = tuple(file.dynamic_axes(index) for index in file.inputs)
        self.signature_names = tuple(map(file.signature_names().get, file.inputs))
        self.output_names = tuple(map(file.name, file.outputs))
        returned = (
            entry for table in self.module.signature_tables for entry in table.outputs or ()
        )
        aliases = {int(entry.tensorIndex): text(entry.name) for entry in returned}
        self.output_aliases = tuple(map(aliases.get, file.outputs))
        self.operator_names = frozenset(wiring.origin.name for wiring in self._main.wirings)
        # Two names of one subgraph count as one.
        by_subgraph = {index: name for name, index in reversed(module.signatures.items())}
        chosen = by_subgraph.pop(file.subgraph_index, None)
        self.signature_name = signature or chosen
        self.other_signatures = tuple(by_subgraph[index] for index in sorted(by_subgraph))
        for tensor in self.inputs:
            complaint = f"input {tensor.name!r} has the unsupported type {tensor.file_type}"
            require(not tensor.is_complex, complaint)

    def model(self, input_shapes: Sequence[Shape]) -> Model:
        inputs = [replace(t, shape=s) for t, s in zip(self.inputs, input_shapes, strict=True)]
        for tensor in inputs:
            require_size(tensor.shape, tensor.name)
        model = _model(self._main, inputs, callers=frozenset())
        return replace(
            model, logits=logits_of(model.graph, self.signature_names, self.output_aliases)
        )


def _model(subgraph: Subgraph, inputs: Sequence[Tensor], callers: frozenset[int]) -> Model:
    conversion = Conversion(subgraph)
    operators, outputs = conversion.convert(subgraph, inputs)
    graph = Graph(inputs, outputs, (part for operator in operators for part in operator.parts))
    graph.verify("import")
    for place, operator in enumerate(operators):
        if fields := _BODIES.get(operator.origin.name):
            indices = sorted({getattr(operator.options, field) for field in fields} - callers)
            bodies = cache(partial(_bodies, subgraph, indices, callers))
            operators[place] = replace(operator, bodies=bodies)
    return Model(graph, tuple(operators), state=conversion.state.variables())


def _bodies(caller: Subgraph, indices: Sequence[int], callers: frozenset[int]) -> list[Model]:
    models = []
    for index in indices:
        with suppress(InputError):  # it may need the variables of its caller
            if (body := caller.other(index)).file.is_delegated:
                models.append(_model(body, body.inputs, callers | {index}))
    return models
