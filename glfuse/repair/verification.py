"""Whether a rewritten model still computes what the user's does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glfuse.base.errors import DelegateError, GlfuseError, NotForEngine, RepairError
from glfuse.base.progress import during
from glfuse.checking.verdict import REASONS, Verdict
from glfuse.engines.cpu import CpuEngine
from glfuse.faults import FAULTS
from glfuse.faults.precision import OF_HALVES, QUANTIZATION_ROUNDING, UNDEFINED_NAN
from glfuse.importers.samples import Sample
from glfuse.importers.variations import with_masks_like
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.tensor import BOOL, LARGEST_HALF, Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude
from glfuse.repair.draft import Draft
from glfuse.repair.state import error_in_a_later_run

_EQUIVALENT = 1e-5  # of a value's scale; a repair reorders a sum at most
_CPU_TOLERANCE = 1e-4  # the interpreter sums in float32
_REFERENCE = "the reference"


class Comparison(NamedTuple):
    where: str
    error: float
    excuse: str | None = None  # a sentence, for an error beyond the tolerance


class Terms(NamedTuple):
    """Why a change was made, and under which condition it is equal."""

    code: str
    condition: str | None


class NotEqual(RepairError):
    def __init__(self, message: str, sample: Sample) -> None:
        super().__init__(message)
        self.sample = sample


def require_equal(old: Draft, new: Draft, may_round: bool, changes: Sequence[Terms]) -> None:
    """In the reference: on the job's first sample, in a later run, and on its unseen samples."""
    if not all(map(_is_all_but_equal, new.outputs, old.outputs)):  # then no scale is needed
        _compare(old, new.outputs, old.outputs, _REFERENCE, _EQUIVALENT, may_round)
    if (error := error_in_a_later_run(new, old)) > _EQUIVALENT:
        message = f"once its variables hold values, the new model is off by {error:.2g}"
        raise NotEqual(message, old.job.samples[0])
    require_equal_on_unseen(old, new, old.job.unseen, may_round, changes)


def _is_all_but_equal(new: Array, old: Array) -> bool:
    if old.dtype.kind != "f" or new.shape != old.shape:
        return np.array_equal(new, old)
    return np.allclose(new, old, rtol=_EQUIVALENT, atol=0)


def require_equal_on_unseen(
    old: Draft, new: Draft, samples: Sequence[Sample], may_round: bool, changes: Sequence[Terms]
) -> None:
    """A model with a condition gets masks only where the sample has them, and finite results."""
    conditional = [FAULTS.get(change.code) for change in changes if change.condition]
    if any(fault in OF_HALVES for fault in conditional):  # it takes for granted that they fit one
        samples = [sample for sample in samples if _fits_halves(sample)]
    for sample in old.job.progress(samples, "verifying on other inputs") if samples else ():
        sample = with_masks_like(sample, old.job.samples[0]) if conditional else sample
        before = old.on(sample)
        try:
            is_finite = all(np.isfinite(values).all() for values in before.outputs)
        except GlfuseError:
            continue  # the old model has no result there, as with a loop that does not end
        if is_finite or not conditional:
            try:
                require_equal_on(before, new.on(sample), may_round)
            except NotEqual as failure:
                raise NotEqual(f"with {sample.description}, {failure}", sample) from None


def _fits_halves(sample: Sample) -> bool:
    return all(largest_magnitude(x) <= LARGEST_HALF for x in sample.arrays)


def require_equal_on(old: Draft, new: Draft, may_round: bool) -> None:
    """In the reference, on the first sample of both."""
    graph = new.model.graph
    values = evaluate(graph, old.expectation.inputs, keeps=())
    outputs = [values[tensor] for tensor in graph.outputs]
    if [x.shape for x in outputs] != [x.shape for x in old.outputs]:
        raise NotEqual("the outputs of the new model have other shapes", old.job.samples[0])
    _compare(old, outputs, old.outputs, _REFERENCE, _EQUIVALENT, may_round)


def operators_on_infinities(draft: Draft) -> set[Origin]:
    """Those that compute on a NaN or an infinity, or on booleans that stem from one."""
    values, spoilt, origins = draft.expectation.values, set[Tensor](), set[Origin]()
    for node in draft.model.graph:
        computed = (x for x in node.inputs if x.data is None)
        if any(x in spoilt or not np.isfinite(values[x]).all() for x in computed):
            origins.add(node.origins[0])
            spoilt.update(x for x in node.outputs if x.dtype == BOOL)
    return origins


def compare_on_cpu(old: Draft, new: Draft, may_round: bool) -> Comparison:
    """On LiteRT's interpreter, if that runs the old model. A `RepairError` if they differ."""
    before = None
    with suppress(DelegateError, NotForEngine):
        before = _interpreted(old)
    if before is None:
        return _compare(old, new.outputs, old.outputs, _REFERENCE, _EQUIVALENT, may_round)
    try:
        after = before if new.file is old.file else _interpreted(new)
    except DelegateError as failure:
        raise RepairError(f"LiteRT refuses the new model ({failure})") from None
    return _compare(old, after, before, CpuEngine.title, _CPU_TOLERANCE, may_round)


def _interpreted(draft: Draft) -> list[Array]:
    cpu, job = CpuEngine(hurries=True), draft.job
    with during(job.progress, f"running {cpu.title}"), cpu.load(draft.file, draft.model) as session:
        pairs = zip(draft.model.graph.outputs, session.run(job.samples[0].arrays), strict=True)
    return [tensor.to_values(array) for tensor, array in pairs]


def _compare(
    old: Draft,
    after: Sequence[Array],
    before: Sequence[Array],
    where: str,
    tolerance: float,
    may_round: bool,
) -> Comparison:
    verdicts = _verdicts(old, after, before, tolerance, may_round)
    if may_round and where != _REFERENCE and any(v.is_wrong for v in verdicts.values()):
        # LiteRT's kernels for the old operators may be the less exact of the two.
        exact = _verdicts(old, after, old.outputs, tolerance, may_round)
        verdicts |= {t: exact[t] for t, verdict in verdicts.items() if verdict.is_wrong}
    tensor, worst = max(verdicts.items(), key=lambda item: (item[1].is_wrong, item[1].error))
    if worst.is_wrong:
        gap = f"is off by {worst.error:.2g} in {tensor.name!r}"
        raise NotEqual(f"on {where}, the new model {gap}", old.job.samples[0])
    excuses = (f"{t.name!r} {REASONS[x]}" for t, said in verdicts.items() for x in said.excuses)
    return Comparison(where, worst.error, next(excuses, None))


def _verdicts(
    old: Draft, after: Sequence[Array], before: Sequence[Array], tolerance: float, may_round: bool
) -> dict[Tensor, Verdict]:
    """A NaN must stay a NaN. With `may_round`, the new model may round to other steps."""
    outputs = old.model.graph.outputs
    refused = frozenset([UNDEFINED_NAN] if may_round else [UNDEFINED_NAN, QUANTIZATION_ROUNDING])
    chosen = dict.fromkeys(outputs, tolerance)
    expectation = replace(old.expectation, chosen=chosen, refused=refused)
    triples = zip(outputs, after, before, strict=True)
    return {tensor: expectation.verdict(new, tensor, right) for tensor, new, right in triples}
