"""Chooses the inputs that a repair is found and verified on."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from glfuse.base.progress import Progress, silent
from glfuse.checking.inconclusive import why_inconclusive
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample, random_sample
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude

_AGAINST_NANS = ((-1, 1), (1, 4), (-4, -1), (4, 64), (-64, -4))
_AGAINST_SATURATION = ((-1, 1), (-1 / 16, 1 / 16), (-1 / 256, 1 / 256))
_MOST_KEPT = 4096  # values of a tensor inside the model, to tell whether it is saturated


class Evidence(NamedTuple):
    samples: list[Sample]  # the one that reaches furthest is first: a rescaling must hold for all
    most_conclusive: int  # the index of the first on which the most outputs prove something


class _Survey(NamedTuple):
    sample: Sample
    is_finite: bool  # all that the model computes
    reach: float  # the largest magnitude
    unproven: int  # outputs


def evidence_from(
    file: ModelFile, samples: Sequence[Sample], are_random: bool, progress: Progress = silent
) -> Evidence:
    if len(samples) == 1 and not are_random:
        return Evidence(list(samples), 0)
    if are_random:
        surveys = _drawn(file, samples[0])
    else:
        surveys = [_survey(file, sample) for sample in progress(samples, "reading the samples")]
    surveys.sort(key=lambda survey: -survey.reach)
    alike = (
        n for n, survey in enumerate(surveys) if survey.sample.shapes == surveys[0].sample.shapes
    )
    return Evidence(
        [survey.sample for survey in surveys], min(alike, key=lambda n: surveys[n].unproven)
    )


def _drawn(file: ModelFile, given: Sample) -> list[_Survey]:
    """A NaN hides every fault behind it, and so does a saturated output, so draw again."""

    def within(span: tuple[float, float]) -> _Survey:
        sample = random_sample(
            file, given.shapes, *span, seed=0, as_masks=not given_survey.is_finite
        )
        return _survey(file, sample._replace(note=given.note))

    given_survey = _survey(file, given)
    surveys = chain([given_survey], map(within, _AGAINST_NANS))
    first = next((survey for survey in surveys if survey.is_finite), given_survey)
    for other in map(within, _AGAINST_SATURATION if first.unproven else ()):
        if other.is_finite and other.unproven < first.unproven:
            return [first, other]
    return [first]


def _survey(file: ModelFile, sample: Sample) -> _Survey:
    finite, magnitudes, kept = [], [], {}

    def note(tensor: Tensor, values: Array) -> Array:
        finite.append(bool(np.isfinite(values).all()))
        magnitudes.append(largest_magnitude(values))
        kept[tensor] = values.flat[:: 1 + values.size // _MOST_KEPT]
        return values

    graph = file.operators(sample.shapes).graph
    outputs = evaluate(graph, sample.arrays, adjust=note, keeps=())
    unproven = sum(bool(why_inconclusive(graph, x, kept | outputs)) for x in graph.outputs)
    return _Survey(sample, all(finite), max(magnitudes, default=0), unproven)
