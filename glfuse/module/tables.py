"""Reads and makes single tables of the schema."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.layout import Array

IDENTIFIER = b"TFL3"
NOT_DELEGATED = b"VALIDATION:"  # no delegate is offered a subgraph whose name starts so
COPIES = {"SUB": 0, "ADD": 0, "MUL": 1, "DIV": 1}  # with the second operand that changes nothing

# What the generated readers and NumPy raise when an offset or a length points outside the file.
DAMAGE = (struct.error, IndexError, TypeError, ValueError, OverflowError)

_LARGEST_OLD_CODE = 127


def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int)}


def integers(vector: Sequence[int] | None) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def options(name: str, **fields: object) -> Any:
    return getattr(schema, f"{name}OptionsT")(**fields)


def type_code(dtype: np.dtype[Any]) -> int:
    return int(getattr(schema.TensorType, dtype.name.upper()))


def code_index(root: Any, name: str, version: int = 1) -> int:
    """The place of a builtin among the file's codes, to which it may be added."""
    code, codes = getattr(schema.BuiltinOperator, name), root.operatorCodes
    for index, entry in enumerate(codes):
        if (max(entry.builtinCode, entry.deprecatedBuiltinCode), entry.version) == (code, version):
            return index
    codes.append(schema.OperatorCodeT(min(code, _LARGEST_OLD_CODE), None, version, code))
    return len(codes) - 1


def set_options(operator: Any, table: Any) -> None:
    kind = type(table).__name__.removesuffix("T")
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
    operator.builtinOptions = table


def add_buffer(root: Any, values: Array) -> int:
    root.buffers.append(schema.BufferT(np.ascontiguousarray(values).reshape(-1).view(np.uint8)))
    return len(root.buffers) - 1


def add_constant(root: Any, graph: Any, values: Array) -> int:
    index, buffer = len(graph.tensors), add_buffer(root, values)
    kind = type_code(values.dtype)
    graph.tensors.append(schema.TensorT(list(values.shape), kind, buffer, b"glfuse_%d" % index))
    return index


def make_copy(root: Any, graph: Any, operator: Any, name: str) -> None:
    """Turn an operator into one of `COPIES`, which gives its first operand back."""
    neutral = add_constant(root, graph, np.array([COPIES[name]], np.float32))
    operator.inputs, operator.opcodeIndex = [operator.inputs[0], neutral], code_index(root, name)
    set_options(operator, options(name.title()))


def block_scales(tensor: Any) -> Any:
    """Weights that are quantized by blocks keep their scales in tensors, which this table names."""
    details = getattr(tensor.quantization, "details", None)
    return details if hasattr(details, "scales") else None
