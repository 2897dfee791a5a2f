"""Keeps TFLITE_METADATA true. It is a flatbuffer of its own, whose schema LiteRT does not ship."""

import struct
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers.table import Table

from glfuse.base.errors import InputError
from glfuse.module.tables import DAMAGE, text

_NAME = "TFLITE_METADATA"
# The numbers of fields: of the model's table, and of a subgraph's.
_SUBGRAPHS = 3
_OUTPUTS, _OUTPUT_PROCESS_UNITS, _OUTPUT_GROUPS = 3, 6, 8


def blank_outputs(root: Any, graph: Any) -> bool:
    """Its readers insist on one entry for each output, so they get empty ones. False if none."""
    entry = next((entry for entry in root.metadata or () if text(entry.name) == _NAME), None)
    if entry is None:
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
    model = Table(data, struct.unpack_from("<I", data)[0])
    if not (field := _offset(model, _SUBGRAPHS)) or subgraph >= model.VectorLen(field):
        return False
    table = Table(data, model.Indirect(model.Vector(field) + 4 * subgraph))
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
