"""Holds a model to the worst that a conforming GPU may do with half floats.

A software driver is kinder: it keeps the smallest halves, and may stop at the largest.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at
from glfuse.checking.half_range import RangeTest, on_sample
from glfuse.faults.precision import FP16_OVERFLOW, FP16_UNDERFLOW
from glfuse.importers.sample import Sample
from glfuse.importers.variations import blank_samples, is_mask
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.tensor import LARGEST_HALF, Tensor, Values
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of, largest_magnitude
from glfuse.reference.halves import FAINT_INPUT, Halves
from glfuse.reference.kinds import delicate_operand
from glfuse.targets.halves import unfit_constants

_NOT_A_RUN = "This rests on the arithmetic that a GPU may use, not on a run"
_LEAST_SCALE = 2e-3  # of a result that a half float still holds to the tolerance


class Risk(NamedTuple):
    hazard: Callable[[], Hazard]  # its place may take many runs to find
    strikes: bool


def weigh_worst_case(
    expectation: Expectation, halves: Halves, varies: bool, findings: Findings
) -> bool:
    """Whether it gives a finding. With `varies`, inputs that are made from these count too."""
    risks = _known_risks(expectation, halves, varies)
    for hazard, strikes in risks:
        findings.add(hazard(), strikes)
    return any(risk.strikes for risk in risks)


def would_strike(expectation: Expectation, halves: Halves, varies: bool = True) -> bool:
    """The same answer, without the search for a cause, which takes many runs."""
    return any(risk.strikes for risk in _known_risks(expectation, halves, varies))


def _known_risks(expectation: Expectation, halves: Halves, varies: bool) -> list[Risk]:
    if not (halves.results or halves.operands or halves.layers):
        return []
    key = halves, varies, tuple(expectation.chosen.items())
    if key not in expectation.risks:
        test = on_sample(expectation, expectation.graph.outputs, halves, flushes=True)
        expectation.risks[key] = list(_risks(expectation, test, varies))
    risks: list[Risk] = expectation.risks[key]
    return risks


def _risks(expectation: Expectation, test: RangeTest, varies: bool) -> Iterator[Risk]:
    if test.fails:
        yield _sought(test, None, strikes=True)
    elif varies:
        yield from _faint_inputs(expectation, test.halves)
        yield from _risks_past_samples(expectation, test.halves)


def _faint_inputs(expectation: Expectation, halves: Halves) -> Iterator[Risk]:
    graph, read = expectation.graph, {tensor for _, tensor in halves.operands}
    for tensor in filter(read.__contains__, graph.inputs):
        if 0 < (size := largest_magnitude(expectation.values[tensor])) < FAINT_INPUT:
            advice = "a GPU may flush its smaller values whatever the model does, so scale it first"
            message = f"the input {tensor.name!r} stays below {size:.3g}, and {advice}"
            hazard = hazard_at(graph, tensor, FP16_UNDERFLOW, message)
            yield Risk(partial(replace, hazard, effect=Effect.WORST_CASE), strikes=False)


def _risks_past_samples(expectation: Expectation, halves: Halves) -> Iterator[Risk]:
    """Blank inputs are where epsilons and masks matter, which halves may not hold.

    If it takes both such an input and a GPU that flushes, that is only a warning.
    """
    constants = list(unfit_constants(halves))
    given = Sample("", list(expectation.inputs))
    is_at_risk = constants or any(map(is_mask, given.arrays)) or _divides(expectation, halves)
    samples = blank_samples(given) if is_at_risk else ()
    warning = None
    for sample in samples if can_vary(expectation) else ():
        test = on_variation(expectation, sample, halves, is_blank=True)
        if not test.fails:
            continue
        if (anywhere := replace(test, flushes=False)).fails:
            words = f"With {sample.description}, that makes an output wrong"
            yield _sought(anywhere, words, strikes=True)
            return
        words = f"With {sample.description}, an output is wrong where a GPU makes that zero"
        warning = warning or _sought(test, words, strikes=False)
    if warning:
        yield warning
        return
    for hazard in constants:
        message = f"{hazard.message}; no input that was tried makes that matter"
        yield Risk(partial(replace, hazard, message=message), strikes=False)


def _divides(expectation: Expectation, halves: Halves) -> bool:
    """Whether a half goes into a logarithm or a root, or is a divisor."""
    return any(delicate_operand(node) in halves.results for node in expectation.graph)


def can_vary(expectation: Expectation) -> bool:
    """On other inputs a loop might not end, and a foreign operator might fail."""
    model = expectation.model
    return isinstance(model, Model) and not model.foreign and not model.has_control


def on_variation(
    expectation: Expectation, sample: Sample, halves: Halves, is_blank: bool = False
) -> RangeTest:
    """Results that do not fit a half are left out. Blank inputs keep the scale of the given."""
    graph, judged = expectation.graph, _last_floats(expectation)

    def right() -> Values:
        if sample.description not in expectation.varied:
            expectation.varied[sample.description] = evaluate(graph, sample.arrays, keeps=judged)
        return expectation.varied[sample.description]

    def is_off(tensor: Tensor, actual: Array) -> bool:
        wanted = right()[tensor]
        scale = largest_magnitude(wanted)
        if scale > LARGEST_HALF or np.isnan(wanted).any():
            return False
        if is_blank:
            scale = max(scale, largest_magnitude(expectation.values[tensor]))
        tolerance = max(expectation.tolerance_of(tensor), TOLERANCES["fp16"])
        return (
            error_of(actual, wanted, tensor, scale=np.array(max(scale, _LEAST_SCALE))) > tolerance
        )

    def is_wrong(values: Values) -> bool:
        return any(is_off(tensor, actual) for tensor, actual in values.items())

    return RangeTest(graph, sample.arrays, halves, judged, is_wrong, flushes=True)


def _last_floats(expectation: Expectation) -> list[Tensor]:
    """The outputs. Blank inputs are full of ties, so scores are judged in place of classes."""
    graph, seen = expectation.graph, dict[Tensor, None]()
    waiting = list(graph.outputs)
    while waiting:
        if (tensor := waiting.pop()) in seen or tensor.data is not None:
            continue
        seen[tensor] = None
        if tensor.value_dtype.kind != "f" and (key := graph.producer(tensor)) is not None:
            waiting += graph[key].inputs
    return [tensor for tensor in seen if tensor.value_dtype.kind == "f"]


def _sought(test: RangeTest, consequence: str | None, strikes: bool) -> Risk:
    """Of a test that fails. Without a `consequence`, that is on the sample itself."""

    def hazard() -> Hazard:
        cause = test.cause()
        fate = "infinite" if cause.fault is FP16_OVERFLOW else "zero"
        words = consequence or f"Where a GPU makes that {fate}, an output is wrong"
        message = f"{cause.message}. {words}. {_NOT_A_RUN}"
        return replace(cause, message=message, effect=Effect.WORST_CASE)

    return Risk(cache(hazard), strikes)
