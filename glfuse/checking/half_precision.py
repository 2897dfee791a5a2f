"""Where fp16 loses a result, and which operators would have to stay in fp32."""

import math
import time
from collections.abc import Sequence

import numpy as np

from glfuse.base.minimize import minimize
from glfuse.checking.programs import Programs, Run
from glfuse.checking.replay import Values
from glfuse.checking.report import KeepFp32
from glfuse.checking.verdict import Verdict
from glfuse.ir.kernel import Shader
from glfuse.ir.options import KEEP_FP32
from glfuse.ir.trace import Fault
from glfuse.reference.compare import error_of, largest_magnitude

LARGEST_HALF = 65504.0
_SEARCH_SECONDS = 15


def headroom(largest: float) -> float:
    return LARGEST_HALF / largest if largest else math.inf


def diagnose(
    programs: Programs, half: Run, single: Run, expected: Values, verdict: Verdict, search: bool
) -> KeepFp32 | None:
    """`half` and `single` are runs of the same dispatches, in fp16 and in fp32."""
    # An output that is wrong in fp32 already is held to its fp32 values.
    wanted = {
        **expected,
        **{t: single.outputs[t] for t in programs.failing(single.outputs, expected)},
    }
    failing, graph = programs.failing(half.outputs, wanted), half.replay.plan.graph
    sources = graph.upstream_of(t for t in graph.outputs if half.replay.counterpart(t) in failing)
    suspects = [s for s in graph if half.replay.runs(s) and not sources.isdisjoint(s.outputs)]
    if not suspects:
        return None
    fault = _first_loss(suspects, half, single, programs.least_tolerance)
    # A quantized model's outputs move by many steps whenever a few ties round the other way.
    strikes = fault.code == "fp16_overflow" or not programs.is_quantized
    verdict.add(fault, strikes)
    return _operators_to_keep(programs, suspects, expected, wanted) if search and strikes else None


def _first_loss(suspects: Sequence[Shader], half: Run, single: Run, tolerance: float) -> Fault:
    singles = dict(zip(half.stored, single.stored.values(), strict=True))
    stored = [(shader, tensor) for shader in suspects for tensor in shader.outputs]
    for shader, tensor in stored:
        if np.any(np.isfinite(singles[tensor]) & ~np.isfinite(half.stored[tensor])):
            largest = largest_magnitude(singles[tensor])
            cause = f"{tensor.name!r} reaches {largest:.3g}"
            if largest <= LARGEST_HALF or tensor not in half.replay.plan.halves:
                cause = f"a weight or a product in {shader} grows too large"
            message = f"{cause}, and a half float ends at {LARGEST_HALF:g}"
            return Fault("fp16_overflow", shader.last_origin, tensor, message)
    errors = {t: error_of(half.stored[t], singles[t], t) for _, t in stored}
    worst = max(stored, key=lambda pair: errors[pair[1]])
    shader, tensor = next((pair for pair in stored if errors[pair[1]] > tolerance), worst)
    message = (
        f"{tensor.name!r} is the first tensor that 11 bits of precision do not suffice for: "
        f"it is off by {errors[tensor]:.2g} of its range"
    )
    return Fault("fp16_rounding", shader.last_origin, tensor, message)


def _operators_to_keep(
    programs: Programs, suspects: Sequence[Shader], expected: Values, wanted: Values
) -> KeepFp32:
    def positions(shaders: Sequence[Shader]) -> list[int]:
        return sorted({origin.position for shader in shaders for origin in shader.origins})

    def suffices(kept: list[Shader]) -> bool:
        variant = programs.replan({f"{KEEP_FP32}:{position}" for position in positions(kept)})
        with programs.open(variant) as replay:
            return not programs.failing(programs.run(replay, expected).outputs, wanted)

    deadline = time.monotonic() + _SEARCH_SECONDS
    kept, is_minimal = minimize(suspects, suffices, lambda: time.monotonic() > deadline)
    return KeepFp32(tuple(positions(kept)), is_minimal)
