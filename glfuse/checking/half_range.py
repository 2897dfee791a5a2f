"""Tries in the reference whether the range of a half float, and not its bits, spoils an output."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from glfuse.checking.expectation import Expectation
from glfuse.faults.precision import FP16_OVERFLOW, FP16_UNDERFLOW
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import LARGEST_HALF, LEAST_NORMAL_HALF, Tensor, Values
from glfuse.reference.halves import PRODUCTS, Confined, Escape, Halves, confined_run


def has_subnormals(values: Array) -> bool:
    return bool(np.any((np.abs(values) < LEAST_NORMAL_HALF) & (values != 0)))


@dataclass(frozen=True)
class RangeTest:
    """One model on one set of inputs, with the halves of one engine."""

    graph: Graph[Operator]
    inputs: Sequence[Array]
    halves: Halves
    judged: Sequence[Tensor]
    is_wrong: Callable[[Values], bool]  # of the judged tensors
    flushes: bool
    rounds: bool = True

    def _run(self, last_place: float) -> Confined:
        return confined_run(
            self.graph, self.inputs, self.halves, self.flushes, self.judged, self.rounds, last_place
        )

    def _spoils(self, run: Confined) -> bool:
        return self.is_wrong({tensor: run.values[tensor] for tensor in self.judged})

    @cached_property
    def whole(self) -> Confined:
        return self._run(math.inf)

    @cached_property
    def fails(self) -> bool:
        return bool(self.whole.escapes) and self._spoils(self.whole)

    def cause(self) -> Hazard:
        """Of a test that fails: the first place that spoils it, with only those before it."""
        escape = self._first_that_spoils()
        node, is_large = escape.node, escape.largest > LARGEST_HALF
        fault, words = (FP16_OVERFLOW, _too_large) if is_large else (FP16_UNDERFLOW, _too_small)
        return Hazard(fault, node.origins[0], node.output, words(escape), inputs=self.inputs)

    def _first_that_spoils(self) -> Escape:
        """Nearly every tensor has a few faint values, so the grave escapes are tried first."""
        escapes, last = self.whole.escapes, len(self.whole.escapes) - 1

        @cache
        def spoils(number: int) -> bool:
            return self._spoils(self._run(escapes[number].place))

        grave = [number for number in range(last) if escapes[number].is_grave]
        found = bisect_left(grave, True, key=spoils)
        low, high = [-1, *grave][found] + 1, [*grave, last][found]
        if low == high or (high != last and not spoils(high - 1)):
            return escapes[high]
        return escapes[bisect_left(range(high), True, lo=low, key=spoils)]


def on_sample(
    expectation: Expectation, judged: Sequence[Tensor], halves: Halves, flushes: bool
) -> RangeTest:
    def is_wrong(values: Values) -> bool:
        # Only the tolerance counts, since an estimate of rounding takes many runs.
        errors = {tensor: expectation.error(x, tensor) for tensor, x in values.items()}
        beyond = (tensor for tensor in values if errors[tensor] > expectation.tolerance_of(tensor))
        return bool(expectation.failing({tensor: values[tensor] for tensor in beyond}))

    graph, inputs = expectation.graph, expectation.inputs
    return RangeTest(graph, inputs, halves, judged, is_wrong, flushes, expectation.rounds)


def first_out_of_range(
    expectation: Expectation, lost: Sequence[Tensor], halves: Halves
) -> Hazard | None:
    """The overflow or underflow that spoils these results on every GPU, if there is one."""
    test = on_sample(expectation, lost, halves, flushes=False)
    return test.cause() if test.fails else None


def _subject(escape: Escape) -> str:
    what, origin = escape.what, escape.node.origins[0]
    if isinstance(what, Tensor):
        return repr(what.name) if what.data is None else f"the constant of {origin}"
    return f"a typical product within {origin}" if what == PRODUCTS else f"a weight of {origin}"


def _too_large(escape: Escape) -> str:
    limit = f"a half float ends at {LARGEST_HALF:g}"
    return f"{_subject(escape)} reaches {escape.largest:.3g}, and {limit}"


def _too_small(escape: Escape) -> str:
    reach = f"goes down to {escape.least:.3g}"
    if escape.largest < LEAST_NORMAL_HALF:
        is_one = escape.largest == escape.least
        reach = f"{'is' if is_one else 'stays below'} {escape.largest:.3g}"
    limit = f"a half float loses its bits below {LEAST_NORMAL_HALF:.2g}"
    return f"{_subject(escape)} {reach}, and {limit}"
