"""Makes a module of operators, in the place of another's. All else in that one is kept."""

import hashlib
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.module import tables
from glfuse.module.calls import called_subgraphs
from glfuse.module.module import Module
from glfuse.module.operators import Builtin, Stored
from glfuse.module.overwriting import with_safe_operands
from glfuse.module.pruning import by_itself, prune_tensors, pruned
from glfuse.module.source import OPAQUE_TYPES, Source
from glfuse.module.tables import NOT_DELEGATED, integers
from glfuse.module.versions import version_of

_SMALLEST_HALVED = 64  # values; the DEQUANTIZE would take more room than fewer save


class Assembled(NamedTuple):
    module: Module
    positions: list[int]  # for each operator, the old one that it stems from


def assemble(source: Source, nodes: Sequence[Operator]) -> Assembled:
    """Each node is a `Builtin` or `Stored`."""
    edges = source.model.graph
    assembler = _Assembler(source)
    assembler.add(edges.inputs, list(with_safe_operands(nodes, edges.outputs)), edges.outputs)
    return Assembled(pruned(assembler.module, assembler.positions), assembler.positions)


def assemble_alone(source: Source, nodes: Sequence[Operator]) -> Module:
    """A module of just these, which takes what they read and returns what the last one writes."""
    assembler = _Assembler(source)
    written = {tensor for node in nodes for tensor in node.outputs}
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs if tensor.data is None)
    inputs = [tensor for tensor in read if tensor not in written]
    module = assembler.module
    module.graph.inputs, module.graph.outputs = assembler.add(inputs, nodes, nodes[-1].outputs)
    module.root.signatureDefs = module.root.metadata = None
    prune_tensors(module)
    return by_itself(module)


def _digest(values: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(values).data).digest()


