"""Inputs that are made from a sample, to look past it."""

from collections.abc import Callable, Iterator

import numpy as np

from glfuse.importers.sample import Sample
from glfuse.ir.layout import Array

_HIDING = -1e4  # added to a logit, so much or less hides it


def is_mask(x: Array) -> bool:
    """Of ones where a value counts, or of zeros there and very low numbers elsewhere."""
    return bool(x.any()) and (_is_of_bits(x) or bool(((x == 0) | (x <= _HIDING)).all()))


def _is_of_bits(x: Array) -> bool:
    return bool(np.isin(x, (0, 1)).all())


def is_signal(x: Array) -> bool:
    """Whether it is of a kind that can be louder or fainter, as sound and pictures are."""
    return x.dtype.kind == "f" and bool(x.any()) and not is_mask(x)


def changed(
    sample: Sample,
    description: str,
    change: Callable[[Array], Array | float],
    is_meant: Callable[[Array], bool],
) -> Sample:
    with np.errstate(over="ignore"):
        arrays = [np.full_like(x, change(x)) if is_meant(x) else x for x in sample.arrays]
    return Sample(description, arrays)


def scaled(sample: Sample, factor: float) -> Sample:
    return changed(sample, f"inputs {factor:g} times as large", lambda x: x * factor, is_signal)


def _off_in(mask: Array) -> float:
    return 0 if _is_of_bits(mask) else float(mask.min())


def with_masks_off(sample: Sample) -> Sample:
    return changed(sample, "masks that are all off", _off_in, is_mask)


def with_masks_like(sample: Sample, given: Sample) -> Sample:
    """An input that is a mask in the `given` becomes one: on wherever it is positive."""

    def like(x: Array, other: Array) -> Array:
        if not is_mask(other) or np.isin(x, other).all():
            return x
        return np.where(x > 0, _is_of_bits(other), _off_in(other)).astype(x.dtype)

    return Sample(sample.description, list(map(like, sample.arrays, given.arrays)))


def blank_samples(sample: Sample) -> Iterator[Sample]:
    """Ordinary inputs on which a model divides by its epsilons, and its masks hide whole rows."""
    if any(map(is_signal, sample.arrays)):
        yield changed(sample, "silence (inputs of zero)", lambda x: 0, is_signal)
        yield changed(sample, "a flat input", lambda x: float(np.abs(x).mean()), is_signal)
    if any(map(is_mask, sample.arrays)):
        yield with_masks_off(sample)
