"""Chooses the inputs that a repair is found and verified on."""

from collections.abc import Sequence

import numpy as np

from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample, random_sample
from glfuse.ir.layout import Array
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude

_RANGES = ((-1, 1), (1, 4), (-4, -1), (4, 64), (-64, -4))


def telling_samples(file: ModelFile, samples: Sequence[Sample], are_random: bool) -> list[Sample]:
    """The sample that reaches furthest comes first, since a rescaling must hold for all.

    A NaN hides every fault behind it, so random inputs are drawn again until the model has none.
    """

    def values(sample: Sample) -> list[Array]:
        model = file.operators(sample.shapes)
        return list(evaluate(model.graph, sample.arrays).values())

    def is_finite(sample: Sample) -> bool:
        return all(np.isfinite(array).all() for array in values(sample))

    if are_random:
        others = (random_sample(file, samples[0].shapes, *span, seed=0) for span in _RANGES)
        return [
            samples[0] if is_finite(samples[0]) else next(filter(is_finite, others), samples[0])
        ]
    if len(samples) == 1:
        return list(samples)
    return sorted(samples, key=lambda sample: -max(map(largest_magnitude, values(sample))))
