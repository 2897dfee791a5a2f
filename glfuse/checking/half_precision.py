"""Where fp16 loses a result, and which operators would have to stay in fp32."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from glfuse.base.minimize import minimize
from glfuse.checking.diagnosis import Excuses, excuse_as_ties
from glfuse.checking.findings import Findings
from glfuse.checking.report import KeepFp32
from glfuse.checking.run import Run
from glfuse.faults.precision import FP16_OVERFLOW, FP16_ROUNDING
from glfuse.ir.fault import Hazard
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.options import KEEP_FP32
from glfuse.ir.tensor import LARGEST_HALF, Tensor
from glfuse.reference.compare import error_of, largest_magnitude

_SEARCH_SECONDS = 15


@dataclass(frozen=True)
class Precisions:
    """Runs of the same dispatches, in fp16 and in fp32."""

    half: Run
    single: Run

    def errors(self) -> dict[Tensor, float]:
        """Of the results that fp16 spoils. One that is wrong in fp32 is held to its fp32 values."""
        expectation, errors = self.half.expectation, {}
        for tensor in self.half.failing:
            actual = self.half.completed[tensor]
            wanted = self.single.completed[tensor] if tensor in self.single.failing else None
            if expectation.fails(actual, tensor, wanted):
                errors[tensor] = expectation.error(actual, tensor, wanted)
        return errors

    def keeping(self, shaders: Iterable[Shader]) -> "Precisions":
        switches = (f"{KEEP_FP32}:{position}" for position in _positions(shaders))
        return Precisions(self.half.once_without(switches), self.single)

    def stored(self) -> list[tuple[Shader, Tensor, Array, Array]]:
        """What the spoilt results are computed from: each tensor in fp16 and in fp32."""
        half, graph, spoilt = self.half, self.half.plan.graph, self.errors()
        singles = dict(zip(half.stored, self.single.stored.values(), strict=True))
        sources = graph.upstream_of(t for t in half.stored if half.stepper.counterpart(t) in spoilt)
        return [
            (shader, tensor, half.stored[tensor], singles[tensor])
            for shader in graph
            for tensor in shader.outputs
            if tensor in sources and tensor in singles
        ]

    def overflows(self) -> list[tuple[Shader, Tensor, Array]]:
        return [
            (shader, tensor, single)
            for shader, tensor, half, single in self.stored()
            if np.any(np.isfinite(single) & ~np.isfinite(half))
        ]


def diagnose(runs: Precisions, findings: Findings) -> tuple[Precisions | None, Excuses]:
    """Returns the runs in which fp16 is to blame, if it is, and what is put down to ties."""
    spoilt, excuses = runs.errors(), {}
    if spoilt and runs.half.expectation.is_quantized:
        runs = Precisions(runs.half.unrounded(), runs.single.unrounded())
        still_spoilt = runs.errors()
        excuses = excuse_as_ties(runs.half, [t for t in spoilt if t not in still_spoilt], findings)
        spoilt = still_spoilt
    if not spoilt:
        return None, excuses
    in_range = _without_overflows(runs)
    left = in_range.errors()
    if any(left.get(tensor, 0) < error / 10 for tensor, error in spoilt.items()):
        findings.add(_first_overflow(runs), strikes=True)
    if left:
        findings.add(_first_loss(in_range), strikes=True)
    return runs, excuses


def _without_overflows(runs: Precisions) -> Precisions:
    """The dispatches that overflow, and those that read them, stay in fp32."""
    kept: set[int] = set()
    while True:
        graph = runs.half.plan.graph
        shaders = [
            near
            for shader, tensor, _ in runs.overflows()
            for near in (shader, *map(graph.__getitem__, graph.consumers(tensor)))
        ]
        if kept.issuperset(_positions(shaders)):
            return runs
        kept.update(_positions(shaders))
        runs = runs.keeping(shaders)


def _first_overflow(runs: Precisions) -> Hazard:
    shader, tensor, values = runs.overflows()[0]
    largest = largest_magnitude(values)
    cause = f"{tensor.name!r} reaches {largest:.3g}"
    if largest <= LARGEST_HALF or tensor not in runs.half.plan.halves:
        cause = f"a weight or a product in {shader} grows too large"
    message = f"{cause}, and a half float ends at {LARGEST_HALF:g}"
    return Hazard(FP16_OVERFLOW, shader.last_origin, tensor, message)


def _first_loss(runs: Precisions) -> Hazard:
    tolerance = runs.half.expectation.least_tolerance
    losses = [(error_of(half, single, t), s, t) for s, t, half, single in runs.stored()]
    worst = max(losses, key=lambda loss: loss[0])
    error, shader, tensor = next((loss for loss in losses if loss[0] > tolerance), worst)
    message = (
        f"{tensor.name!r} is the first tensor that the precision of a half float does not suffice "
        f"for: it is off by {error:.2g} of its range"
    )
    return Hazard(FP16_ROUNDING, shader.last_origin, tensor, message)


def operators_to_keep(runs: Precisions) -> KeepFp32:
    suspects = list(dict.fromkeys(shader for shader, *_ in runs.stored()))
    deadline = time.monotonic() + _SEARCH_SECONDS
    kept, is_minimal = minimize(
        suspects,
        suffices=lambda shaders: not runs.keeping(shaders).errors(),
        must_stop=lambda: time.monotonic() > deadline,
    )
    return KeepFp32(tuple(_positions(kept)), is_minimal)


def _positions(shaders: Iterable[Shader]) -> Sequence[int]:
    return sorted({origin.position for shader in shaders for origin in shader.origins})
