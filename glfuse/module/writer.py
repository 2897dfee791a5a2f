"""Writes a module as a .tflite file."""

import io
import mmap
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import flatbuffers
import numpy as np

from glfuse.base.files import Content
from glfuse.ir.layout import Array
from glfuse.module.module import Module
from glfuse.module.tables import IDENTIFIER

_ALIGNMENT = 16  # of constants: the schema asks for it, and its generated writer leaves it out
_ZIP_TAIL = 1 << 17  # an archive's last record lies within this many bytes of its end
_ROOM_FOR_TABLES = 1 << 26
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


def write_module(module: Module) -> bytes:
    stream = io.BytesIO()
    write_module_to(stream, module)
    return stream.getvalue()


def write_module_to(stream: IO[bytes], module: Module) -> None:
    """Into an empty stream, with no copy of the weights in between."""
    # A builder that is too small doubles, and then its gaps take memory too.
    room = weight_bytes(module) + _ROOM_FOR_TABLES
    builder = _Builder(min(room, _Builder.MAX_BUFFER_SIZE))
    builder.Finish(module.root.Pack(builder), file_identifier=IDENTIFIER)
    stream.writelines(builder.pieces())
    if attached := _attached_files(module.source):
        with zipfile.ZipFile(stream, "w") as archive:
            for member, data in attached:
                archive.writestr(member, data)


def _attached_files(content: Content) -> list[tuple[zipfile.ZipInfo, bytes]]:
    """Labels and the like, which the metadata tools store as a zip archive after the model."""
    if b"PK\x05\x06" not in bytes(content[-_ZIP_TAIL:]):
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return [(member, archive.read(member)) for member in archive.infolist()]
    except zipfile.BadZipFile:
        return []
