"""Seeded random float graphs on small maps, of the kinds that the GPU delegate runs."""

from itertools import count, pairwise

import numpy as np

from glfuse import reference
from glfuse.selftest.case import Case
from tests.support import random_models_awkward
from tests.support.random_steps import STEPS, Draft

_LARGEST, _SMALLEST = 30, 0.05


def random_model(seed):
    """A graph of 3 to about 16 operators in which every tensor's largest value is of order 1."""
    return _first_well_scaled(seed, STEPS, 15)


def awkward_model(seed):
    """The same, with what the delegate refuses or gets wrong, and with MediaPipe's operators."""
    rarer = {step: weight / 2 for step, weight in STEPS.items()}
    return _first_well_scaled(seed, rarer | random_models_awkward.STEPS, 10)


def any_model(seed):
    """Plain for an even seed, awkward for an odd one."""
    return (awkward_model if seed % 2 else random_model)(seed)


def _first_well_scaled(seed, steps, longest):
    generators = (np.random.default_rng([seed, attempt]) for attempt in count())
    return next(filter(_is_well_scaled, (_candidate(rng, steps, longest) for rng in generators)))


def _is_well_scaled(case):
    values = reference.evaluate(case.model().graph, case.inputs).values()
    return all(_SMALLEST < np.abs(x).max() < _LARGEST for x in values)


def _candidate(rng, weighted_steps, longest):
    draft = Draft(rng)
    steps, weights = list(weighted_steps), np.array(list(weighted_steps.values()))
    draft.maps.append(draft.new_input(_first_shape(draft)))
    length = rng.integers(3, longest)
    while len(draft.builder.graph.operators) < length:
        x = draft.maps[-1] if draft.chance(0.7) else draft.pick(draft.maps)
        step = steps[rng.choice(len(steps), p=weights / weights.sum())]
        if (result := step(draft, x)) is not None:
            draft.maps.append(result)
    return Case(draft.builder.build(*_outputs(draft)), draft.inputs)


def _first_shape(draft):
    sides = draft.pick([(1, 1), (4, 4), (8, 8), *draft.rng.integers(1, 10, (5, 2)).tolist()])
    return 1, *sides, draft.channels()


def _outputs(draft):
    """Whatever nothing reads, after joining some of it; now and then also a tensor that is read."""

    def unread():
        read = {index for operator in draft.builder.graph.operators for index in operator.inputs}
        return [x for x in draft.maps if x.index not in read]

    ends = unread()
    for first, second in pairwise(ends):
        if first.shape == second.shape and draft.chance(0.7):
            draft.maps.append(draft.op("ADD", [first, second], kind="Add"))
            break
    ends = unread()
    inner = [x for x in draft.maps if x not in ends and x.index not in draft.builder.graph.inputs]
    return [*ends, draft.pick(inner)] if inner and draft.chance(0.1) else ends
