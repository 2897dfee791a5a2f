"""Inputs that no repair was fitted to, and on which a wrong rule would show."""

from collections.abc import Callable, Iterator

import numpy as np

from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample, random_sample
from glfuse.ir.layout import Array

_SEED = 0x5EED  # no user's
_HUGE = 10  # powers of ten


def unseen_samples(file: ModelFile, given: Sample) -> list[Sample]:
    return list(_samples(file, given))


def _samples(file: ModelFile, given: Sample) -> Iterator[Sample]:
    def drawn(description: str, low: float, high: float, seed: int) -> Sample:
        sample = random_sample(file, given.shapes, low, high, _SEED + seed)
        return sample._replace(description=description)

    def changed(description: str, base: Sample, change: Callable[[Array], Array]) -> Sample:
        with np.errstate(over="ignore"):
            return Sample(description, [np.asarray(change(x), x.dtype) for x in base.arrays])

    rng = np.random.default_rng(_SEED)

    def spread_out(x: Array) -> Array:
        if x.dtype != np.float32:
            return x
        return np.asarray(x * 10.0 ** rng.uniform(0, _HUGE, x.shape))

    yield (mixed := drawn("other inputs, of both signs", -3, 3, 0))
    yield drawn("small negative inputs", -0.03, 0, 1)
    yield changed("huge inputs", mixed, spread_out)
    if any(map(_is_mask, given.arrays)):
        yield changed(
            "masks that are all off", given, lambda x: np.zeros_like(x) if _is_mask(x) else x
        )
    else:
        yield changed("inputs that are all zero", given, np.zeros_like)


def _is_mask(x: Array) -> bool:
    return bool(np.isin(x, (0, 1)).all())
