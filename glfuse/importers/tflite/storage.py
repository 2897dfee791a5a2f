"""Decodes the forms that constants are stored in: packed, sparse, or quantized.

What does not fit is a `ValueError` at once, also where the decoding is deferred.
"""

import math
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.deferred import deferred
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import FLOAT32

# Types of constants that NumPy lacks, and the type that their values are given in.
WIDENED = {"int4": "int8", "uint4": "uint8", "int2": "int8", "bfloat16": "float32"}


def widened(raw: Array, kind: str) -> Array:
    if kind == "bfloat16":
        words = raw.view(np.uint16)
        return deferred(words.shape, FLOAT32, _from_bfloat16, words)
    bits, dtype = int(kind[-1]), WIDENED[kind]
    return deferred((raw.size * 8 // bits,), dtype, _unpacked, raw, bits, dtype)


def _from_bfloat16(words: Array) -> Array:
    return (words.astype(np.uint32) << 16).view(FLOAT32)


def _unpacked(raw: Array, bits: int, dtype: str) -> Array:
    """Small integers share a byte, with the first in its low bits."""
    at_the_top = np.stack([raw << shift for shift in range(8 - bits, -1, -bits)], 1)
    return np.asarray(at_the_top.view(dtype).ravel() >> 8 - bits)


def by_axis(steps: Array, scales: Array, zero_points: Array) -> Array:
    """The scales and the zero points broadcast to the steps."""
    if math.prod(np.broadcast_shapes(steps.shape, scales.shape)) != steps.size:
        raise ValueError("the scales do not fit")
    return deferred(steps.shape, FLOAT32, _scaled, steps, scales, zero_points)


def _scaled(steps: Array, scales: Array, zero_points: Array) -> Array:
    """The exact product, rounded once. Where both factors are float32, their product is that."""
    if steps.itemsize <= 2 and not zero_points.any() and _are_single(scales):
        real = np.multiply(steps, scales.astype(FLOAT32), dtype=FLOAT32)
    else:
        real = (steps - zero_points) * scales
    return np.asarray(real, FLOAT32).reshape(steps.shape)


def _are_single(values: Array) -> bool:
    return np.array_equal(values.astype(FLOAT32), values)


def by_blocks(values: Array, block: Shape, scales: Array, zero_points: Array | None) -> Array:
    """Each block of this shape has a scale, and perhaps a zero point."""
    if min(block) < 1 or len(block) != values.ndim:
        raise ValueError("the blocks do not fit")
    counts = [size // side for size, side in zip(values.shape, block, strict=True)]
    split = values.reshape([n for pair in zip(counts, block, strict=True) for n in pair])
    each = [n for count in counts for n in (count, 1)]
    offsets = 0 if zero_points is None else zero_points.reshape(each)
    real = deferred(split.shape, FLOAT32, _scaled_blocks, split, scales.reshape(each), offsets)
    return real.reshape(values.shape)


def _scaled_blocks(steps: Array, scales: Array, zero_points: Array | int) -> Array:
    return np.asarray((steps.astype(FLOAT32) - zero_points) * scales, FLOAT32)


def densified(stored: Array, shape: Shape, sparsity: Any) -> Array:
    """Decode the schema's sparse format: nested dense or compressed levels, blocks innermost."""
    order, blocked = _listed(sparsity.traversalOrder), _listed(sparsity.blockMap)
    coordinates: list[Array] = []  # for each level so far, of every stored entry
    entries = 1
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            if entries * level.denseSize > math.prod(shape):
                raise ValueError("more entries than elements")
            children = np.full(entries, level.denseSize)
            indices = np.tile(np.arange(level.denseSize), entries)
        elif level.arraySegments is None or level.arrayIndices is None:
            raise ValueError("a compressed level has no indices")
        else:
            children = np.diff(np.asarray(level.arraySegments.values, np.int64))
            indices = np.asarray(_listed(level.arrayIndices.values), np.int64)
            if children.sum() != len(indices):
                raise ValueError("segments and indices disagree")
        coordinates = [*(outer.repeat(children) for outer in coordinates), indices]
        entries = len(indices)
    places = [coordinates[order.index(axis)] for axis in range(len(order))]
    for inner, axis in enumerate(blocked, len(shape)):
        block = sparsity.dimMetadata[order.index(inner)].denseSize
        places[axis] = places[axis] * block + places[inner]
    dense = np.zeros(shape, stored.dtype)
    dense[tuple(places[: len(shape)])] = stored
    return dense


def _listed(vector: Any) -> list[int]:
    return [] if vector is None else list(map(int, vector))
