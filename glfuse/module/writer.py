"""Writes a module as a .tflite file."""

import io
import zipfile
from typing import Any

import flatbuffers
import numpy as np

from glfuse.base.files import Content
from glfuse.module.module import Module
from glfuse.module.tables import IDENTIFIER

_ALIGNMENT = 16  # of constants: the schema asks for it, and its generated writer leaves it out
_ZIP_TAIL = 1 << 17  # an archive's last record lies within this many bytes of its end


class _AlignedBuilder(flatbuffers.Builder):  # type: ignore[misc]
    def CreateNumpyVector(self, x: Any) -> Any:  # noqa: N802
        if x.dtype == np.uint8:
            self.Prep(_ALIGNMENT, x.size)
        return super().CreateNumpyVector(x)


def write_module(module: Module) -> bytes:
    # A builder that is too small doubles, and holds the weights three times over meanwhile.
    buffers = module.root.buffers or ()
    weights = sum(len(buffer.data) for buffer in buffers if buffer.data is not None)
    builder = _AlignedBuilder(min(weights + weights // 8 + 1024, _AlignedBuilder.MAX_BUFFER_SIZE))
    builder.Finish(module.root.Pack(builder), file_identifier=IDENTIFIER)
    stream = io.BytesIO(memoryview(builder.Bytes)[builder.Head() :])
    del builder
    if attached := _attached_files(module.source):
        stream.seek(0, io.SEEK_END)
        with zipfile.ZipFile(stream, "w") as archive:
            for member, data in attached:
                archive.writestr(member, data)
    return stream.getvalue()


def _attached_files(content: Content) -> list[tuple[zipfile.ZipInfo, bytes]]:
    """Labels and the like, which the metadata tools store as a zip archive after the model."""
    if b"PK\x05\x06" not in bytes(content[-_ZIP_TAIL:]):
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return [(member, archive.read(member)) for member in archive.infolist()]
    except zipfile.BadZipFile:
        return []
