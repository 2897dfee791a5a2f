"""Repairs a model, and verifies the result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from glfuse.base.errors import EngineUnavailable, NotForEngine, RepairError
from glfuse.base.progress import Progress, during, silent
from glfuse.base.text import counted
from glfuse.checking.findings import finding_of
from glfuse.checking.report import Finding, Report
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile
from glfuse.importers.sample import Sample, remarks_on
from glfuse.ir.model import Model
from glfuse.lowering import lower
from glfuse.lowering.costs import costs_of
from glfuse.repair.attempt import Attempt, after_lowering, repaired, without_offer
from glfuse.repair.draft import Draft, Job
from glfuse.repair.original import Original
from glfuse.repair.result import Change, Repair
from glfuse.repair.verification import compare_on_cpu


class _Outcome(NamedTuple):
    best: Attempt
    left: dict[int, str]  # why lowering leaves an operator to the CPU, by the user's number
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
) -> Repair:
    """The new model must equal the old on the first sample, and on the one at index `telling`."""
    with during(progress, "reading the model"):
        given = Original.of(file, samples)
        wanted = given.cut_at(cut_at) if cut_at else given
        wanted.samples[0].require_outputs(wanted.model)
        cut = wanted.file
        wanted = wanted.in_nhwc() if nhwc else wanted
        running, not_run = _split_by_readiness(engines, wanted.file, wanted.model)
    job = Job(engines, running, wanted.samples, tries_fp16, progress)
    original = Draft(job, wanted.file, wanted.model, wanted.numbers, range(len(wanted.numbers)))
    best, left, notes = _best_attempt(original, has_transposes=wanted.file is not cut)
    draft, report = best.draft, best.report
    for engine in running if draft.is_large else ():
        engine.close()  # its process keeps its memory, which the interpreter's needs next
    try:
        comparison = compare_on_cpu(original, draft, best.is_lowered)
        if telling:
            other = compare_on_cpu(original.on(telling), draft.on(telling), best.is_lowered)
            comparison = max(comparison, other, key=lambda own: own.error)
    except RepairError as failure:
        raise RepairError(f"{failure}, so nothing is written") from None
    if comparison.excuse:
        notes += (f"it differs from the original by {comparison.excuse}",)
    before, after = costs_of(given.model.graph), costs_of(draft.model.graph)
    names = {own.origin.position: own.origin.name for own in given.model.file_operators}
    leaves_only_ends = not best.faults and bool(report.partition.on_gpu)
    return Repair(
        content=draft.file.content,
        changes=tuple(_in_users_terms(change, names[change.operator]) for change in best.changes),
        unrepaired=best.unrepaired(left),
        warnings=_warnings(best, not_run),
        dispatches=(len(original.dispatches), len(draft.dispatches)),
        verified_on=comparison.where,
        cpu_error=comparison.error,
        run_on=tuple(engine.name for engine in running),
        not_run=not_run,
        fp16_ok=report.fp16_ok,
        multiply_adds=(before.multiply_adds, after.multiply_adds),
        bytes_moved=(before.bytes_moved, after.bytes_moved),
        file_bytes=(len(file.content), len(draft.file.content)),
        partition=report.partition,
        notes=(*remarks_on(samples), *wanted.notes, *notes, *_other_splits(report)),
        is_usable=draft.file is not file or report.ok or leaves_only_ends,
    )


def _best_attempt(original: Draft, has_transposes: bool) -> _Outcome:
    """Repairs change less than lowering, so they get the first try if they have a chance."""
    plain = None
    blockers = [hazard for hazard in original.predicted if hazard.is_certain]
    if not has_transposes and all(own.fault.repair_for(own.origin.name) for own in blockers):
        plain = _plainly_repaired(original)
        if plain.report.ok:
            return _Outcome(plain, {})
    is_for_phones = any(engine.is_on_phones for engine in original.job.engines)
    lowering = (
        lower(original.file, original.model, original.job.progress) if is_for_phones else None
    )
    left = {original.numbers[n]: why for n, why in lowering.left.items()} if lowering else {}
    if lowering is None or not lowering.rewrites:
        return _Outcome(plain or _plainly_repaired(original), left)
    try:
        lowered = repaired(after_lowering(original, lowering))
    except RepairError as failure:
        note = f"lowering failed its verification, a fault of glfuse, and was not used: {failure}"
        return _Outcome(plain or _plainly_repaired(original), {}, (note,))
    if plain is None and lowered.faults:
        plain = _plainly_repaired(original)
    if plain and plain.badness <= lowered.badness:
        return _Outcome(plain, left, ("lowering the model did not help, so it was not used",))
    return _Outcome(lowered, left)


def _plainly_repaired(original: Draft) -> Attempt:
    attempt, untouched = repaired(Attempt(original)), Attempt(original)
    was_blocked = any(hazard.is_certain for hazard in original.predicted)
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


def _in_users_terms(change: Change, name: str) -> Change:
    if change.name == name:
        return change
    return replace(change, name=name, description=f"at a {change.name} in it, {change.description}")


def _warnings(attempt: Attempt, not_run: dict[str, str]) -> tuple[Finding, ...]:
    foreseen = (
        replace(finding_of(hazard), engine=hazard.engine, predicted=True)
        for hazard in attempt.draft.predicted
        if hazard.engine in not_run
    )
    warnings = map(attempt.draft.in_users_file, (*attempt.report.warnings, *foreseen))
    return tuple(map(without_offer, warnings))


def _split_by_readiness(
    engines: Sequence[Engine], file: ModelFile, model: Model
) -> tuple[list[Engine], dict[str, str]]:
    """The engines that can run the model here, and why the others cannot."""
    running, reasons = [], {}
    for engine in engines:
        try:
            engine.load(file, model).close()
            engine.self_test()
        except (EngineUnavailable, NotForEngine) as reason:
            reasons[engine.name] = reason
        else:
            running.append(engine)
    if not running:
        raise next(iter(reasons.values()))
    return running, {name: str(reason) for name, reason in reasons.items()}
