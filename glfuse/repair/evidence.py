"""Chooses the inputs that a repair is found and verified on."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample, random_sample
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude

_RANGES = ((-1, 1), (1, 4), (-4, -1), (4, 64), (-64, -4))


def telling_samples(file: ModelFile, samples: Sequence[Sample], are_random: bool) -> list[Sample]:
    """The sample that reaches furthest comes first, since a rescaling must hold for all.

    A NaN hides every fault behind it, so random inputs are drawn again until the model has none.
    """

    def survey(sample: Sample) -> tuple[bool, float]:
        """Whether all that the model computes is finite, and the largest magnitude."""
        seen: list[tuple[bool, float]] = []

        def note(tensor: Tensor, values: Array) -> Array:
            seen.append((bool(np.isfinite(values).all()), largest_magnitude(values)))
            return values

        evaluate(file.operators(sample.shapes).graph, sample.arrays, adjust=note, keeps=())
        return all(own[0] for own in seen), max((own[1] for own in seen), default=0)

    def is_finite(sample: Sample) -> bool:
        return survey(sample)[0]

    if are_random:
        others = (random_sample(file, samples[0].shapes, *span, seed=0) for span in _RANGES)
        finite = next(filter(is_finite, chain(samples[:1], others)), samples[0])
        return [finite._replace(note=samples[0].note)]
    if len(samples) == 1:
        return list(samples)
    return sorted(samples, key=lambda sample: -survey(sample)[1])
