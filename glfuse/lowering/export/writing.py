"""Writes operators into the user's file, in the place of its own. All else in it is kept."""

import copy
import hashlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.lowering.export.source import OPAQUE_TYPES, Source
from glfuse.lowering.file_ops import Builtin, Original
from glfuse.module.calls import called_subgraphs
from glfuse.module.module import Module
from glfuse.module.pruning import pruned
from glfuse.module.tables import NOT_DELEGATED, integers

_SMALLEST_HALVED = 64  # values; the DEQUANTIZE would take more room than fewer save
_DEQUANTIZE_HALVES = Builtin("DEQUANTIZE", version=3)


def _digest(values: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(values).data).digest()


class Writer:
    def __init__(self, source: Source) -> None:
        self._source, self._root, self._graph = source, source.root, source.graph
        self._indices: dict[Tensor, int] = {}
        self._constants: dict[Hashable, int] = {}
        self._codes: dict[tuple[str, int], int] = {}
        self._halves = source.stores_halves
        self._positions: list[int] = []
        self._position = 0
        buffers = enumerate(self._root.buffers or ())
        self._buffers = {_digest(own.data): n for n, own in buffers if own.data is not None}

    def write(self, nodes: Sequence[Operator]) -> tuple[Module, tuple[int, ...]]:
        """The file, and for each of its operators the one of the user's file that it stems from."""
        self._graph.operators = []
        self._root.buffers = self._root.buffers or [schema.BufferT()]
        edges = self._source.model.graph
        for tensor in edges.inputs:
            self._computed(tensor)
        written = {tensor for node in nodes for tensor in node.outputs}
        for tensor in edges.outputs:
            if tensor.data is not None and tensor not in written:
                table = self._graph.tensors[self._computed(tensor)]
                table.buffer = self._buffer(tensor.from_values(tensor.data))
        for node in nodes:
            self._position = node.origins[0].position
            if isinstance(node.op, Original):
                self._original(node.op, node)
            else:
                assert isinstance(node.op, Builtin)
                inputs = list(map(self._operand, node.inputs))
                self._builtin(node.op, inputs, self._computed(node.output))
        return pruned(self._source.module, self._positions), tuple(self._positions)

    def _append(self, table: Any) -> None:
        self._graph.operators.append(table)
        self._positions.append(self._position)

    def _builtin(self, op: Builtin, inputs: list[int], output: int) -> None:
        if (key := (op.name, op.version)) not in self._codes:
            code = getattr(schema.BuiltinOperator, op.name)
            self._codes[key] = len(self._root.operatorCodes)
            self._root.operatorCodes.append(
                schema.OperatorCodeT(min(code, 127), None, op.version, code)
            )
        table = schema.OperatorT(self._codes[key], inputs, [output])
        if op.options is not None:
            kind = type(op.options).__name__.removesuffix("T")
            table.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            table.builtinOptions = op.options
        self._append(table)

    def _original(self, op: Original, node: Operator) -> None:
        """The importer gives an operator with a state more operands than the file lists."""
        table, operands = copy.copy(self._source.table(op.operator)), iter(node.inputs)
        slots = zip(op.operator.inputs, integers(table.inputs), strict=False)
        table.inputs = [self._operand(next(operands)) if old else index for old, index in slots]
        table.outputs = list(map(self._computed, node.outputs[: len(integers(table.outputs))]))
        for index in called_subgraphs(self._root, [table]) if op.hides_subgraphs else ():
            subgraph = self._root.subgraphs[index] = copy.copy(self._root.subgraphs[index])
            subgraph.name = NOT_DELEGATED + (subgraph.name or b"").removeprefix(NOT_DELEGATED)
        self._append(table)

    def _computed(self, tensor: Tensor) -> int:
        """A tensor of the user's file keeps its entry, with its shape fixed."""
        if (index := self._source.indices.get(tensor)) is None:
            index = self._new_tensor(tensor)
        elif (table := self._graph.tensors[index]).type not in OPAQUE_TYPES:
            table.shape, table.shapeSignature = list(tensor.shape), None
        self._indices[tensor] = index
        return index

    def _operand(self, tensor: Tensor) -> int:
        if tensor not in self._indices:
            index = self._source.indices.get(tensor)
            if index is None or not self._is_stored(self._graph.tensors[index]):
                index = self._constant(tensor)
            self._indices[tensor] = index
        return self._indices[tensor]

    def _is_stored(self, table: Any) -> bool:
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
                stored = Tensor(tensor.name, tensor.shape, halves.dtype, halves)
                self._builtin(_DEQUANTIZE_HALVES, [self._constant(stored)], index)
        return self._constants[key]

    def _as_halves(self, values: Array) -> Array | None:
        """Weights that the file held as half floats stay that small."""
        if not self._halves or values.dtype != FLOAT32 or values.size < _SMALLEST_HALVED:
            return None
        with np.errstate(over="ignore"):
            halves = values.astype(np.float16)
        return halves if np.array_equal(halves, values) else None

    def _buffer(self, values: Array) -> int:
        """Weights that an embedding or another signature shares are stored once."""
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        index = self._buffers.setdefault(_digest(data), len(self._root.buffers))
        if index == len(self._root.buffers):
            self._root.buffers.append(schema.BufferT(data))
        return index

    def _new_tensor(self, tensor: Tensor) -> int:
        index = len(self._graph.tensors)
        kind = getattr(schema.TensorType, tensor.dtype.name.upper())
        stem = tensor.name.partition("/glfuse_")[0]
        table = schema.TensorT(list(tensor.shape), kind, 0, f"{stem}/glfuse_{index}".encode())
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
