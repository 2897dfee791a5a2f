"""Reads .npy and .npz content with no pickles, and weighs each array before it is allocated."""

import io
import math
import zipfile
from typing import IO

from numpy.lib import format as npy

from glfuse.base.errors import InputError
from glfuse.base.files import MAX_FILE_BYTES
from glfuse.base.limits import require_count
from glfuse.ir.layout import Array
from glfuse.ir.tensor import MAX_ELEMENTS


def read_array(stream: IO[bytes]) -> Array:
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    require_count(math.prod(shape), "elements in one array", MAX_ELEMENTS)
    require_count(math.prod(shape) * dtype.itemsize, "bytes in one array", MAX_FILE_BYTES)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


class Archive:
    """An .npz file. Only the arrays that are asked for are unpacked."""

    def __init__(self, content: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        self._members = {name.removesuffix(".npy"): name for name in self._zip.namelist()}
        self.names = list(self._members)

    def read(self, name: str) -> Array:
        if name not in self._members:
            raise InputError(f"it lacks {name}")
        with self._zip.open(self._members[name]) as stream:
            return read_array(stream)
