"""Reads TFLITE_METADATA and keeps it true. It is a flatbuffer whose schema LiteRT does not ship."""

import struct
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers.table import Table

from glfuse.base.errors import InputError
from glfuse.module.module import Module
from glfuse.module.tables import DAMAGE, text

_NAME = "TFLITE_METADATA"
# The numbers of fields: of the model's table, and of a subgraph's.
_SUBGRAPHS = 3
_OUTPUTS, _OUTPUT_PROCESS_UNITS, _OUTPUT_GROUPS = 3, 6, 8
_INPUTS = 2
# Of a tensor's table, of its content's, and of the properties of sound.
_CONTENT, _KIND, _PROPERTIES, _SAMPLE_RATE = 3, 0, 1, 0
_SOUND = 4


def sample_rate_of(module: Module) -> int | None:
    """Of the first input, if the metadata calls that sound."""
    if (entry := _entry(module.root)) is None:
        return None
    try:
        data = bytes(module.root.buffers[entry.buffer].data)
        subgraph = _item(_root(data), _SUBGRAPHS, module.subgraph)
        content = _member(_item(subgraph, _INPUTS, 0), _CONTENT)
        if _number(content, _KIND, "B") != _SOUND:
            return None
        return _number(_member(content, _PROPERTIES), _SAMPLE_RATE, "I") or None
    except DAMAGE:
        raise InputError(f"the model's {_NAME} is damaged, so its sample rate is unknown") from None


def _entry(root: Any) -> Any:
    return next((entry for entry in root.metadata or () if text(entry.name) == _NAME), None)


def _root(data: bytes | bytearray) -> Any:
    return Table(data, struct.unpack_from("<I", data)[0])


def _item(table: Any, field: int, index: int) -> Any:
    """Like the next two, it gives nothing where the table or the field is missing."""
    if not (table and (offset := _offset(table, field))) or index >= table.VectorLen(offset):
        return None
    return Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))


def _member(table: Any, field: int) -> Any:
    offset = table and _offset(table, field)
    return Table(table.Bytes, table.Indirect(table.Pos + offset)) if offset else None


def _number(table: Any, field: int, form: str) -> int:
    offset = table and _offset(table, field)
    return int(struct.unpack_from(f"<{form}", table.Bytes, table.Pos + offset)[0]) if offset else 0


def blank_outputs(root: Any, graph: Any) -> bool:
    """Its readers insist on one entry for each output, so they get empty ones. False if none."""
    if (entry := _entry(root)) is None:
        return False
    try:
        data = bytearray(root.buffers[entry.buffer].data)
        if not _blank(data, root.subgraphs.index(graph), len(graph.outputs)):
            return False
    except DAMAGE:
        raise InputError(f"the model's {_NAME} is damaged, so it cannot be kept true") from None
    root.buffers[entry.buffer] = schema.BufferT(np.frombuffer(data, np.uint8))
    return True


def _blank(data: bytearray, subgraph: int, outputs: int) -> bool:
    if (table := _item(_root(data), _SUBGRAPHS, subgraph)) is None:
        return False
    for number, count in ((_OUTPUTS, outputs), (_OUTPUT_PROCESS_UNITS, 0), (_OUTPUT_GROUPS, 0)):
        if field := _offset(table, number):
            place = table.Pos + field
            struct.pack_into("<I", data, place, _append_empty_tables(data, count) - place)
    return bool(_offset(table, _OUTPUTS))


def _offset(table: Any, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _append_empty_tables(data: bytearray, count: int) -> int:
    """Where the new vector starts. Its entries share one table, which follows its empty vtable."""
    data += bytes(-len(data) % 4)
    start, entries = len(data), (4 * (count - number + 1) for number in range(count))
    data += struct.pack(f"<{count + 1}I2Hi", count, *entries, 4, 4, 4)
    return start
