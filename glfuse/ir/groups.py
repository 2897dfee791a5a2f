"""Grouped convolutions."""

import numpy as np

from glfuse.ir.layout import Array


def ungrouped(weights: Array, channels: int) -> Array:
    """A grouped convolution's weights over all the input's channels, with zeros between groups."""
    depth = weights.shape[3]
    groups = channels // depth
    blocks = np.eye(groups, dtype=weights.dtype).repeat(len(weights) // groups, 0).repeat(depth, 1)
    return np.asarray(np.tile(weights, groups) * blocks[:, None, None])
