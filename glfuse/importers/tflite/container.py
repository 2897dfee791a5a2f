"""Opens the flatbuffer and reads its tensors, constants included."""

import math
import struct
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from glfuse.base.errors import InputError
from glfuse.importers.limits import MAX_NODES, require_count
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import FLOAT32, DType, Quantization, Tensor, require_size

IDENTIFIER = b"TFL3"

# What the generated readers and NumPy raise when an offset or a length points outside the file.
DAMAGE = (struct.error, IndexError, TypeError, ValueError, OverflowError)

_TENSORS_PER_NODE = 4
_DTYPES = (
    *("float16", "float32", "float64", "bool", "int8", "int16"),
    *("int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)


def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int)}


_TYPE_NAMES = enum_names(schema.TensorType)
_OPERATOR_NAMES = enum_names(schema.BuiltinOperator)


def integers(vector: Sequence[int] | None) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


class Container:
    """One subgraph of a .tflite file."""

    def __init__(self, content: bytes, signature: str | None) -> None:
        if content[4:8] != IDENTIFIER:
            raise InputError("this is not a .tflite file: it lacks the TFL3 identifier")
        try:
            _require_modest(schema.Model.GetRootAs(content, 0))
            self.root = schema.ModelT.InitFromPackedBuf(content, 0)
        except InputError:
            raise
        except DAMAGE:
            raise InputError("the file is truncated or damaged: it points past its end") from None
        self._content = content
        self._enter(self._subgraph_index(signature))

    def other_subgraph(self, index: int) -> "Container":
        other = copy(self)
        other._enter(index)
        return other

    def _enter(self, index: int) -> None:
        subgraph = _item(self.root.subgraphs, index, "subgraph")
        self.subgraph_index, self._tensors = index, subgraph.tensors
        self.inputs = integers(subgraph.inputs)
        self.outputs = integers(subgraph.outputs)
        self.operators: list[Any] = subgraph.operators or []

    def _subgraph_index(self, signature: str | None) -> int:
        known = {text(s.signatureKey): s.subgraphIndex for s in self.root.signatureDefs or ()}
        if signature is not None and signature not in known:
            choices = ", ".join(map(repr, known)) or "none"
            raise InputError(f"there is no signature {signature!r}; the model has {choices}")
        return 0 if signature is None else int(known[signature])

    def operator_kind(self, operator: Any) -> tuple[str, int]:
        """An operator's name and version."""
        entry = _item(self.root.operatorCodes, operator.opcodeIndex, "operator code")
        code = max(entry.builtinCode, entry.deprecatedBuiltinCode)
        if code == schema.BuiltinOperator.CUSTOM:
            return text(entry.customCode), entry.version
        return _OPERATOR_NAMES.get(code, f"builtin {code}"), entry.version

    def custom_options(self, operator: Any) -> Array | None:
        if (offset := operator.largeCustomOptionsOffset) > 1:
            return self._appended(offset, operator.largeCustomOptionsSize)
        stored = operator.customOptions
        return None if stored is None else np.asarray(stored, np.uint8)

    def options(self, operator: Any) -> Any:
        """A builtin's table; a custom operator's mapping, or its bytes if they are a C struct."""
        if (stored := self.custom_options(operator)) is None:
            return operator.builtinOptions or operator.builtinOptions2
        raw = stored.tobytes()
        try:
            root = flexbuffers.GetRoot(raw)
            return root.Value if root.IsMap else raw
        except (*DAMAGE, KeyError, RecursionError):
            return raw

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
        if kind not in _DTYPES:
            return Tensor(name, (0,), np.dtype(np.uint8), index=index, file_type=kind)
        dtype = np.dtype(kind)
        scales, zero_points = _quantization(table, dtype)
        quantization = None
        if len(scales) == 1 and scales[0] > 0:
            quantization = Quantization(float(scales[0]), int(zero_points[0]))
        return Tensor(name, shape, dtype, None, quantization, index)

    def constant(self, index: int) -> Tensor:
        """A constant: dense, and in float32 if it was quantized."""
        table, declared = self.table(index), self.declared(index)
        require_size(declared.shape, declared.name)
        try:
            values = self._values(table, declared)
            scales, zero_points = _quantization(table, declared.dtype)
            if scales.any():
                along = [1] * declared.rank
                if len(scales) > 1:
                    along[min(table.quantization.quantizedDimension, declared.rank - 1)] = -1
                values = (values - zero_points.reshape(along)) * scales.reshape(along)
                values = np.asarray(values, FLOAT32).reshape(declared.shape)
        except DAMAGE:
            raise InputError(
                f"the stored values of tensor {declared.name!r} do not fit {declared.describe()}"
            ) from None
        return Tensor(
            declared.name,
            declared.shape,
            values.dtype,
            values,
            index=index,
            scales=scales if scales.any() else None,
            file_type=declared.file_type,
        )

    def _values(self, table: Any, declared: Tensor) -> Array:
        raw = self.buffer(table.buffer)
        if not len(raw) or not declared.has_values:
            return np.zeros(declared.shape, declared.dtype)  # a state starts as zeros
        if declared.is_complex:
            return declared.to_values(raw.view(np.complex64).reshape(declared.file_shape))
        if table.type == schema.TensorType.INT4:
            nibbles = np.stack([raw << 4, raw], 1).view(np.int8).ravel() >> 4
            return nibbles[: declared.size].reshape(declared.shape)
        stored = raw.view(declared.dtype)
        if table.sparsity is None:
            return stored.reshape(declared.shape)
        return _densified(stored, declared.shape, table.sparsity)

    def table(self, index: int) -> Any:
        return _item(self._tensors, index, "tensor")

    def _kind(self, index: int) -> str:
        code = self.table(index).type
        if code not in _TYPE_NAMES:
            raise InputError(f"tensor {self.name(index)!r} has the unknown type {code}")
        kind = _TYPE_NAMES[code].lower()
        return "int8" if kind == "int4" and self.is_constant(index) else kind

    def buffer(self, index: int) -> Array:
        buffer = _item(self.root.buffers, index, "buffer") if index else None
        if buffer is not None and buffer.offset > 1:
            return self._appended(buffer.offset, buffer.size)
        return np.asarray(() if buffer is None or buffer.data is None else buffer.data, np.uint8)

    def _appended(self, offset: int, size: int) -> Array:
        """Large models keep data after the flatbuffer."""
        if offset + size > len(self._content):
            raise InputError("the file is truncated: a buffer lies past its end")
        return np.frombuffer(self._content, np.uint8, size, offset)


