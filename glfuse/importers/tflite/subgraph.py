"""One subgraph of a file, with all that does not depend on its inputs' shapes."""

from glfuse.base.errors import require
from glfuse.importers.ordering import Wiring, execution_order
from glfuse.importers.tflite.container import Container
from glfuse.ir.graph import Origin
from glfuse.module.tables import integers


class Subgraph:
    def __init__(self, file: Container) -> None:
        self.file = file
        wirings = [
            Wiring(
                Origin(position, file.operator_kind(operator)[0]),
                [index for index in integers(operator.inputs) if index != -1],
                integers(operator.outputs),
            )
            for position, operator in enumerate(file.operators)
        ]
        require(len(set(file.inputs)) == len(file.inputs), "the model lists an input twice")
        written = {index for wiring in wirings for index in wiring.writes}
        read = {index for wiring in wirings for index in wiring.reads} | {*file.outputs}
        stored = read - written - {*file.inputs}
        self.constants = {
            i: file.constant(i) for i in stored if file.is_constant(i) or file.is_empty(i)
        }
        self.sparse = frozenset(index for index in self.constants if file.is_sparse(index))
        given = {*self.constants, *file.inputs}
        order = execution_order(wirings, given, file.outputs, file.name)
        self.wirings = [wirings[position] for position in order]
        self.inputs = tuple(file.declared(index) for index in file.inputs)
        self._others: dict[int, Subgraph] = {}

    def other(self, index: int) -> "Subgraph":
        """Another subgraph of the same file. It is read once, however often it is called."""
        if index not in self._others:
            self._others[index] = Subgraph(self.file.other_subgraph(index))
        return self._others[index]

    def passes_through(self, position: int) -> bool:
        """Whether it returns an input as it is, in the same place."""
        return self.file.inputs[position:][:1] == self.file.outputs[position:][:1]
