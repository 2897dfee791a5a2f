"""Where an engine that is right in fp32 loses an output in fp16."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from glfuse.checking.cutting.narrowing import shortest_prefix
from glfuse.checking.cutting.probe import Probe, Verdict
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import hazard_at
from glfuse.faults.precision import FP16_OVERFLOW, FP16_ROUNDING
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.tensor import LARGEST_HALF, Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude

_SUMS = ops.Weighted, ops.MatMul, ops.Reduce, ops.Pool, ops.CumulativeSum


def overflow_in_reference(expectation: Expectation, lost: Sequence[Tensor]) -> Hazard | None:
    """The first tensor that a half float cannot hold, and whose overflow spoils these outputs."""
    graph, sources = expectation.graph, expectation.graph.upstream_of(lost)
    right = expectation.values
    floats = ((t, x) for t, x in right.items() if t in sources and x.dtype.kind == "f")
    large = [t for t, values in floats if largest_magnitude(values) > LARGEST_HALF]

    def spoils(count: int) -> bool:
        def overflowed(tensor: Tensor, values: Array) -> Array:
            if tensor not in large[:count]:
                return values
            return np.where(np.abs(values) > LARGEST_HALF, np.copysign(np.inf, values), values)

        values = evaluate(graph, expectation.inputs, adjust=overflowed, keeps=lost)
        return bool(expectation.failing({tensor: values[tensor] for tensor in lost}))

    count = bisect_left(range(len(large) + 1), True, lo=1, key=spoils)
    if count > len(large):
        return None
    first = large[count - 1]
    reach = f"{first.name!r} reaches {largest_magnitude(right[first]):.3g}"
    message = f"{reach}, and a half float ends at {LARGEST_HALF:g}"
    return hazard_at(graph, first, FP16_OVERFLOW, message)


def unplaced_loss(expectation: Expectation, lost: Tensor) -> Hazard:
    message = f"{lost.name!r} is wrong, and right in fp32; --precision fp16 searches for the place"
    return hazard_at(expectation.graph, lost, FP16_ROUNDING, message)


def first_loss(probe: Probe) -> Hazard:
    """Rounding adds up, so the place is where the operators so far first spoil an output."""
    prefix = probe.on_gpu[: shortest_prefix(probe, probe.on_gpu, 0, Verdict.WRONG)]
    last, results = prefix[-1], probe.trial(prefix).results
    result = last.outputs[0]
    is_sum = any(isinstance(part.op, _SUMS) for part in last.parts)
    if is_sum and result in results and np.isinf(results[result]).any():
        message = f"a sum within {last.origin} passes {LARGEST_HALF:g}, where a half float ends"
        return Hazard(FP16_OVERFLOW, last.origin, result, message)
    message = f"by {last.origin}, half floats have lost enough to spoil an output; fp32 is right"
    return Hazard(FP16_ROUNDING, last.origin, result, message)
