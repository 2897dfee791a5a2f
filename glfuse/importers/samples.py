"""Inputs for a model: from .npz, .npy and picture files, from a folder of those, or seeded."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from glfuse.base.choices import PIXEL_RANGES
from glfuse.base.errors import InputError
from glfuse.base.files import read_bytes
from glfuse.importers import ModelFile
from glfuse.importers.arrays import dynamic_axes_note, fit_arrays, fit_shapes, input_keys
from glfuse.importers.numpy_files import Archive, read_array
from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import AnyModel, graph_of
from glfuse.ir.tensor import Tensor

Arrays = Sequence[npt.ArrayLike] | Mapping[str, npt.ArrayLike] | Array
InputSource = str | os.PathLike[str] | Arrays | None

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")
_SAMPLE_SUFFIXES = (".npz", ".npy", *_PICTURE_SUFFIXES)
_PICTURE_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class Sample(NamedTuple):
    description: str
    arrays: list[Array]
    note: str | None = None  # on the dynamic axes, if nothing but the file has given their sizes

    @property
    def shapes(self) -> list[Shape]:
        return [array.shape for array in self.arrays]

    def require_outputs(self, model: AnyModel) -> None:
        """A stored size that leaves an output empty is a placeholder, and deserves no verdict."""
        empty = [tensor for tensor in graph_of(model).outputs if not tensor.size]
        if empty and self.note:
            raise InputError(f"{empty[0].name!r} is empty, since {self.note}")


def load_samples(
    file: ModelFile,
    source: InputSource = None,
    shapes: Sequence[Sequence[int]] | None = None,
    pixel_range: str = "0,1",
    seed: int = 0,
) -> list[Sample]:
    if pixel_range not in PIXEL_RANGES:
        raise InputError(
            f"the range must be one of {' or '.join(PIXEL_RANGES)}, not {pixel_range!r}"
        )
    fitted = fit_shapes(file, shapes)
    note = None if shapes else dynamic_axes_note(file)
    if source is None:
        return [random_sample(file, fitted, *PIXEL_RANGES[pixel_range], seed)._replace(note=note)]
    if isinstance(source, Mapping):
        try:
            source = [source[key] for key in input_keys(file, source)]
        except InputError as error:
            raise InputError(f"the mapping of inputs: {error}") from None
    if not isinstance(source, str | os.PathLike):
        given = [source] if isinstance(source, np.ndarray) else source
        return [Sample("the given arrays", fit_arrays(file, given))]
    if not os.fspath(source):
        raise InputError("the path of the inputs is empty")
    paths = [Path(source)]
    if paths[0].is_dir():
        found = (path for path in paths[0].iterdir() if not path.name.startswith("."))
        paths = sorted(path for path in found if path.suffix.lower() in _SAMPLE_SUFFIXES)
        if not paths:
            raise InputError(f"{source} holds no .npz, .npy or picture files")
    return [_read(file, path, fitted, pixel_range, note) for path in paths]


def random_sample(
    file: ModelFile, shapes: list[Shape], low: float, high: float, seed: int
) -> Sample:
    rng, pairs = np.random.default_rng(seed), zip(file.reader.inputs, shapes, strict=True)
    arrays = [_random(tensor, shape, rng, low, high) for tensor, shape in pairs]
    return Sample(f"random, uniform in [{low}, {high}), seed {seed}", arrays)


def _random(
    tensor: Tensor, shape: Shape, rng: np.random.Generator, low: float, high: float
) -> Array:
    if tensor.dtype.kind == "f":
        return np.asarray(rng.random(shape, np.float32) * (high - low) + low, tensor.dtype)
    if tensor.quantization:
        limits = np.iinfo(tensor.dtype)
        return np.asarray(rng.integers(limits.min, limits.max + 1, shape), tensor.dtype)
    return np.asarray(rng.integers(0, 2 if tensor.dtype.kind == "b" else 8, shape), tensor.dtype)


def _read(
    file: ModelFile, path: Path, shapes: list[Shape], pixel_range: str, note: str | None
) -> Sample:
    content, description = read_bytes(path), str(path)
    try:
        if content.startswith((b"PK", b"\x93NUMPY")):
            arrays, note = _stored_arrays(content, file), None
        else:
            arrays = [_picture(content, file.reader.inputs, shapes, pixel_range)]
            description += f", as a picture in [{pixel_range}]"
        return Sample(description, fit_arrays(file, arrays), note)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _stored_arrays(content: bytes, file: ModelFile) -> list[Array]:
    try:
        if not content.startswith(b"PK"):
            return [read_array(io.BytesIO(content))]
        archive = Archive(content)
        in_order = [f"arr_{i}" for i in range(len(file.reader.inputs))]  # np.savez(path, *arrays)
        keys = in_order if archive.names == in_order else input_keys(file, archive.names)
        return list(map(archive.read, keys))
    except InputError:
        raise
    except Exception as error:  # NumPy passes on what zipfile and its header parser raise
        raise InputError(f"it is not a readable NumPy file: {error}") from None


def _picture(
    content: bytes, inputs: Sequence[Tensor], shapes: list[Shape], pixel_range: str
) -> Array:
    from PIL import Image, ImageOps

    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    except Exception:  # each of Pillow's decoders has errors of its own
        raise InputError("it is not a .npz, a .npy or a readable picture") from None
    shape = shapes[0] if len(shapes) == 1 else ()
    if len(shape) not in (3, 4) or shape[-1] not in _PICTURE_MODES or shape[:-3] not in ((), (1,)):
        takes = ", ".join(tensor.describe() for tensor in inputs)
        raise InputError(
            f"a picture needs one input of 1, 3 or 4 channels, but the model takes {takes}"
        )
    if picture.mode.startswith("I;16"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    converted = picture.convert("RGBA") if picture.mode == "P" else picture
    converted = converted.convert(_PICTURE_MODES[shape[-1]])
    pixels = np.asarray(
        converted.resize((shape[-2], shape[-3]), Image.Resampling.BILINEAR)
    ).reshape(shape)
    if inputs[0].dtype == np.uint8:  # such models take the pixels as they are
        return pixels
    low, high = PIXEL_RANGES[pixel_range]
    return inputs[0].from_values(pixels * ((high - low) / 255) + low)
