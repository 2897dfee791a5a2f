"""The reference holds floats as float64, but only the values that a tensor's type allows."""

import numpy as np

from glfuse.ir.layout import Array
from glfuse.ir.ops import Elementwise, Op, Reshape, Softmax, Transpose
from glfuse.ir.tensor import DType, Tensor, is_float


def widened(values: Array) -> Array:
    values = np.asarray(values)  # a deferred constant is computed here, once for its reader
    if not is_float(values.dtype):
        return values
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return values.astype(np.float64, copy=False)


def as_held_by(values: Array, tensor: Tensor, op: Op, rounds: bool = True) -> Array:
    """float32 keeps the extra precision but not the range. XLA rounds a strict function."""
    is_strict = isinstance(op, Elementwise) and op.strict
    if tensor.quantization:
        limits, scale = np.iinfo(tensor.dtype), tensor.quantization.scale
        steps = values / scale
        if rounds:
            steps = np.sign(steps) * np.floor(np.abs(steps) + 0.5)
        zero = tensor.quantization.zero_point
        snapped: Array = np.clip(steps, limits.min - zero, limits.max - zero) * scale
        return snapped
    if tensor.dtype in (np.float32, np.float64) and not is_strict:
        wide = values.astype(np.float64, copy=False)
        return wide if _cannot_grow(op) else _overflowed(wide, tensor.dtype)
    if tensor.dtype.kind in "iu" and values.dtype.kind == "f":
        values = _saturated(values, tensor.dtype) if is_strict else values.astype(np.int64)
    return widened(values.astype(tensor.dtype))


def _cannot_grow(op: Op) -> bool:
    """Attention's scores pass through these, and are too many to look at for nothing."""
    return isinstance(op, Reshape | Transpose) or (isinstance(op, Softmax) and not op.logarithm)


def _overflowed(values: Array, dtype: DType) -> Array:
    largest = float(np.finfo(dtype).max)
    if -largest <= values.min(initial=0) and values.max(initial=0) <= largest:
        return values
    return np.where(np.abs(values) > largest, np.copysign(np.inf, values), values)


def _saturated(values: Array, dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    too_large = values >= float(limits.max)
    within = np.where(too_large | np.isnan(values), 0, np.maximum(values, float(limits.min)))
    return np.where(too_large, dtype.type(limits.max), within.astype(dtype))
