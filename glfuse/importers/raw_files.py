"""Inputs as bare bytes, one file for each, as TFLite's `benchmark_model` takes them."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from glfuse.base.errors import require
from glfuse.base.files import read_bytes
from glfuse.importers import ModelFile
from glfuse.importers.arrays import input_keys
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import Tensor

SUFFIXES = ".bin", ".raw"


def is_raw(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def named_files(text: str) -> dict[str, Path]:
    """Of `name:file,name:file`, in which a colon within a name is doubled. Else it is empty."""
    pairs = [re.fullmatch(r"((?:[^:]|::)+):([^:].*)", part) for part in text.split(",")]
    files = {pair[1].replace("::", ":"): Path(pair[2]) for pair in pairs if pair}
    return files if all(pairs) else {}


def read_named(file: ModelFile, files: Mapping[str, Path], shapes: Sequence[Shape]) -> list[Array]:
    paths = (files[key] for key in input_keys(file, files))
    triples = zip(paths, file.reader.inputs, shapes, strict=True)
    return [raw_array(read_bytes(path), tensor, shape) for path, tensor, shape in triples]


def raw_array(content: bytes, tensor: Tensor, shape: Shape) -> Array:
    """In the input's own type, with the lowest byte first."""
    count, size = math.prod(shape), tensor.dtype.itemsize
    wanted = f"{count * size:,} bytes ({tensor.dtype}{list(shape)})"
    complaint = f"input {tensor.name!r} takes {wanted}, and its file has {len(content):,}"
    if count and len(content) % count == 0 and len(content) // count in (1, 2, 4, 8):
        complaint += f", as if each value had {8 * len(content) // count} bits"
    require(len(content) == count * size, complaint)
    return np.frombuffer(content, tensor.dtype).reshape(shape).copy()
