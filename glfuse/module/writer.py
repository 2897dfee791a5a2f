"""Writes a module as a .tflite file."""

import io
import mmap
import zipfile
from collections.abc import Iterator
from copy import copy
from typing import IO, Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.files import Content
from glfuse.ir.layout import Array
from glfuse.module.module import Module
from glfuse.module.tables import IDENTIFIER

_ALIGNMENT = 16  # of constants: the schema asks for it, and its generated writer leaves it out
_ZIP_TAIL = 1 << 17  # an archive's last record lies within this many bytes of its end
_ROOM_FOR_TABLES = 1 << 26
_MOST_WEIGHTS_WITHIN = flatbuffers.Builder.MAX_BUFFER_SIZE - _ROOM_FOR_TABLES
_MOST_HELD_BYTES = 128 << 20  # of a model's weights
_LEAST_UNCOPIED = 1 << 16  # bytes of a constant


class _Builder(flatbuffers.Builder):  # type: ignore[misc]
    """Aligns constants, and leaves a gap for each large one instead of copying it."""

    def __init__(self, size: int) -> None:
        super().__init__(0)
        self.Bytes, self.head = mmap.mmap(-1, size), size  # untouched pages take no memory
        self._gaps: list[tuple[int, Array]] = []  # by their distance from the end

    def CreateNumpyVector(self, x: Any) -> Any:  # noqa: N802
        if x.dtype == np.uint8:
            self.Prep(_ALIGNMENT, x.size)
        if x.dtype != np.uint8 or x.size < _LEAST_UNCOPIED:
            return super().CreateNumpyVector(x)
        self.StartVector(1, x.size, 1)
        self.head -= x.size
        self._gaps.append((self.Offset(), np.ascontiguousarray(x)))
        self.vectorNumElems = x.size
        return self.EndVector()

    def pieces(self) -> Iterator[memoryview]:
        """Of the finished file, in order."""
        tables, start = memoryview(self.Bytes), self.head
        for distance, constant in reversed(self._gaps):
            gap = len(tables) - distance
            yield tables[start:gap]
            yield constant.data
            start = gap + constant.size
        yield tables[start:]


def weight_bytes(module: Module) -> int:
    buffers = module.root.buffers or ()
    return sum(len(buffer.data) for buffer in buffers if buffer.data is not None)


def is_heavy(module: Module) -> bool:
    """Whether a needless copy of it is worth avoiding."""
    return weight_bytes(module) > _MOST_HELD_BYTES


def write_module(module: Module) -> bytes:
    stream = io.BytesIO()
    write_module_to(stream, module)
    return stream.getvalue()


def write_module_to(stream: IO[bytes], module: Module) -> None:
    """Into an empty stream, with no copy of the weights in between."""
    if weight_bytes(module) <= _MOST_WEIGHTS_WITHIN:
        stream.writelines(_packed(module.root, weight_bytes(module)).pieces())
    else:
        _write_with_weights_behind(stream, module.root)
    if attached := _attached_files(module.source):
        with zipfile.ZipFile(stream, "w") as archive:
            for member, data in attached:
                archive.writestr(member, data)


def _packed(root: Any, weights: int) -> _Builder:
    # A builder that is too small doubles, and then its gaps take memory too.
    builder = _Builder(weights + _ROOM_FOR_TABLES)
    builder.Finish(root.Pack(builder), file_identifier=IDENTIFIER)
    return builder


def _write_with_weights_behind(stream: IO[bytes], old: Any) -> None:
    """A flatbuffer ends at 2 GiB, so the buffers only say where their data lies after it."""
    root, weights = copy(old), [buffer.data for buffer in old.buffers]
    # An offset takes as much room whatever it is, but for 0.
    root.buffers = [
        schema.BufferT(offset=1, size=len(data)) if _has_bytes(data) else schema.BufferT()
        for data in weights
    ]
    placed = [pair for pair in zip(root.buffers, weights, strict=True) if _has_bytes(pair[1])]
    end = written = _packed(root, 0).Offset()
    for buffer, _ in placed:
        buffer.offset = end + -end % _ALIGNMENT
        end = buffer.offset + buffer.size
    stream.writelines(_packed(root, 0).pieces())
    for buffer, data in placed:
        stream.writelines([bytes(buffer.offset - written), np.ascontiguousarray(data).data])
        written = buffer.offset + buffer.size


def _has_bytes(data: Array | None) -> bool:
    return data is not None and len(data) > 0


def _attached_files(content: Content) -> list[tuple[zipfile.ZipInfo, bytes]]:
    """Labels and the like, which the metadata tools store as a zip archive after the model."""
    if b"PK\x05\x06" not in bytes(content[-_ZIP_TAIL:]):
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return [(member, archive.read(member)) for member in archive.infolist()]
    except zipfile.BadZipFile:
        return []