def _require_modest(model: Any) -> None:
    """Count before unpacking: lists can share their entries, so a small file can name millions."""
    require_count(model.SubgraphsLength(), "subgraphs", MAX_NODES)
    subgraphs = [model.Subgraphs(index) for index in range(model.SubgraphsLength())]
    operators = sum(subgraph.OperatorsLength() for subgraph in subgraphs)
    tensors = sum(subgraph.TensorsLength() for subgraph in subgraphs)
    require_count(max(operators, model.OperatorCodesLength()), "operators", MAX_NODES)
    require_count(max(tensors, model.BuffersLength()), "tensors", _TENSORS_PER_NODE * MAX_NODES)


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


def _densified(stored: Array, shape: Shape, sparsity: Any) -> Array:
    """Decode the schema's sparse format: nested dense or compressed levels, blocks innermost."""
    order, blocked = integers(sparsity.traversalOrder), integers(sparsity.blockMap)
    coordinates: list[Array] = []  # for each level so far, of every stored entry
    entries = 1
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            if entries * level.denseSize > math.prod(shape):
                raise ValueError("more entries than elements")
            children = np.full(entries, level.denseSize)
            own = np.tile(np.arange(level.denseSize), entries)
        elif level.arraySegments is None or level.arrayIndices is None:
            raise ValueError("a compressed level has no indices")
        else:
            children = np.diff(np.asarray(level.arraySegments.values, np.int64))
            own = np.asarray(integers(level.arrayIndices.values), np.int64)
            if children.sum() != len(own):
                raise ValueError("segments and indices disagree")
        coordinates = [*(outer.repeat(children) for outer in coordinates), own]
        entries = len(own)
    by_axis = [coordinates[order.index(axis)] for axis in range(len(order))]
    for inner, axis in enumerate(blocked, len(shape)):
        block = sparsity.dimMetadata[order.index(inner)].denseSize
        by_axis[axis] = by_axis[axis] * block + by_axis[inner]
    dense = np.zeros(shape, stored.dtype)
    dense[tuple(by_axis[: len(shape)])] = stored
    return dense
