"""Opens the flatbuffer and reads its tensors, constants included."""

import math
import struct
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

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
            self._model = schema.ModelT.InitFromPackedBuf(content, 0)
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
        subgraph = _item(self._model.subgraphs, index, "subgraph")
        self._tensors = subgraph.tensors
        self.inputs = integers(subgraph.inputs)
        self.outputs = integers(subgraph.outputs)
        self.operators: list[Any] = subgraph.operators or []

    def _subgraph_index(self, signature: str | None) -> int:
        known = {text(s.signatureKey): s.subgraphIndex for s in self._model.signatureDefs or ()}
        if signature is not None and signature not in known:
            choices = ", ".join(map(repr, known)) or "none"
            raise InputError(f"there is no signature {signature!r}; the model has {choices}")
        return 0 if signature is None else int(known[signature])

    def operator_kind(self, operator: Any) -> tuple[str, int]:
        """An operator's name and version."""
        entry = _item(self._model.operatorCodes, operator.opcodeIndex, "operator code")
        code = max(entry.builtinCode, entry.deprecatedBuiltinCode)
        if code == schema.BuiltinOperator.CUSTOM:
            return text(entry.customCode), entry.version
        return _OPERATOR_NAMES.get(code, f"builtin {code}"), entry.version

    def name(self, index: int) -> str:
        return text(self._table(index).name) or f"tensor_{index}"

    def is_constant(self, index: int) -> bool:
        table = self._table(index)
        return index not in self.inputs and (len(self._bytes(table)) > 0 or table.isVariable)

    def is_empty(self, index: int) -> bool:
        return 0 in integers(self._table(index).shape)

    def is_sparse(self, index: int) -> bool:
        return self._table(index).sparsity is not None

    def dynamic_axes(self, index: int) -> tuple[int, ...]:
        sizes = integers(self._table(index).shapeSignature)
        return tuple(axis for axis, size in enumerate(sizes) if size < 0)

    def declared(self, index: int) -> Tensor:
        """A tensor as the file declares it, without its contents."""
        table, name = self._table(index), self.name(index)
        dtype = self._dtype(index)
        scales, zero_points = _quantization(table, dtype)
        quantization = None
        if len(scales) == 1 and scales[0] > 0:
            quantization = Quantization(float(scales[0]), int(zero_points[0]))
        return Tensor(name, integers(table.shape), dtype, None, quantization, index)

    def constant(self, index: int) -> Tensor:
        """A constant: dense, and in float32 if it was quantized."""
        table, declared = self._table(index), self.declared(index)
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
        )

    def _values(self, table: Any, declared: Tensor) -> Array:
        raw = self._bytes(table)
        if not len(raw):
            return np.zeros(declared.shape, declared.dtype)  # a state starts as zeros
        if table.type == schema.TensorType.INT4:
            nibbles = np.stack([raw << 4, raw], 1).view(np.int8).ravel() >> 4
            return nibbles[: declared.size].reshape(declared.shape)
        stored = raw.view(declared.dtype)
        if table.sparsity is None:
            return stored.reshape(declared.shape)
        return _densified(stored, declared.shape, table.sparsity)

    def _table(self, index: int) -> Any:
        return _item(self._tensors, index, "tensor")

    def _dtype(self, index: int) -> DType:
        kind = _TYPE_NAMES.get(self._table(index).type, "unknown").lower()
        if kind == "int4" and self.is_constant(index):
            kind = "int8"
        if kind not in _DTYPES:
            raise InputError(f"tensor {self.name(index)!r} has the unsupported type {kind}")
        return np.dtype(kind)

    def _bytes(self, table: Any) -> Array:
        buffer = _item(self._model.buffers, table.buffer, "buffer") if table.buffer else None
        if buffer is not None and buffer.offset > 1:  # large models keep data after the flatbuffer
            if buffer.offset + buffer.size > len(self._content):
                raise InputError("the file is truncated: a buffer lies past its end")
            return np.frombuffer(self._content, np.uint8, buffer.size, buffer.offset)
        return np.asarray(() if buffer is None or buffer.data is None else buffer.data, np.uint8)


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
