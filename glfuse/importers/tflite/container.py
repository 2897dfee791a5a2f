"""Reads the tensors of a module's subgraph, constants included."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from glfuse.base.errors import InputError
from glfuse.importers.tflite import storage
from glfuse.ir.layout import Array
from glfuse.ir.tensor import DType, Quantization, Tensor, bfloat16, require_size
from glfuse.module.module import Module
from glfuse.module.tables import DAMAGE, NOT_DELEGATED, enum_names, integers, text

_DTYPES = (
    *("float16", "float32", "float64", "bool", "int8", "int16"),
    *("int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)


_TYPE_NAMES = enum_names(schema.TensorType)
_OPERATOR_NAMES = enum_names(schema.BuiltinOperator)


class Container:
    """One subgraph of a .tflite file."""

    def __init__(self, module: Module) -> None:
        self.module, self.root, self.subgraph_index = module, module.root, module.subgraph
        subgraph = _item(self.root.subgraphs, module.subgraph, "subgraph")
        self._tensors = subgraph.tensors
        self.is_delegated = not (subgraph.name or b"").startswith(NOT_DELEGATED)
        self.inputs = integers(subgraph.inputs)
        self.outputs = integers(subgraph.outputs)
        self.operators: list[Any] = subgraph.operators or []

    def other_subgraph(self, index: int) -> "Container":
        return Container(replace(self.module, subgraph=index))

    def operator_kind(self, operator: Any) -> tuple[str, int]:
        """An operator's name and version."""
        entry = _item(self.root.operatorCodes, operator.opcodeIndex, "operator code")
        code = max(entry.builtinCode, entry.deprecatedBuiltinCode)
        if code == schema.BuiltinOperator.CUSTOM:
            return text(entry.customCode), entry.version
        return _OPERATOR_NAMES.get(code, f"builtin {code}"), entry.version

    def options(self, operator: Any) -> Any:
        """A builtin's table; a custom operator's mapping, or its bytes if they are a C struct."""
        if operator.customOptions is None:
            return operator.builtinOptions or operator.builtinOptions2
        raw = bytes(np.asarray(operator.customOptions, np.uint8))
        try:
            root = flexbuffers.GetRoot(raw)
            return root.Value if root.IsMap else raw
        except (*DAMAGE, KeyError, RecursionError):
            return raw

    def signature_names(self) -> dict[int, str]:
        """What this subgraph's signature calls its inputs, by their tensors."""
        entries = (entry for table in self.module.signature_tables for entry in table.inputs or ())
        return {entry.tensorIndex: text(entry.name) for entry in entries}

    def name(self, index: int) -> str:
        return text(self.table(index).name) or f"tensor_{index}"

    def is_constant(self, index: int) -> bool:
        table = self.table(index)
        return index not in self.inputs and (len(self.buffer(table.buffer)) > 0 or table.isVariable)

    def is_empty(self, index: int) -> bool:
        return 0 in integers(self.table(index).shape)

    def is_sparse(self, index: int) -> bool:
        return self.table(index).sparsity is not None

    def dynamic_axes(self, index: int) -> tuple[int, ...]:
        has_axes = self.declared(index).has_values
        sizes = integers(self.table(index).shapeSignature) if has_axes else ()
        return tuple(axis for axis, size in enumerate(sizes) if size < 0)

    def declared(self, index: int) -> Tensor:
        """A tensor as the file declares it, without its contents."""
        table, name = self.table(index), self.name(index)
        kind, shape = self._kind(index), integers(table.shape)
        if kind == "complex64":
            return Tensor(name, (2, *shape), index=index, file_type=kind)
        if kind == "bfloat16":
            return Tensor(name, shape, bfloat16(), index=index)
        if kind not in _DTYPES:
            return Tensor(name, (0,), np.dtype(np.uint8), index=index, file_type=kind)
        dtype = np.dtype(kind)
        scales, zero_points = _quantization(table, dtype)
        quantization = None
        if len(scales) == 1 and scales[0] > 0:
            quantization = Quantization(float(scales[0]), int(zero_points[0]))
        is_per_axis = len(scales) > 1 and not self.is_constant(index)
        return Tensor(name, shape, dtype, None, quantization, index, is_per_axis=is_per_axis)

    def constant(self, index: int) -> Tensor:
        """A constant: dense, and in float32 if it was quantized. A large one is not decoded yet."""
        declared = self.declared(index)
        require_size(declared.shape, declared.name)
        try:
            values, scales = self._real_values(index, self._stored_values(index))
        except DAMAGE:
            raise InputError(
                f"the stored values of tensor {declared.name!r} do not fit {declared.describe()}"
            ) from None
        return replace(declared, dtype=values.dtype, data=values, quantization=None, scales=scales)

    def _stored_values(self, index: int) -> Array:
        table, declared = self.table(index), self.declared(index)
        raw, kind = self.buffer(table.buffer), _TYPE_NAMES[table.type].lower()
        if not len(raw) or not declared.has_values:  # a state starts as zeros
            zero = declared.quantization.zero_point if declared.quantization else 0
            return np.full(declared.shape, zero, declared.dtype)
        if declared.is_complex:
            return declared.to_values(raw.view(np.complex64).reshape(declared.file_shape))
        stored = storage.widened(raw, kind) if kind in storage.WIDENED else raw.view(declared.dtype)
        if table.sparsity is not None:
            return storage.densified(stored, declared.shape, table.sparsity)
        is_packed = stored.size > raw.size  # its last byte may have room to spare
        return (stored[: declared.size] if is_packed else stored).reshape(declared.shape)

    def _real_values(self, index: int, stored: Array) -> tuple[Array, Array | None]:
        """With the scales, if there are any."""
        blocks = getattr(self.table(index).quantization, "details", None)
        if isinstance(blocks, schema.BlockwiseQuantizationT):
            scales = self._stored_values(blocks.scales)
            offsets = self._stored_values(blocks.zeroPoints) if blocks.zeroPoints >= 0 else None
            block = integers(blocks.blockShape) or (*[1] * (stored.ndim - 1), blocks.blockSize)
            return storage.by_blocks(stored, block, scales, offsets), scales.ravel()
        scales, zero_points = self.grid(index, stored.ndim)
        if not scales.any():
            return stored, None
        return storage.by_axis(stored, scales, zero_points), scales.ravel()

    def grid(self, index: int, rank: int) -> tuple[Array, Array]:
        """The scales and zero points, shaped to broadcast; both empty if there are none."""
        table = self.table(index)
        scales, zero_points = _quantization(table, self.declared(index).dtype)
        along = [1] * rank
        if len(scales) > 1 and rank:
            along[min(max(table.quantization.quantizedDimension, 0), rank - 1)] = -1
        elif len(scales) != 1:
            along = [-1]
        return scales.reshape(along), zero_points.reshape(along)

    def table(self, index: int) -> Any:
        return _item(self._tensors, index, "tensor")

    def _kind(self, index: int) -> str:
        code = self.table(index).type
        if code not in _TYPE_NAMES:
            raise InputError(f"tensor {self.name(index)!r} has the unknown type {code}")
        kind = _TYPE_NAMES[code].lower()
        return storage.WIDENED.get(kind, kind) if self.is_constant(index) else kind

    def buffer(self, index: int) -> Array:
        buffer = _item(self.root.buffers, index, "buffer") if index else None
        return np.asarray(() if buffer is None or buffer.data is None else buffer.data, np.uint8)


def _item(table: Sequence[Any] | None, index: int, what: str) -> Any:
    if table is None or not 0 <= index < len(table):
        raise InputError(f"the file is damaged: it has no {what} {index}")
    return table[index]


def _quantization(table: Any, dtype: DType) -> tuple[Array, Array]:
    parameters = table.quantization
    if dtype.kind not in "iu" or parameters is None or parameters.scale is None:
        return np.zeros(0), np.zeros(0)
    scales = np.asarray(parameters.scale, np.float64)
    return scales, np.resize(integers(parameters.zeroPoint) or (0,), len(scales))
