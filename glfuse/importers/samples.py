"""Inputs for a model: from .npz, .npy and picture files, from a folder of those, or seeded."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from glfuse.base.choices import PIXEL_RANGES
from glfuse.base.errors import InputError
from glfuse.importers import ModelFile
from glfuse.importers.arrays import dynamic_axes_note, fit_samples, fit_shapes, input_keys
from glfuse.importers.sample import Sample as Sample
from glfuse.importers.sample import numbered
from glfuse.importers.sample_files import SampleFiles
from glfuse.importers.sample_folders import samples_in
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import Tensor

Arrays = Sequence[npt.ArrayLike] | Mapping[str, npt.ArrayLike] | Array
InputSource = str | os.PathLike[str] | Arrays | None


def load_samples(
    file: ModelFile,
    source: InputSource = None,
    shapes: Sequence[Sequence[int]] | None = None,
    pixel_range: str = "0,1",
    seed: int = 0,
    is_recording: bool = False,
) -> list[Sample]:
    """A recording holds outputs too, so its inputs must have their proper keys."""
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
        return numbered("the given arrays", fit_samples(file, given))
    if not os.fspath(source):
        raise InputError("the path of the inputs is empty")
    paths, left_out = samples_in(Path(source)) if Path(source).is_dir() else ([Path(source)], None)
    files = SampleFiles(file, fitted, note, pixel_range, is_recording)
    first, *rest = (own for path in paths for own in files.samples(path, len(paths) == 1))
    return [first._replace(remarks=(*first.remarks, left_out)) if left_out else first, *rest]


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
