"""Tries in the reference whether the range of a half float, and not its bits, spoils an output."""

from bisect import bisect_left
from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np

from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import hazard_at
from glfuse.faults.precision import FP16_OVERFLOW, FP16_UNDERFLOW
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import LARGEST_HALF, LEAST_NORMAL_HALF, Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude


def has_subnormals(values: Array) -> bool:
    return bool(np.any((np.abs(values) < LEAST_NORMAL_HALF) & (values != 0)))


def _confined(values: Array) -> Array:
    """What lies outside the normal range, as a half float holds it. The rest stays exact."""
    magnitudes = np.abs(values)
    is_outside = (magnitudes < LEAST_NORMAL_HALF) | (magnitudes > LARGEST_HALF)
    with np.errstate(over="ignore"):
        return np.where(is_outside, values.astype(np.float16), values)


def first_out_of_range(
    expectation: Expectation, lost: Sequence[Tensor], halves: Container[Tensor] | None = None
) -> Hazard | None:
    """The first of the `halves`, or of all, whose overflow or underflow spoils these outputs."""
    graph, values = expectation.graph, expectation.values
    sources = graph.upstream_of(lost)
    suspects = [
        tensor
        for tensor in values
        if tensor in sources and tensor.dtype.kind == "f" and (halves is None or tensor in halves)
        if has_subnormals(right := values[tensor]) or largest_magnitude(right) > LARGEST_HALF
    ]

    def spoils(count: int) -> bool:
        confined = set(suspects[:count])

        def adjust(tensor: Tensor, computed: Array) -> Array:
            return _confined(computed) if tensor in confined else computed

        return _is_spoilt_by(adjust, expectation, lost)

    if not suspects or not spoils(len(suspects)):
        return _infinite_factor(expectation, lost, halves)
    first = suspects[bisect_left(range(len(suspects)), True, lo=1, key=spoils) - 1]
    fault, message = FP16_UNDERFLOW, _too_small(first, values[first])
    if (largest := largest_magnitude(values[first])) > LARGEST_HALF:
        reach = f"{first.name!r} reaches {largest:.3g}"
        fault, message = FP16_OVERFLOW, f"{reach}, and a half float ends at {LARGEST_HALF:g}"
    return replace(hazard_at(graph, first, fault, message), inputs=expectation.inputs)


def _infinite_factor(
    expectation: Expectation, lost: Sequence[Tensor], halves: Container[Tensor] | None
) -> Hazard | None:
    """A constant that a half float cannot hold makes NaN of the zeros that it multiplies."""
    graph = expectation.graph
    sources = {*graph.upstream_of(lost), *lost}
    for node in graph:
        if node.label != "mul" or node.output not in sources:
            continue
        factors = [largest_magnitude(x.data) for x in node.inputs if x.data is not None]
        is_half = halves is None or node.output in halves
        if (
            is_half
            and max(factors, default=0) > LARGEST_HALF
            and _nans_spoil(expectation, node, lost)
        ):
            reach = f"the constant of {node.origins[0]} reaches {max(factors):.3g}"
            message = f"{reach}, which is infinite as a half float, and 0 times that is NaN"
            hazard = hazard_at(graph, node.output, FP16_OVERFLOW, message)
            return replace(hazard, inputs=expectation.inputs)
    return None


def _nans_spoil(expectation: Expectation, node: Operator, lost: Sequence[Tensor]) -> bool:
    def adjust(tensor: Tensor, computed: Array) -> Array:
        return np.where(computed == 0, np.nan, computed) if tensor is node.output else computed

    return _is_spoilt_by(adjust, expectation, lost)


def _is_spoilt_by(
    adjust: Callable[[Tensor, Array], Array], expectation: Expectation, lost: Sequence[Tensor]
) -> bool:
    results = evaluate(expectation.graph, expectation.inputs, expectation.rounds, adjust, set(lost))
    return bool(expectation.failing({tensor: results[tensor] for tensor in lost}))


def _too_small(tensor: Tensor, values: Array) -> str:
    largest = largest_magnitude(values)
    reach = f"stays below {largest:.3g}"
    if largest > LEAST_NORMAL_HALF:
        reach = f"goes down to {np.nanmin(np.abs(values[values != 0])):.3g}"
    return f"{tensor.name!r} {reach}, and a half float loses its bits below {LEAST_NORMAL_HALF:.2g}"
