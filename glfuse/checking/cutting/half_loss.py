"""Where an engine that is right in fp32 loses an output in fp16."""

import numpy as np

from glfuse.checking.cutting.narrowing import shortest_prefix
from glfuse.checking.cutting.probe import Probe, Symptom
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import hazard_at
from glfuse.faults.precision import FP16_OVERFLOW, FP16_ROUNDING
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.tensor import LARGEST_HALF, Tensor

_SUMS = ops.Weighted, ops.MatMul, ops.Reduce, ops.Pool, ops.CumulativeSum


def unplaced_loss(expectation: Expectation, lost: Tensor) -> Hazard:
    advice = "`check --precision fp16` searches for the place"
    message = f"{lost.name!r} is wrong, and right in fp32; {advice}"
    return hazard_at(expectation.graph, lost, FP16_ROUNDING, message)


def first_loss(probe: Probe) -> Hazard:
    """Rounding adds up, so the place is where the operators so far first spoil an output."""
    prefix = probe.on_gpu[: shortest_prefix(probe, probe.on_gpu, 0, Symptom.WRONG)]
    last, results = prefix[-1], probe.trial(prefix).results
    result = last.outputs[0]
    is_sum = any(isinstance(part.op, _SUMS) for part in last.parts)
    if is_sum and result in results and np.isinf(results[result]).any():
        message = f"a sum within {last.origin} passes {LARGEST_HALF:g}, where a half float ends"
        return Hazard(FP16_OVERFLOW, last.origin, result, message, inputs=probe.expectation.inputs)
    message = f"by {last.origin}, half floats have lost enough to spoil an output; fp32 is right"
    return Hazard(FP16_ROUNDING, last.origin, result, message)
