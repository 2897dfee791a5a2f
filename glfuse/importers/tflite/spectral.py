"""Converters for the Fourier transform, and for complex tensors: their two parts, stacked."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glfuse.importers.tflite.reader import (
    CONVERTERS,
    Converter,
    Reader,
    converts,
    require,
    require_floats,
    supported,
)
from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.tensor import FLOAT32, Tensor

Parts = tuple[Tensor, Tensor]

_LONGEST_MATRIX = 1024  # a longer transform is made of two shorter ones
_LONGEST_TRANSFORM = _LONGEST_MATRIX**2
# These do the same to the real and to the imaginary part.
_LINEAR = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER"),
    *("CONCATENATION", "PACK", "UNPACK", "SPLIT", "SPLIT_V", "TILE", "BROADCAST_TO", "PAD"),
    *("ADD", "SUB"),
}


def complex_converter(name: str) -> Converter:
    """For an operator that reads or writes a complex tensor."""
    if name in ("RFFT2D", "REAL", "IMAG", "COMPLEX_ABS"):
        return CONVERTERS[name]
    special = {"CAST": _cast, "MUL": _product, "SHAPE": _shape}
    supported(name in special or name in _LINEAR, "glfuse does not compute it for complex numbers")
    return special.get(name, _each_part)


def _parts(reader: Reader, x: Tensor) -> Parts:
    require(x.is_complex, f"it takes complex64, not {x.describe()}")
    reader.keeps_no_ops = False
    if x.data is not None:
        return Tensor.constant(x.data[0, ...]), Tensor.constant(x.data[1, ...])
    real, imaginary = (reader.reshape(reader.take(x, 0, i, 1), x.shape[1:]) for i in range(2))
    return real, imaginary


def _stacked(reader: Reader, parts: Sequence[Tensor]) -> Tensor:
    require(reader.declared[0].is_complex, "its output must be complex64")
    return reader.concat([reader.reshape(part, (1, *part.shape)) for part in parts])


def _each_part(reader: Reader) -> list[Tensor]:
    split = {x: _parts(reader, x) for x in reader.operands if x and x.is_complex}
    sides = []
    for side in range(2):
        operands = tuple(split[x][side] if x in split else x for x in reader.operands)
        results = CONVERTERS[reader.origin.name](replace(reader, operands=operands))
        sides.append([results] if isinstance(results, Tensor) else results)
    return [_stacked(reader, pair) for pair in zip(*sides, strict=True)]


def _shape(reader: Reader) -> Tensor:
    return Tensor.constant(np.array(reader.input().file_shape, reader.declared[0].dtype))


def _cast(reader: Reader) -> Tensor:
    x, result = reader.input(), reader.declared[0]
    if x.is_complex:
        return x if result.is_complex else reader.cast(_parts(reader, x)[0], result.dtype)
    return _stacked(reader, [reader.cast(x, FLOAT32), Tensor.constant(np.zeros(x.shape, FLOAT32))])


def _product(reader: Reader) -> Tensor:
    return _stacked(reader, _times(reader, *(_parts(reader, reader.input(i)) for i in range(2))))


def _times(reader: Reader, left: Parts, right: Parts) -> Parts:
    (a, b), (c, d), apply = left, right, reader.elementwise
    real = apply("subtract", apply("mul", a, c), apply("mul", b, d))
    return real, apply("add", apply("mul", a, d), apply("mul", b, c))


@converts("REAL", "IMAG")
def _part(reader: Reader) -> Tensor:
    return _parts(reader, reader.input())[reader.origin.name == "IMAG"]


@converts("COMPLEX_ABS")
def _magnitude(reader: Reader) -> Tensor:
    squares = (reader.elementwise("square", part) for part in _parts(reader, reader.input()))
    return reader.elementwise("sqrt", reader.elementwise("add", *squares))


@converts("RFFT2D")
def _real_transform(reader: Reader) -> Tensor:
    reader.keeps_no_ops = False
    x, lengths = reader.input(), reader.integers(1, 2)
    require_floats(x)
    require(x.rank >= 2 and not x.is_complex, f"it cannot transform {x.describe()}")
    for axis, length in enumerate(lengths, x.rank - 2):
        fits = 0 < length <= _LONGEST_TRANSFORM and length.bit_count() == 1
        require(fits, f"its length {length} is no power of two up to {_LONGEST_TRANSFORM:,}")
        x = reader.take(x, axis, 0, min(length, x.shape[axis]))
    height, width = lengths
    parts = _transformed(reader, [reader.pad_end(x, (*x.shape[:-2], *lengths))], width // 2 + 1)
    if height > 1:
        parts = _flipped(reader, _transformed(reader, _flipped(reader, parts), height))
    return _stacked(reader, parts)


def _flipped(reader: Reader, parts: Sequence[Tensor]) -> list[Tensor]:
    rank = parts[0].rank
    return [reader.transpose(x, (*range(rank - 2), rank - 1, rank - 2)) for x in parts]


def _roots(rows: int, columns: int, length: int) -> tuple[Array, Array]:
    """The parts of exp(-2πi · row · column / length)."""
    angles = -2 * np.pi / length * (np.outer(np.arange(rows), np.arange(columns)) % length)
    real, imaginary = (np.round(f(angles), 14).astype(FLOAT32) for f in (np.cos, np.sin))
    return real, imaginary


def _transformed(reader: Reader, parts: Sequence[Tensor], count: int) -> list[Tensor]:
    """The first `count` frequencies along the last axis. A real signal has one part."""
    *leading, length = parts[0].shape
    if length > _LONGEST_MATRIX:
        whole = _in_two_stages(reader, parts)
        return [reader.take(x, len(leading), 0, count) for x in whole]
    cos, sin = _roots(count, length, length)
    x = reader.concat(parts, len(leading))
    matrices = (cos, sin) if len(parts) == 1 else (np.hstack([cos, -sin]), np.hstack([sin, cos]))
    layers = (ops.FullyConnected(matrix[:, None, None], None) for matrix in matrices)
    return [reader.emit(layer, [x], (*leading, count)) for layer in layers]


def _in_two_stages(reader: Reader, parts: Sequence[Tensor]) -> list[Tensor]:
    """Cooley and Tukey's split: the signal as a matrix, transformed down and then across."""
    *leading, length = shape = parts[0].shape
    rows = 1 << length.bit_length() // 2
    columns = length // rows
    matrices = [reader.reshape(x, (math.prod(leading), rows, columns)) for x in parts]
    real, imaginary = _transformed(reader, _flipped(reader, matrices), rows)
    cos, sin = map(Tensor.constant, _roots(columns, rows, length))
    turned = _flipped(reader, _times(reader, (real, imaginary), (cos, sin)))
    return [
        reader.reshape(x, shape) for x in _flipped(reader, _transformed(reader, turned, columns))
    ]
