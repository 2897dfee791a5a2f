"""Turns a .wav file into the input of a model that takes samples of sound."""

from io import BytesIO
from typing import NamedTuple

import numpy as np
import soundfile

from glfuse.base.errors import InputError, require
from glfuse.importers import ModelFile
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import require_size
from glfuse.module.metadata import sample_rate_of


class Sound(NamedTuple):
    array: Array
    rate: int
    is_mixed: bool  # from several channels into one


def read_sound(content: bytes, file: ModelFile, rate: int | None) -> Sound:
    """It is never resampled or cut, since the application's own way of doing that matters."""
    inputs = file.reader.inputs
    takes = ", ".join(tensor.describe() for tensor in inputs)
    require(len(inputs) == 1, f"sound needs a model with one input, but this takes {takes}")
    (tensor,), is_pcm = inputs, inputs[0].value_dtype == np.int16
    fits = is_pcm or tensor.value_dtype.kind == "f"
    require(fits, f"sound needs an input of floats or int16, but the model takes {takes}")
    try:
        frames, given = soundfile.read(
            BytesIO(content), dtype="int16" if is_pcm else "float32", always_2d=True
        )
    except soundfile.LibsndfileError as error:
        raise InputError(f"it is not a readable .wav file: {error.error_string}") from None
    wanted = rate or (sample_rate_of(file.module) if file.is_tflite else None)
    complaint = f"it has {given:,} samples a second, and the model takes {wanted or 0:,}"
    require(wanted in (None, given), f"{complaint}; resample it")
    shape, axis = _shape_for(file, len(frames), given)
    require_size(shape, tensor.name)
    if (channels := np.prod(shape) // len(frames)) == 1:
        values = frames.mean(1)
    else:
        complaint = f"the model takes {channels} channels of sound, and it has {frames.shape[1]}"
        require(channels == frames.shape[1], complaint)
        values = frames if np.prod(shape[axis + 1 :]) > 1 else frames.T
    array = np.rint(values).astype(np.int16) if is_pcm else tensor.from_values(values)
    return Sound(array.reshape(shape), given, frames.shape[1] > channels)


def _shape_for(file: ModelFile, count: int, rate: int) -> tuple[Shape, int]:
    """With the axis of time: the longest, or else the last that is dynamic."""
    (tensor,), (dynamic,) = file.reader.inputs, file.reader.dynamic_axes
    require(count, "it holds no sound")
    sizes = list(tensor.shape or (1,))
    axis = int(np.argmax(sizes))
    if axis in dynamic or (dynamic and sizes[axis] <= 2):
        axis = axis if axis in dynamic and sizes[axis] > 1 else dynamic[-1]
        sizes[axis] = count
    takes = f"input {tensor.name!r} is {tensor.describe()}"
    is_of_samples = np.prod(sizes) <= 2 * sizes[axis]
    require(is_of_samples, f"{takes}, so it takes features and not samples; save those as an .npy")
    length = f"it has {count:,} samples ({count / rate:.3g} s at {rate:,} a second), and {takes}"
    require(sizes[axis] == count, f"{length}; resample or cut it to {sizes[axis]:,} samples")
    return tuple(sizes), axis
