"""Whether a rewritten model still computes what the user's does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glfuse.base.errors import DelegateError, NotForEngine, RepairError
from glfuse.base.progress import during
from glfuse.checking.instability import unstable_results
from glfuse.checking.quantization import allowances
from glfuse.engines.cpu import CpuEngine
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.reference.pieces import pieces_of
from glfuse.repair.draft import Draft
from glfuse.repair.state import error_in_a_later_run

_EQUIVALENT = 1e-5  # of an output's range; a repair reorders a sum at most
_CPU_TOLERANCE = 1e-4  # the interpreter sums in float32

Errors = dict[Tensor, float]  # by the original's outputs


class Comparison(NamedTuple):
    where: str
    error: float
    excuse: str | None = None  # for an error beyond the tolerance of floats


def _errors(
    old: Draft, actual: Sequence[Array], expected: Sequence[Array], tolerance: float
) -> Errors:
    outputs = zip(actual, expected, old.model.graph.outputs, strict=True)
    return {tensor: _error(old, ours, right, tensor, tolerance) for ours, right, tensor in outputs}


def _error(old: Draft, ours: Array, right: Array, tensor: Tensor, tolerance: float) -> float:
    if ours.shape != right.shape:
        return np.inf
    if right.dtype.kind != "f":  # such as classes: the share that differs
        return float(np.mean(ours != right)) if right.size else 0
    expectation, parts = old.expectation, [(ours, right, tensor)]
    if right.shape == tensor.shape and not expectation.is_quantized:
        pieces = pieces_of(expectation.graph, tensor)
        parts += ((ours[mask], right[mask], piece) for piece, mask in pieces.items())
    return max(error_of(a, b, own, floor=expectation.floor(own, tolerance)) for a, b, own in parts)


def is_equivalent(new: Draft, old: Draft) -> bool:
    errors = _errors(old, new.outputs, old.outputs, _EQUIVALENT)
    is_same = all(error <= _allowed(tensor, _EQUIVALENT) for tensor, error in errors.items())
    return is_same and error_in_a_later_run(new, old) <= _EQUIVALENT


def _allowed(tensor: Tensor, tolerance: float) -> float:
    return 0 if tensor.value_dtype.kind in "iub" else tolerance


def verify_lowered(original: Draft, lowered: Draft) -> None:
    """In the reference. A `RepairError` if they differ."""
    _compare(original, lowered.outputs, original.outputs, "the reference", _EQUIVALENT, True)
    if (error := error_in_a_later_run(lowered, original)) > _EQUIVALENT:
        raise RepairError(f"once its variables hold values, the new model is off by {error:.2g}")


def compare_on_cpu(original: Draft, draft: Draft, is_lowered: bool) -> Comparison:
    """On LiteRT's interpreter, if that runs the original. A `RepairError` if they differ."""
    before = None
    with suppress(DelegateError, NotForEngine):
        before = _interpreted(original)
    if before is None:
        outputs = draft.outputs, original.outputs
        return _compare(original, *outputs, "the reference", _EQUIVALENT, is_lowered)
    try:
        after = before if draft.file is original.file else _interpreted(draft)
    except DelegateError as failure:
        raise RepairError(f"LiteRT refuses the new model ({failure})") from None
    return _compare(original, after, before, CpuEngine.title, _CPU_TOLERANCE, is_lowered)


def _interpreted(draft: Draft) -> list[Array]:
    cpu, job = CpuEngine(), draft.job
    with during(job.progress, f"running {cpu.title}"), cpu.load(draft.file, draft.model) as session:
        pairs = zip(draft.model.graph.outputs, session.run(job.samples[0].arrays), strict=True)
    return [tensor.to_values(array) for tensor, array in pairs]


def _compare(
    original: Draft,
    after: Sequence[Array],
    before: Sequence[Array],
    where: str,
    tolerance: float,
    is_lowered: bool,
) -> Comparison:
    """Only lowering changes the arithmetic, so only it gets more room than the tolerance."""
    errors = _errors(original, after, before, tolerance)
    comparison = Comparison(where, max(errors.values()))
    beyond = [tensor for tensor, error in errors.items() if error > _allowed(tensor, tolerance)]
    if not beyond:
        return comparison
    if is_lowered and (excuse := _excuse(original, after, before, beyond, tolerance)):
        return comparison._replace(excuse=excuse)
    worst = max(beyond, key=errors.__getitem__)
    raise RepairError(f"on {where}, the new model is off by {errors[worst]:.2g} in {worst.name!r}")


def _excuse(
    original: Draft,
    after: Sequence[Array],
    before: Sequence[Array],
    beyond: Sequence[Tensor],
    tolerance: float,
) -> str | None:
    outputs = original.model.graph.outputs
    expectation = replace(original.expectation, tolerances=dict.fromkeys(outputs, tolerance))
    own, new = (_errors(original, x, original.outputs, tolerance) for x in (before, after))
    errors = _errors(original, after, before, tolerance)
    if rounding := allowances(expectation):
        # Integer kernels round in their own way, so the reference may be the nearer of the two.
        if all(min(errors[t], new[t]) <= _allowed(t, tolerance) + rounding[t] for t in beyond):
            return "no more than quantization itself moves it, as some operators now use floats"
        return None
    # The original's own distance from the exact result shows what the order of a sum is worth.
    if all(new[t] <= _allowed(t, min(tolerance + 2 * own[t], TOLERANCES["fp32"])) for t in beyond):
        return "about what float32 costs the original, as some sums have another order"
    results = {t: values for t, values in zip(outputs, after, strict=True) if t in beyond}
    if len(unstable_results(expectation, results)) == len(results):
        return "only where the model magnifies the last bits of float32"
    return None
