"""Tensors, and the GLSL type that holds each dtype."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from glfuse.base.errors import InputError
from glfuse.ir.layout import Array, Layout, Shape

DType = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
UINT32: DType = np.dtype(np.uint32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)

# Shaders index with 32-bit integers, and a spare lane can take four times an element's room.
MAX_ELEMENTS = 1 << 28
MAX_RANK = 24
LARGEST_HALF = 65504.0
LEAST_NORMAL_HALF = 2.0**-14


def bfloat16() -> DType:
    import ml_dtypes  # it takes most of a second, and few models need it

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def require_size(shape: Shape, name: str) -> None:
    if len(shape) > MAX_RANK:
        raise InputError(f"tensor {name!r} has rank {len(shape)}, and the limit is {MAX_RANK}")
    if min(shape, default=0) < 0:
        raise InputError(f"tensor {name!r} has a negative size: {list(shape)}")
    if math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
        raise InputError(f"tensor {name!r} is {list(shape)}, over {MAX_ELEMENTS:,} elements")


class Storage(Enum):
    """A GLSL vector type, its scalar type, and the dtype of its lanes in a buffer."""

    FLOAT = "vec4", "float", np.float32
    INT = "ivec4", "int", np.int32
    UINT = "uvec4", "uint", np.uint32
    DOUBLE = "dvec4", "double", np.float64
    # GLSL 4.3 has no 64-bit integers, so doubles carry their bits: see generator/library.glsl.
    LONG = "dvec4", "double", np.int64
    ULONG = "dvec4", "double", np.uint64

    def __init__(self, vector: str, scalar: str, lanes: type[np.generic]) -> None:
        self.vector = vector
        self.scalar = scalar
        self.dtype: DType = np.dtype(lanes)

    @property
    def is_long(self) -> bool:
        return self in (Storage.LONG, Storage.ULONG)


@dataclass(frozen=True)
class Quantization:
    """An integer q stands for (q - zero_point) * scale."""

    scale: float
    zero_point: int


@dataclass(frozen=True, eq=False)
class Tensor:
    """An edge of a graph, compared by identity.

    A quantized tensor is computed and stored as the real numbers that its integers stand for.
    """

    name: str
    shape: Shape
    dtype: DType = FLOAT32
    data: Array | None = field(default=None, repr=False)  # if large, perhaps a `Deferred`
    quantization: Quantization | None = None
    index: int | None = None  # in the file; None for a tensor made inside one operator
    scales: Array | None = field(default=None, repr=False)  # of a constant that was quantized
    # A type that no buffer holds. A complex tensor has a first axis for its two parts; a string,
    # a variant or a resource is here only to keep its place.
    file_type: str | None = None
    is_per_axis: bool = False  # an activation with several scales, which is held as its integers

    @classmethod
    def constant(cls, values: Array, name: str = "constant") -> "Tensor":
        return cls(name, values.shape, values.dtype, values)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_complex(self) -> bool:
        return self.file_type == "complex64"

    @property
    def has_values(self) -> bool:
        return self.file_type is None or self.is_complex

    @property
    def file_shape(self) -> Shape:
        return self.shape[1:] if self.is_complex else self.shape

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.shape)

    @property
    def value_dtype(self) -> DType:
        """The dtype that operators see."""
        return FLOAT32 if self.quantization else self.dtype

    @property
    def storage(self) -> Storage:
        dtype = self.value_dtype
        if dtype.itemsize == 8:
            return {"i": Storage.LONG, "u": Storage.ULONG}.get(dtype.kind, Storage.DOUBLE)
        if is_float(dtype):
            return Storage.FLOAT
        return Storage.UINT if dtype == np.uint32 else Storage.INT

    @property
    def real_range(self) -> tuple[float, float]:
        """The least and the greatest number that a quantized tensor can stand for."""
        limits = np.iinfo(self.dtype)
        low, high = self.to_values(np.array([limits.min, limits.max])).tolist()
        return low, high

    def to_values(self, array: Array) -> Array:
        """What operators see of an array in this tensor's dtype."""
        if self.is_complex:
            return np.stack([array.real, array.imag])
        if self.quantization is None:
            return array
        return (array.astype(np.float64) - self.quantization.zero_point) * self.quantization.scale

    def from_values(self, values: Array) -> Array:
        """The inverse of `to_values`."""
        if self.is_complex:
            parts = np.ascontiguousarray(np.moveaxis(values, 0, -1), FLOAT32)
            return parts.view(np.complex64).reshape(values.shape[1:])
        with np.errstate(over="ignore"):
            if self.quantization:
                limits = np.iinfo(self.dtype)
                steps = np.rint(np.nan_to_num(values) / self.quantization.scale)
                values = np.clip(steps + self.quantization.zero_point, limits.min, limits.max)
            return values.astype(self.dtype)

    def describe(self) -> str:
        return f"{self.file_type or self.dtype}[{','.join(map(str, self.file_shape))}]"


Values = Mapping[Tensor, Array]
