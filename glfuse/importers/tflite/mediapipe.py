"""Converters for MediaPipe's custom operators."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, TypeVar

import msgspec

from glfuse.base.errors import Unsupported
from glfuse.importers.tflite.reader import Reader, converts, require, require_floats
from glfuse.importers.tflite.windows import bias_of, feature_map, finished, padded, weights_of
from glfuse.ir import ops
from glfuse.ir.layout import Shape, divide_up
from glfuse.ir.tensor import FLOAT32, Tensor

_SAME = 1  # in the C API's numbering, which differs from the schema's

Options = TypeVar("Options")


class _Crop(msgspec.Struct):
    output_height: Annotated[int, msgspec.Meta(gt=0)]
    output_width: Annotated[int, msgspec.Meta(gt=0)]


class _Box(_Crop):
    subset_idxs: tuple[int, ...]
    left_rotation_idx: int
    right_rotation_idx: int
    scale_x: float
    scale_y: float
    target_rotation_radians: float = 0.0


def _struct(reader: Reader, fields: int) -> tuple[int, ...]:
    """Options that are stored as a C struct of integers."""
    fits = isinstance(reader.options, bytes) and len(reader.options) >= 4 * fields
    require(fits, "its options are missing or too short")
    return struct.unpack_from(f"<{fields}i", reader.options)


@converts("Convolution2DTransposeBias")
def _transposed_with_bias(reader: Reader) -> Tensor:
    x, weights = feature_map(reader), weights_of(reader)
    require(weights.shape[3] == x.shape[3], f"its weights do not fit its input {x.describe()}")
    padding, stride_w, stride_h = _struct(reader, 3)
    window = padded(ops.Window(weights.shape[1:3], (stride_h, stride_w)), x.shape, same=False)
    sides = _transposed_sides(reader, x, window, padding == _SAME)
    shape = x.shape[0], *sides, len(weights)
    window = padded(window, shape, padding == _SAME)
    op = ops.TransposedConvolution(weights, bias_of(reader, 2, len(weights)), window)
    return finished(reader, reader.emit(op, [x], shape), 2)


def _transposed_sides(reader: Reader, x: Tensor, window: ops.Window, is_same: bool) -> Shape:
    """With SAME padding several sizes fit the input. XNNPACK takes the one that the file gives."""
    axes = list(zip(x.shape[1:3], window.stride, window.size, strict=True))
    if not is_same:
        return tuple(stride * (size - 1) + taps for size, stride, taps in axes)
    declared = reader.declared[0].shape[1:3]
    if tuple(map(divide_up, declared, window.stride)) == x.shape[1:3]:
        return declared
    return tuple(size * stride for size, stride, _ in axes)


def _pool_window(reader: Reader, x: Tensor) -> ops.Window:
    padding, stride_w, stride_h, width, height = _struct(reader, 5)
    return padded(ops.Window((height, width), (stride_h, stride_w)), x.shape, padding == _SAME)


@converts("MaxPoolingWithArgmax2D")
def _pool_with_places(reader: Reader) -> Sequence[Tensor]:
    x = feature_map(reader)
    op = ops.Pool("max", _pool_window(reader, x))
    shape = op.window.output_shape(x.shape, x.shape[3])
    values, places = reader.emit_several(op, [x], [(shape, FLOAT32)] * 2)
    return reader.activated(values, _struct(reader, 6)[5]), places


@converts("MaxUnpooling2D")
def _unpool(reader: Reader) -> Tensor:
    values, places = feature_map(reader), feature_map(reader, 1)
    require(values.shape == places.shape, "its values and indices differ in shape")
    window = _pool_window(reader, values)
    sides = list(zip(values.shape[1:3], window.size, window.stride, strict=True))
    height, width = (size * taps for size, taps, _ in sides)
    top, left = (max((size - 1) * (stride - taps), 0) // 2 for size, taps, stride in sides)
    op = ops.MaxUnpool(replace(window, before=(top, left), after=(0, 0)))
    return reader.emit(op, [values, places], (values.shape[0], height, width, values.shape[3]))


def _mapping(reader: Reader, schema: type[Options]) -> Options:
    try:
        return msgspec.convert(reader.options, schema)
    except msgspec.ValidationError as error:
        raise Unsupported(f"its options are not those of version 2: {error}") from None


def _matrix(reader: Reader) -> Tensor:
    matrix = reader.input(1)
    require_floats(matrix)
    require(matrix.size == 16, f"it needs one 4x4 matrix, not {matrix.describe()}")
    return matrix


@converts("Landmarks2TransformMatrix")
def _landmarks_to_matrix(reader: Reader) -> Tensor:
    landmarks, box = reader.input(), _mapping(reader, _Box)
    require_floats(landmarks)
    require(landmarks.size % 3 == 0, f"{landmarks.describe()} is no list of (x, y, z)")
    named = box.left_rotation_idx, box.right_rotation_idx, *box.subset_idxs
    fits = box.subset_idxs and min(named) >= 0 and max(named) < landmarks.size // 3
    require(fits, f"it names landmarks that {landmarks.describe()} does not have")
    op = ops.LandmarksToMatrix(
        box.subset_idxs,
        box.left_rotation_idx,
        box.right_rotation_idx,
        box.target_rotation_radians,
        (box.output_width, box.output_height),
        (box.scale_x, box.scale_y),
    )
    return reader.emit(op, [landmarks], (1, 4, 4))


@converts("TransformTensorBilinear")
def _transform_tensor(reader: Reader) -> Tensor:
    x, crop = feature_map(reader), _mapping(reader, _Crop)
    require(x.shape[0] == 1, "it takes no batch")
    shape = 1, crop.output_height, crop.output_width, x.shape[3]
    return reader.emit(ops.TransformTensor(), [x, _matrix(reader)], shape)


@converts("TransformLandmarks")
def _transform_landmarks(reader: Reader) -> Tensor:
    landmarks = reader.input(rank=3)
    require_floats(landmarks)
    require(landmarks.shape[2] in (2, 3), "a landmark has two or three coordinates")
    op = ops.TransformLandmarks(landmarks.shape[2])
    return reader.emit(op, [landmarks, _matrix(reader)], landmarks.shape)


@converts("Resampler")
def _resampler(reader: Reader) -> Tensor:
    x, places = feature_map(reader), feature_map(reader, 1)
    require(places.shape[::3] == (x.shape[0], 2), "it needs an (x, y) for each output pixel")
    return reader.emit(ops.Resample(), [x, places], (*places.shape[:3], x.shape[3]))
