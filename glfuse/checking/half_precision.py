"""Where fp16 loses a result, and why."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from glfuse.checking.findings import Findings
from glfuse.checking.half_range import first_out_of_range, has_subnormals
from glfuse.checking.isolation import Isolated
from glfuse.checking.run import Run
from glfuse.faults.precision import FP16_OVERFLOW, FP16_ROUNDING, FP16_UNDERFLOW
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Hazard
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import LANES, Array
from glfuse.ir.model import Model
from glfuse.ir.options import KEEP_FP32
from glfuse.ir.tensor import LARGEST_HALF, Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of, largest_magnitude
from glfuse.reference.kinds import terms_of
from glfuse.targets.halves import halves_of

_HALF_ERROR = 1e-3  # of a value within the normal range of a half float
_ROUNDINGS = 100  # the most by which a kernel's own many roundings exceed one of each value
_MOST_ROUNDINGS = 900  # even of a long sum, something is left
_PARTIAL_SUMS = 1000  # and the most by which its products and partial sums exceed its values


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
        switches = (f"{KEEP_FP32}:{position}" for position in positions_of(shaders))
        return Precisions(self.half.once_without(switches), self.single)

    def stored(self) -> list[tuple[Shader, Tensor, Array, Array]]:
        """What the spoilt results are computed from: each tensor in fp16 and in fp32."""
        half, graph, spoilt = self.half, self.half.plan.graph, self.errors()
        twins = dict(zip(half.stored, self.single.stored, strict=True))
        sources = graph.upstream_of(t for t in half.stored if half.stepper.counterpart(t) in spoilt)
        return [
            (shader, tensor, half.stored[tensor], self.single.stored[twins[tensor]])
            for shader in graph
            for tensor in shader.outputs
            if tensor in sources and tensor in twins
        ]

    def lossy(self) -> list[Isolated]:
        """The dispatches behind a spoilt result that go beyond the tolerance all by themselves."""
        tolerance = self.half.expectation.least_tolerance
        behind = {shader for shader, *_ in self.stored()}
        pairs = zip(self.half.isolated, self.single.isolated, strict=True)
        return [
            half
            for half, single in pairs
            if half.shader in behind and half.residual > tolerance >= single.residual
        ]

    def overflows(self) -> list[tuple[Shader, Tensor, Array]]:
        return [
            (shader, tensor, single)
            for shader, tensor, half, single in self.stored()
            if np.any(np.isfinite(single) & ~np.isfinite(half))
        ]


def diagnose(runs: Precisions, findings: Findings) -> Precisions | None:
    """Returns the runs in which fp16 is to blame, if it is."""
    if not runs.errors():
        return None
    if runs.half.expectation.is_quantized:  # ties would blur where the loss begins
        smooth = Precisions(runs.half.unrounded(), runs.single.unrounded())
        runs = smooth if smooth.errors() else runs
    rest, lossy = runs, runs.lossy()
    if underflow := _underflow(runs):
        findings.add(underflow, strikes=True)
        faded = [shader for shader, _, _, single in runs.stored() if has_subnormals(single)]
        rest = runs.keeping(with_readers(runs, faded))
    # Each suspect is kept in fp32, and is named if that takes nine tenths off an error.
    for hazard, shaders in (_overflow(runs, lossy), _bug(runs, lossy)):
        if hazard and (before := rest.errors()):
            rest = _keeping_overflows(rest.keeping(shaders))
            after = rest.errors()
            if any(after.get(tensor, 0) < error / 10 for tensor, error in before.items()):
                findings.add(hazard, strikes=True)
    if rest.errors():
        findings.add(_first_loss(rest), strikes=True)
    return runs


def with_readers(runs: Precisions, shaders: Iterable[Shader]) -> list[Shader]:
    graph = runs.half.plan.graph
    readers = (graph[key] for s in shaders for t in s.outputs for key in graph.consumers(t))
    return [*shaders, *readers]


def _keeping_overflows(runs: Precisions) -> Precisions:
    """An overflow that was clamped away may have hidden another."""
    kept: set[int] = set()
    while True:
        shaders = with_readers(runs, [shader for shader, *_ in runs.overflows()])
        if kept.issuperset(positions_of(shaders)):
            return runs
        kept.update(positions_of(shaders))
        runs = runs.keeping(shaders)


def _underflow(runs: Precisions) -> Hazard | None:
    """It comes first, since a division by what is left of such a value looks like an overflow."""
    expectation, plan = runs.half.expectation, runs.half.plan
    if not isinstance(expectation.model, Model):
        return None
    halves = halves_of(expectation.model, plan, runs.half.inspector.options)
    hazard = first_out_of_range(expectation, list(runs.errors()), halves)
    return hazard if hazard and hazard.fault is FP16_UNDERFLOW else None


def _overflow(runs: Precisions, lossy: list[Isolated]) -> tuple[Hazard | None, list[Shader]]:
    """It shows in a stored tensor; or it is squashed again, and shows only in the right values."""
    stored = runs.overflows()
    inner = [r.shader for r in lossy if _largest_within(runs, r.shader) > LARGEST_HALF]
    shaders = [*(shader for shader, *_ in stored), *inner]
    if not shaders:
        return None, []
    first = min(shaders, key=list(runs.half.plan.graph).index)
    if _largest_within(runs, first) * _PARTIAL_SUMS < LARGEST_HALF:
        return None, []  # it divides by what rounding made zero, or takes the root of less
    tensor, cause = first.output, f"a weight or a value within {first} grows too large"
    for shader, result, values in stored:
        largest = largest_magnitude(values)
        if shader is first and result in runs.half.plan.halves and largest > LARGEST_HALF:
            tensor, cause = result, f"{result.name!r} reaches {largest:.3g}"
    message = f"{cause}, and a half float ends at {LARGEST_HALF:g}"
    inputs = runs.half.expectation.inputs
    hazard = Hazard(FP16_OVERFLOW, first.last_origin, tensor, message, inputs=inputs)
    return hazard, with_readers(runs, shaders)


def _within(runs: Precisions, shader: Shader) -> dict[Tensor, Array]:
    """The right values of all that a dispatch reads or computes, its constants included."""
    expectation = runs.half.expectation
    nodes = [node for node in expectation.graph if node.origins[0] in shader.origins]
    tensors = [t for node in nodes for t in (*node.inputs, *node.outputs)]
    values = {
        t: expectation.values.get(t, t.data) for t in (*tensors, *shader.kernel.objects.values())
    }
    return {
        t: array for t, array in values.items() if array is not None and array.dtype.kind == "f"
    }


def _largest_within(runs: Precisions, shader: Shader) -> float:
    return max(map(largest_magnitude, _within(runs, shader).values()), default=0)


def _bug(runs: Precisions, lossy: list[Isolated]) -> tuple[Hazard | None, list[Shader]]:
    """A dispatch that errs far more than rounding all its values to half floats would."""
    expectation = runs.half.expectation
    if not lossy or not isinstance(expectation.model, Model):
        return None, []
    result = lossy[0]
    shader, within = result.shader, _within(runs, result.shader)
    arrays = map(np.asarray, within.values())
    if any(error_of(_halved(values), values) > _HALF_ERROR for values in arrays):
        return None, []  # something leaves the range of a half float, above or below

    def rounded(tensor: Tensor, values: Array) -> Array:
        return _halved(values) if tensor in within else values

    values = evaluate(expectation.graph, expectation.inputs, expectation.rounds, rounded)
    explained = max(expectation.error(values[tensor], tensor) for tensor in result.results)
    halves = halves_of(expectation.model, runs.half.plan, runs.half.inspector.options)
    # A sum in halves is rounded after every four terms, and may stop growing.
    sums = (node for node in halves.sums if node.origins[0] in shader.origins)
    roundings = max([_ROUNDINGS, *(terms_of(node) / LANES for node in sums)])
    roundings = min(roundings, _MOST_ROUNDINGS)
    if not roundings * max(explained, _HALF_ERROR) < result.residual < math.inf:
        return None, []
    message = f"{shader} is wrong only in fp16, by more than rounding explains"
    return Hazard(MISMATCH, shader.origins[0], shader.output, message), [shader]


def _halved(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(np.float64)


def _first_loss(runs: Precisions) -> Hazard:
    expectation = runs.half.expectation
    tolerance = expectation.least_tolerance
    losses = [
        (expectation.error(half, runs.half.stepper.counterpart(tensor), single), shader, tensor)
        for shader, tensor, half, single in runs.stored()
    ]
    worst = max(losses, key=lambda loss: loss[0])
    error, shader, tensor = next((loss for loss in losses if loss[0] > tolerance), worst)
    message = (
        f"{tensor.name!r} is the first tensor that the precision of a half float does not suffice "
        f"for: it is off by {error:.2g} of its range"
    )
    return Hazard(FP16_ROUNDING, shader.last_origin, tensor, message)


def positions_of(shaders: Iterable[Shader]) -> Sequence[int]:
    return sorted({origin.position for shader in shaders for origin in shader.origins})