class _Assembler:
    def __init__(self, source: Source) -> None:
        self.module, self.positions = source.module.copied(), list[int]()
        self._source, self._root, self._graph = source, self.module.root, self.module.graph
        self._graph.operators = []
        self._indices: dict[Tensor, int] = {}
        self._constants: dict[Hashable, int] = {}
        self._position = 0

    def add(
        self, inputs: Sequence[Tensor], nodes: Sequence[Operator], outputs: Sequence[Tensor]
    ) -> tuple[list[int], list[int]]:
        """Returns the indices of the inputs and of the outputs."""
        given = list(map(self._computed, inputs))
        written = {tensor for node in nodes for tensor in node.outputs}
        for tensor in outputs:
            if tensor.data is not None and tensor not in written:
                table = self._graph.tensors[self._computed(tensor)]
                if not self._has_data(table):
                    table.buffer = self._buffer(tensor.from_values(tensor.data))
        for node in nodes:
            self._position = node.origins[0].position
            if isinstance(node.op, Stored):
                self._stored(node.op, node)
            else:
                assert isinstance(node.op, Builtin)
                operands = list(map(self._operand, node.inputs))
                self._builtin(node.op, operands, self._computed(node.output))
        return given, [self._indices[tensor] for tensor in outputs if tensor in self._indices]

    def _append(self, table: Any) -> None:
        self._graph.operators.append(table)
        self.positions.append(self._position)

    def _builtin(self, op: Builtin, inputs: list[int], output: int) -> None:
        table = schema.OperatorT(inputs=inputs, outputs=[output])
        if op.options is not None:
            tables.set_options(table, op.options)
        version = _version(op.name, table, self._graph)
        table.opcodeIndex = tables.code_index(self._root, op.name, version)
        self._append(table)

    def _stored(self, op: Stored, node: Operator) -> None:
        """The importer gives an operator with a state more operands than the file lists."""
        old, operands = self._source.table(op.operator), iter(node.inputs)
        table, slots = copy(old), op.operator.inputs[: len(integers(old.inputs))]
        table.inputs = [self._operand(next(operands)) if x else -1 for x in slots]
        table.outputs = list(map(self._computed, node.outputs[: len(integers(old.outputs))]))
        if isinstance(op.new_options, bytes):
            table.customOptions = np.frombuffer(op.new_options, np.uint8)
        elif op.new_options is not None:
            table.builtinOptions = op.new_options
        name = op.operator.origin.name
        version = _version(name, table, self._graph)
        if version != _version(name, old, self._source.module.graph):
            table.opcodeIndex = tables.code_index(self._root, name, version)
        for index in called_subgraphs(self._root, [table]) if op.hides_subgraphs else ():
            subgraph = self._root.subgraphs[index] = copy(self._root.subgraphs[index])
            subgraph.name = NOT_DELEGATED + (subgraph.name or b"").removeprefix(NOT_DELEGATED)
        self._append(table)

    def _computed(self, tensor: Tensor) -> int:
        """A tensor of the old module keeps its entry, with the shape that it has now."""
        if tensor in self._indices:
            return self._indices[tensor]
        if (index := self._source.indices.get(tensor)) is None:
            index = self._new_tensor(tensor)
        elif self._graph.tensors[index].type not in OPAQUE_TYPES and not self._source.unsized:
            self._graph.tensors[index].shape = list(tensor.shape)
        self._indices[tensor] = index
        return index

    def _operand(self, tensor: Tensor) -> int:
        if tensor not in self._indices:
            index = self._source.indices.get(tensor)
            if index is None or not self._has_data(self._graph.tensors[index]):
                index = self._constant(tensor)
            self._indices[tensor] = index
        return self._indices[tensor]

    def _has_data(self, table: Any) -> bool:
        data = self._root.buffers[table.buffer].data
        is_empty = 0 in integers(table.shape)
        return bool(table.isVariable) or is_empty or (data is not None and len(data) > 0)

    def _constant(self, tensor: Tensor) -> int:
        assert tensor.data is not None, f"nothing writes {tensor.name!r}"
        values = np.ascontiguousarray(tensor.from_values(tensor.data))
        scales = None if tensor.scales is None else tensor.scales.tobytes()
        key = _digest(values), tensor.shape, tensor.dtype, tensor.quantization, scales
        if key not in self._constants:
            index = self._constants[key] = self._new_tensor(tensor)
            if (halves := self._as_halves(values)) is None:
                self._graph.tensors[index].buffer = self._buffer(values)
            else:
                stored = replace(tensor, dtype=halves.dtype, data=halves)
                self._builtin(Builtin("DEQUANTIZE"), [self._constant(stored)], index)
        return self._constants[key]

    def _as_halves(self, values: Array) -> Array | None:
        """Weights that the file held as half floats stay that small."""
        is_large = values.dtype == FLOAT32 and values.size >= _SMALLEST_HALVED
        if not (is_large and self._source.stores_halves):
            return None
        with np.errstate(over="ignore"):
            halves = values.astype(np.float16)
        return halves if np.array_equal(halves, values) else None

    def _buffer(self, values: Array) -> int:
        """Weights that an embedding or another signature shares are stored once."""
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        for index in self._source.buffers_of_size.get(data.size, ()):
            stored = self._root.buffers[index].data
            if np.array_equal(stored[:64], data[:64]) and np.array_equal(stored, data):
                return index
        return tables.add_buffer(self._root, data)

    def _new_tensor(self, tensor: Tensor) -> int:
        index = len(self._graph.tensors)
        name = f"{tensor.name.partition('/glfuse_')[0]}/glfuse_{index}".encode()
        table = schema.TensorT(list(tensor.shape), tables.type_code(tensor.dtype), 0, name)
        if grid := tensor.quantization:
            table.quantization = schema.QuantizationParametersT(
                scale=[grid.scale], zeroPoint=[grid.zero_point]
            )
        elif tensor.scales is not None and tensor.dtype.kind == "i":
            count = len(tensor.scales)
            table.quantization = schema.QuantizationParametersT(
                scale=tensor.scales.tolist(),
                zeroPoint=[0] * count,
                quantizedDimension=0 if count in (1, tensor.shape[0]) else tensor.rank - 1,
            )
        self._graph.tensors.append(table)
        return index


def _version(name: str, operator: Any, graph: Any) -> int:
    inputs, outputs = (
        [graph.tensors[index] if index >= 0 else None for index in integers(side)]
        for side in (operator.inputs, operator.outputs)
    )
    return version_of(name, operator.builtinOptions, inputs, outputs)
