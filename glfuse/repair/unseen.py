"""Inputs that no repair was fitted to, and on which a wrong rule would show."""

from collections.abc import Iterator

import numpy as np

from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample, random_sample
from glfuse.importers.variations import changed, is_mask, with_masks_off
from glfuse.ir.layout import Array

_SEED = 0x5EED  # no user's
_HUGE = 10  # powers of ten


def unseen_samples(file: ModelFile, given: Sample) -> list[Sample]:
    return list(_samples(file, given))


def _samples(file: ModelFile, given: Sample) -> Iterator[Sample]:
    def drawn(description: str, low: float, high: float, seed: int) -> Sample:
        sample = random_sample(file, given.shapes, low, high, _SEED + seed)
        return sample._replace(description=description)

    rng = np.random.default_rng(_SEED)

    def spread_out(x: Array) -> Array:
        return np.asarray(x * 10.0 ** rng.uniform(0, _HUGE, x.shape))

    yield (mixed := drawn("other inputs, of both signs", -3, 3, 0))
    yield drawn("small negative inputs", -0.03, 0, 1)
    yield changed(mixed, "huge inputs", spread_out, lambda x: x.dtype == np.float32)
    if any(map(is_mask, given.arrays)):
        yield with_masks_off(given)
    yield changed(given, "inputs that are all zero", np.zeros_like, lambda x: not is_mask(x))
