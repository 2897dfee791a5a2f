"""Whether a rewritten model still computes what the user's does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from glfuse.base.errors import DelegateError, NotForEngine, RepairError
from glfuse.base.progress import during
from glfuse.checking.verdict import REASONS, Verdict
from glfuse.engines.cpu import CpuEngine
from glfuse.faults.precision import QUANTIZATION_ROUNDING, UNDEFINED_NAN
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor
from glfuse.repair.draft import Draft
from glfuse.repair.state import error_in_a_later_run

_EQUIVALENT = 1e-5  # of a value's scale; a repair reorders a sum at most
_CPU_TOLERANCE = 1e-4  # the interpreter sums in float32


class Comparison(NamedTuple):
    where: str
    error: float
    excuse: str | None = None  # a sentence, for an error beyond the tolerance


def _verdicts(
    original: Draft,
    after: Sequence[Array],
    before: Sequence[Array],
    tolerance: float,
    is_lowered: bool,
) -> dict[Tensor, Verdict]:
    """A NaN must stay a NaN, and only lowering may round to other steps."""
    outputs = original.model.graph.outputs
    refused = frozenset([UNDEFINED_NAN] if is_lowered else [UNDEFINED_NAN, QUANTIZATION_ROUNDING])
    chosen = dict.fromkeys(outputs, tolerance)
    expectation = replace(original.expectation, chosen=chosen, refused=refused)
    triples = zip(outputs, after, before, strict=True)
    return {tensor: expectation.verdict(new, tensor, old) for tensor, new, old in triples}


def is_equivalent(new: Draft, old: Draft) -> bool:
    verdicts = _verdicts(old, new.outputs, old.outputs, _EQUIVALENT, is_lowered=False)
    is_same = not any(verdict.is_wrong for verdict in verdicts.values())
    return is_same and error_in_a_later_run(new, old) <= _EQUIVALENT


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
    verdicts = _verdicts(original, after, before, tolerance, is_lowered)
    if is_lowered and any(verdict.is_wrong for verdict in verdicts.values()):
        # LiteRT's kernels for the old operators may be the less exact of the two.
        exact = _verdicts(original, after, original.outputs, tolerance, is_lowered)
        verdicts |= {t: exact[t] for t, verdict in verdicts.items() if verdict.is_wrong}
    tensor, worst = max(verdicts.items(), key=lambda item: (item[1].is_wrong, item[1].error))
    if worst.is_wrong:
        gap = f"is off by {worst.error:.2g} in {tensor.name!r}"
        raise RepairError(f"on {where}, the new model {gap}")
    excuses = (f"{t.name!r} {REASONS[x]}" for t, said in verdicts.items() for x in said.excuses)
    return Comparison(where, worst.error, next(excuses, None))
