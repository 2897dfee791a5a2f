"""Finds what keeps a draft from being right in fp16, with no engine run.

A repair should not merely fit the samples, so it is also held to larger and smaller inputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from weakref import WeakKeyDictionary

from glfuse.base.progress import during
from glfuse.checking.half_range import RangeTest, on_sample
from glfuse.checking.worst_case import can_vary, on_variation, would_strike
from glfuse.faults.precision import FP16_ROUNDING
from glfuse.importers.sample import Sample
from glfuse.importers.variations import blank_samples, is_signal, scaled
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.tensor import LARGEST_HALF
from glfuse.reference.compare import largest_magnitude
from glfuse.reference.halves import FAINT_INPUT
from glfuse.repair.draft import Draft
from glfuse.repair.strain import Strains, strains_in, sums_patches
from glfuse.rewriting.repairing import Repairs
from glfuse.rewriting.rules import stable
from glfuse.rewriting.rules.stable.logits import head_of, is_far_from_zero

ROOM = 32  # the factor by which inputs may be larger or smaller than the samples
_TRYING = "trying the worst arithmetic of fp16"
_AMPLE_ROOM = 1024
_LITTLE_ROOM = 8, 2
# Of inputs, as multiples of the samples: each set is tried if the one before cannot be met.
_SIZES = (ROOM, 1, 1 / ROOM), (ROOM, 1), (1,)

_strained: WeakKeyDictionary[Draft, list[Hazard]] = WeakKeyDictionary()
_strains: WeakKeyDictionary[Draft, Strains] = WeakKeyDictionary()
_failures: WeakKeyDictionary[Draft, dict[float, "_Failure | None"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _Failure:
    engine: str
    test: RangeTest

    @cached_property
    def cause(self) -> Hazard:
        return replace(self.test.cause(), engine=self.engine)


def sizes_to_hold_at(draft: Draft) -> Sequence[Sequence[float]]:
    """Each size takes dozens of runs of the reference, so a huge model is only told its range."""
    return _SIZES[-1:] if draft.is_huge else _SIZES


def _fitting(draft: Draft, factor: float) -> float:
    """The nearest factor by which the inputs can change and still fit a half; 1 if none can."""
    sizes = [largest_magnitude(x) for x in draft.job.samples[0].arrays if is_signal(x)]
    if not (sizes and can_vary(draft.expectation)):
        return 1
    most, least = max(LARGEST_HALF / max(sizes), 1), min(FAINT_INPUT / min(sizes), 1)
    return min(max(factor, least), most)


def _variations(draft: Draft) -> Iterator[Sample]:
    given, *others = draft.job.samples
    yield from (other for other in others[-1:] if other.shapes == given.shapes)  # the faintest
    for factor in {_fitting(draft, ROOM), _fitting(draft, 1 / ROOM)} - {1}:
        yield scaled(given, factor)
    yield from blank_samples(given) if can_vary(draft.expectation) else ()


def fails_at_worst(draft: Draft) -> bool:
    """As `check` would find, which shares this work."""
    if not draft.job.cares_for_fp16:
        return False
    expectation = draft.expectation.in_fp16()
    with during(draft.job.progress, _TRYING):
        return any(would_strike(expectation, halves) for halves in draft.halves.values())


def may_fail_unseen(draft: Draft) -> bool:
    """Whatever the samples show: other tokens are nearer a tie, and other pictures smoother.

    Patches alone are no reason to touch a model.
    """
    if not draft.job.cares_for_fp16:
        return False
    if _strains_of_logits(draft):
        return True
    if not any(map(sums_patches, draft.model.graph)):
        return False
    return any(hazard.engine not in draft.job.optional for hazard in draft.predicted)


def _strains_of_logits(draft: Draft) -> Strains:
    if (head := head_of(draft.model)) is None:
        return {}
    logits = head.outputs[0]
    return (
        {logits: {FP16_ROUNDING: 0}} if is_far_from_zero(draft.expectation.values[logits]) else {}
    )


def strained(draft: Draft) -> list[Hazard]:
    """The places at which a stable form would take the place of tensors that strain a half."""
    if draft not in _strained:
        _strained[draft] = list(_with_stable_forms(draft, _strains_of(draft)))[::-1]
    return [*draft.predicted, *_strained[draft]]


def strained_since(first: Draft, draft: Draft) -> list[Hazard]:
    """The same with no further runs: a stable form leaves all other tensors as they were."""
    known = {tensor.name: strain for tensor, strain in _strains_of(first).items()}
    tensors = (x for node in draft.model.graph for x in (*node.inputs, *node.outputs))
    strains = {x: known[x.name] for x in tensors if x.name in known}
    return [*draft.predicted, *list(_with_stable_forms(draft, strains))[::-1]]


def _strains_of(draft: Draft) -> Strains:
    if draft not in _strains:
        with during(draft.job.progress, "looking for stable forms"):
            graph, given = draft.model.graph, draft.job.samples[0]
            _strains[draft] = strains_in(graph, given, _variations(draft))
            _strains[draft] |= _strains_of_logits(draft)
    return _strains[draft]


def _with_stable_forms(draft: Draft, strains: Strains) -> Iterator[Hazard]:
    """From the last operator back, so that a whole pattern goes before its pieces."""
    repairs, gone = Repairs(draft.file.module, draft.model), set[Origin]()
    in_halves = {tensor for halves in draft.halves.values() for tensor in halves.results}
    on_cpu = {origin for target in draft.job.chosen for origin in draft.forecasts[target].on_cpu}
    # Lowering may yet put those on the GPU.
    in_halves.update(node.output for node in draft.model.graph if node.origins[0] in on_cpu)
    for operator in reversed(draft.model.file_operators):
        for rule in stable.RULES if operator.origin not in gone else ():
            replaced = repairs.replaced_by(rule, operator.origin)
            tensors = {tensor for node in replaced for tensor in (*node.inputs, *node.outputs)}
            shown = (pair for tensor in tensors for pair in strains.get(tensor, {}).items())
            ordered = sorted(shown, key=lambda pair: (pair[1], pair[0].code))
            cured = [fault for fault, _ in ordered if fault in rule.cures]
            # A kernel of its own may compute the whole pattern in floats.
            inner = [node.output for node in replaced[1:]] or tensors
            if cured and not in_halves.isdisjoint(inner):
                gone.update(node.origins[0] for node in replaced)
                message, engine = rule.description, draft.job.chosen[-1].name
                yield Hazard(cured[0], operator.origin, operator.outputs[0], message, engine=engine)
                break


def _failing_test(draft: Draft, factor: float) -> _Failure | None:
    expectation, sample = draft.expectation.in_fp16(), scaled(draft.job.samples[0], factor)
    for halves, engine in {halves: name for name, halves in draft.halves.items()}.items():
        if factor == 1:
            test = on_sample(expectation, expectation.graph.outputs, halves, flushes=True)
        else:
            test = on_variation(expectation, sample, halves)
        if test.fails:
            return _Failure(engine, test)
    return None


def _failure_at(draft: Draft, factor: float) -> _Failure | None:
    known, factor = _failures.setdefault(draft, {}), _fitting(draft, factor)
    if factor not in known:
        with during(draft.job.progress, _TRYING):
            known[factor] = _failing_test(draft, factor)
    return known[factor]


def lost_at(factors: Sequence[float], draft: Draft) -> list[Hazard]:
    """The first cause of a wrong output, on inputs of these sizes."""
    failures = filter(None, (_failure_at(draft, factor) for factor in factors))
    with during(draft.job.progress, _TRYING):
        return [*draft.predicted, *(failure.cause for failure in islice(failures, 1))]


def note_on_range(draft: Draft, is_fitted: bool) -> str | None:
    """For which inputs it holds, if it rests on the samples or lacks the usual room."""
    if not is_fitted and not any(_failure_at(draft, factor) for factor in (ROOM, 1 / ROOM)):
        return None
    basis = (
        "its factors for fp16 were fitted to the samples"
        if is_fitted
        else "its room in fp16 is small"
    )
    if _fitting(draft, ROOM) == _fitting(draft, 1 / ROOM):
        return f"{basis}: the values inside may grow {_headroom(draft):.3g} times"
    low, high = (_furthest(draft, power) for power in (-1, 1))
    span = f"from {low:.2g} to {high:,.0f} times the samples' size"
    return f"{basis}: it holds for inputs {span}, where they and the outputs fit a half"


def _furthest(draft: Draft, power: int) -> float:
    def holds(room: int) -> bool:
        return _failure_at(draft, room**power) is None

    rooms = _LITTLE_ROOM if _failure_at(draft, ROOM**power) else (_AMPLE_ROOM,)
    known = 1 if rooms is _LITTLE_ROOM else ROOM
    return _fitting(draft, next(filter(holds, rooms), known) ** power)


def _headroom(draft: Draft) -> float:
    tensors = {tensor for halves in draft.halves.values() for tensor in halves.results}
    sizes = (largest_magnitude(draft.expectation.values[tensor]) for tensor in tensors)
    return LARGEST_HALF / max((size for size in sizes if 1 < size < LARGEST_HALF), default=1)
