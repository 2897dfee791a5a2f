"""Stores a new constant as the operator that reads it needs it."""

from dataclasses import replace

import numpy as np

from glfuse.ir.tensor import Quantization, Tensor

_LARGEST_STEP = 127


def stored_like(x: Tensor, like: Tensor) -> Tensor:
    """A constant beside quantized tensors is quantized too, in its own steps if it has any."""
    if x.data is None or x.quantization or not like.quantization:
        return x
    limits = np.iinfo(like.dtype)
    if x.scales is not None and len(x.scales) == 1:
        scale = float(x.scales[0])
        grid = Quantization(scale, limits.min - min(round(float(x.data.min()) / scale), 0))
    else:
        scale = float(np.abs(x.data).max()) / _LARGEST_STEP or like.quantization.scale
        grid = Quantization(scale, limits.max - _LARGEST_STEP if like.dtype.itemsize == 1 else 0)
    return replace(x, dtype=like.dtype, quantization=grid, scales=None, index=None)
