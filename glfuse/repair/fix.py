"""Repairs a model, and verifies the result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from glfuse.base.errors import RepairError
from glfuse.base.progress import Progress, during, silent
from glfuse.base.text import counted
from glfuse.checking.report import Report
from glfuse.engines.engine import Engine
from glfuse.engines.predicted import PredictedEngine, ready
from glfuse.importers import ModelFile
from glfuse.importers.sample import Sample, remarks_on
from glfuse.lowering import lower
from glfuse.lowering.costs import costs_of
from glfuse.repair.attempt import (
    Attempt,
    after_lowering,
    repaired,
    with_outputs_repaired,
    without_offer,
)
from glfuse.repair.draft import Draft, Job
from glfuse.repair.original import Original
from glfuse.repair.result import Change, Repair
from glfuse.repair.verification import compare_on_cpu


class _Outcome(NamedTuple):
    best: Attempt
    left: dict[int | None, str]  # why lowering leaves an operator to the CPU, by the user's number
    notes: tuple[str, ...] = ()


def fix_model(
    engines: Sequence[Engine],
    file: ModelFile,
    samples: Sequence[Sample],
    progress: Progress = silent,
    tries_fp16: bool = False,
    cut_at: Sequence[str] = (),
    nhwc: bool = False,
    telling: int = 0,
    is_default: bool = False,
) -> Repair:
    """The new model must equal the old on the first sample, and on the one at index `telling`.

    If nobody chose the engines, one may be predicted, and the last resort is optional.
    """
    with during(progress, "reading the model"):
        given = Original.of(file, samples)
        wanted = given.cut_at(cut_at) if cut_at else given
        wanted.samples[0].require_outputs(wanted.model)
        cut = wanted.file
        wanted = wanted.in_nhwc() if nhwc else wanted
        engines = [ready(engine, wanted.file, wanted.model, not is_default) for engine in engines]
    not_run = {engine.name: engine.why for engine in engines if isinstance(engine, PredictedEngine)}
    optional = [engine.name for engine in engines if is_default and engine.is_last_resort]
    job = Job(engines, wanted.samples, tries_fp16, progress, optional)
    original = Draft(job, wanted.file, wanted.model, wanted.numbers, range(len(wanted.numbers)))
    start = with_outputs_repaired(original)
    best, left, notes = _best_attempt(start, has_transposes=wanted.file is not cut)
    draft, report = best.draft, best.report
    for engine in engines if draft.is_large else ():
        engine.close()  # its process keeps its memory, which the interpreter's needs next
    try:
        comparison = compare_on_cpu(original, draft, best.is_lowered)
        if telling:
            other = compare_on_cpu(original.on(telling), draft.on(telling), best.is_lowered)
            comparison = max(comparison, other, key=lambda own: own.error)
    except RepairError as failure:
        raise RepairError(f"{failure}, so nothing is written") from None
    if comparison.excuse:
        notes += (f"from the original, {comparison.excuse}",)
    before, after = costs_of(given.model.graph), costs_of(draft.model.graph)
    names = {own.origin.position: own.origin.name for own in given.model.file_operators}
    leaves_only_ends = not best.faults and bool(report.partition.on_gpu)
    return Repair(
        content=bytes(draft.file.content),
        changes=tuple(_in_users_terms(change, names, file) for change in best.changes),
        unrepaired=best.unrepaired(left),
        warnings=tuple(without_offer(draft.in_users_file(found)) for found in report.warnings),
        dispatches=(len(original.dispatches), len(draft.dispatches)),
        verified_on=comparison.where,
        cpu_error=comparison.error,
        run_on=tuple(engine.name for engine in engines if engine.name not in not_run),
        not_run=not_run,
        fp16_ok=report.fp16_ok,
        multiply_adds=(before.multiply_adds, after.multiply_adds),
        bytes_moved=(before.bytes_moved, after.bytes_moved),
        file_bytes=(len(file.content), len(draft.file.content)),
        partition=report.partition,
        notes=(*remarks_on(samples), *wanted.notes, *notes, *_other_splits(report)),
        is_usable=draft.file is not file or report.ok or leaves_only_ends,
    )


def _best_attempt(start: Attempt, has_transposes: bool) -> _Outcome:
    """Repairs change less than lowering, so they get the first try if they have a chance."""
    original, plain = start.draft, None
    blockers = [hazard for hazard in original.predicted if hazard.is_certain]
    if not has_transposes and all(own.fault.repair_for(own.origin.name) for own in blockers):
        plain = _plainly_repaired(start)
        if plain.report.ok:
            return _Outcome(plain, {})
    is_for_phones = any(engine.is_on_phones for engine in original.job.engines)
    lowering = (
        lower(original.file, original.model, original.job.progress) if is_for_phones else None
    )
    reasons = lowering.left.items() if lowering else ()
    left: dict[int | None, str] = {original.numbers[n]: why for n, why in reasons}
    if lowering is None or not lowering.rewrites:
        return _Outcome(plain or _plainly_repaired(start), left)
    try:
        lowered = repaired(after_lowering(start, lowering))
    except RepairError as failure:
        note = f"lowering failed its verification, a fault of glfuse, and was not used: {failure}"
        return _Outcome(plain or _plainly_repaired(start), {}, (note,))
    # A warning on an optional engine is not worth a finding on another.
    may_have_harmed = bool(original.job.optional) and not lowered.report.ok
    if plain is None and (lowered.faults or may_have_harmed):
        plain = _plainly_repaired(start)
    if plain and (plain.badness <= lowered.badness or (may_have_harmed and plain.report.ok)):
        return _Outcome(plain, left, ("lowering the model did not help, so it was not used",))
    return _Outcome(lowered, left)


def _plainly_repaired(untouched: Attempt) -> Attempt:
    attempt = repaired(untouched)
    was_blocked = any(hazard.is_certain for hazard in untouched.draft.predicted)
    # A precaution must not break a model that worked.
    is_spoilt = not (was_blocked or attempt.report.ok) and untouched.report.ok
    return untouched if is_spoilt else attempt


def _other_splits(report: Report) -> Iterator[str]:
    """A result has one partition, but each engine makes its own."""
    splits = {row.engine: row.partition for row in report.engines if row.partition}
    for engine, split in splits.items():
        if split.starts and split.on_cpu and split != report.partition:
            on_gpu = counted(split.on_gpu or 0, "operator")
            yield f"on {engine}, the GPU runs {on_gpu}, and the CPU {split.on_cpu}"


def _in_users_terms(change: Change, names: dict[int, str], file: ModelFile) -> Change:
    change = replace(change, signature=file.signature_name)
    name = change.name if change.operator is None else names.get(change.operator, change.name)
    if change.name == name:
        return change
    return replace(change, name=name, description=f"at a {change.name} in it, {change.description}")
