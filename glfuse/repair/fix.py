"""Repairs one signature of a model, and verifies the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from glfuse.base.errors import RepairError
from glfuse.base.progress import Progress, during, silent
from glfuse.engines.engine import Engine
from glfuse.engines.predicted import PredictedEngine, ready
from glfuse.importers import ModelFile
from glfuse.importers.sample import Sample, remarks_on
from glfuse.repair.attempt import (
    Attempt,
    repaired,
    with_outputs_repaired,
    with_stable_forms,
    without_offer,
)
from glfuse.repair.draft import Draft, Job
from glfuse.repair.gain import gain_in_fp16
from glfuse.repair.halves import fails_at_worst, may_fail_unseen, note_on_range
from glfuse.repair.lowering import after_lowering, with_transposes_cancelled
from glfuse.repair.original import Original
from glfuse.repair.result import Change, Repair
from glfuse.repair.sizes import with_true_axes
from glfuse.repair.standing import harm_in, verdict_rows
from glfuse.repair.unseen import unseen_samples
from glfuse.repair.verification import (
    Comparison,
    NotEqual,
    Terms,
    compare_on_cpu,
    require_equal_on_unseen,
)
from glfuse.targets.costs import costs_of


def fix_model(
    engines: Sequence[Engine],
    file: ModelFile,
    samples: Sequence[Sample],
    progress: Progress = silent,
    tries_fp16: bool = False,
    cut_at: Sequence[str] = (),
    nhwc: bool = False,
    most_conclusive: int = 0,
    is_default: bool = False,
) -> Repair:
    """LiteRT compares the models on the first sample, and on the one at `most_conclusive`.

    If nobody chose the engines, one may be predicted, and the last resort is optional.
    """
    with during(progress, "reading the model"):
        given = Original.of(file, samples)
        wanted = given.cut_at(cut_at) if cut_at else given
        wanted.samples[0].require_outputs(wanted.model)
        cut, wanted = wanted, wanted.in_nhwc() if nhwc else wanted
        engines = [ready(engine, wanted.file, wanted.model, not is_default) for engine in engines]
    not_run = {engine.name: engine.why for engine in engines if isinstance(engine, PredictedEngine)}
    optional = [engine.name for engine in engines if is_default and engine.is_last_resort]
    job = Job(engines, wanted.samples, tries_fp16, progress, optional, wanted.file is not cut.file)
    old = Draft(job, wanted.file, wanted.model, wanted.numbers, range(len(wanted.numbers)))
    old.run_ahead()
    untouched = Attempt(old)
    try:
        best = _verified_attempt(untouched)
        report, verdicts = best.report, tuple(verdict_rows(old, best.draft))
        new, notes_on_axes = with_true_axes(old, best.draft, best.is_lowered)
        comparison = _compared_on_cpu(old, new, best.may_round_otherwise, most_conclusive)
    except RepairError as failure:
        raise RepairError(f"{failure}, so nothing is written") from None
    excuses = [f"from the original, {comparison.excuse}"] if comparison.excuse else []
    before, after = costs_of(given.model.graph), costs_of(new.model.graph)
    names = {
        operator.origin.position: operator.origin.name for operator in given.model.file_operators
    }
    unrepaired, notes = best.unrepaired, (*best.notes, *_on_fp16(old, best))
    leaves_only_ends = not best.faults and bool(report.partition.on_gpu)
    return Repair(
        content=bytes(new.file.content),
        changes=tuple(_in_users_terms(change, names, file) for change in best.changes),
        unrepaired=unrepaired,
        warnings=tuple(without_offer(new.in_users_file(found)) for found in report.warnings),
        verdicts=verdicts,
        dispatches=(len(old.dispatches), len(best.draft.dispatches)),
        verified_on=comparison.where,
        cpu_error=comparison.error,
        run_on=tuple(engine.name for engine in engines if engine.name not in not_run),
        not_run=not_run,
        fp16_ok=report.fp16_ok,
        multiply_adds=(before.multiply_adds, after.multiply_adds),
        bytes_moved=(before.bytes_moved, after.bytes_moved),
        file_bytes=(len(file.content), len(new.file.content)),
        partition=report.partition,
        notes=(*remarks_on(samples), *wanted.notes, *notes, *notes_on_axes, *excuses),
        is_usable=new.file is not file or report.ok or leaves_only_ends,
    )


def _on_fp16(old: Draft, attempt: Attempt) -> list[str]:
    if not attempt.has_changes_for_fp16:
        return []
    if attempt.fails_in_fp16:
        note = gain_in_fp16(old, attempt.draft)
    else:
        note = note_on_range(attempt.draft, any(change.is_fitted for change in attempt.changes))
    return [note] if note else []


def _verified_attempt(untouched: Attempt) -> Attempt:
    """Unseen inputs cost several runs, so each step is held to them only if the whole fails."""
    old = untouched.draft
    best = _best_attempt(untouched, old)
    if best.draft.file is old.file:
        return best
    unseen = unseen_samples(old.file, old.job.samples[0])
    try:
        _require_equal(old, best, unseen)
    except NotEqual:
        wary = replace(old, job=replace(old.job, unseen=unseen))
        best = _best_attempt(untouched, wary)
        _require_equal(old, best, unseen)
    return best


def _require_equal(old: Draft, attempt: Attempt, unseen: Sequence[Sample]) -> None:
    terms = [Terms(change.code, change.condition) for change in attempt.changes]
    require_equal_on_unseen(old, attempt.draft, unseen, attempt.is_lowered, terms)


def _best_attempt(untouched: Attempt, draft: Draft) -> Attempt:
    """The plans have chosen the changes. The runs may still show that they do harm."""
    start = with_outputs_repaired(draft)
    start = with_transposes_cancelled(start) if draft.job.has_new_transposes else start
    lowered = cache(partial(after_lowering, start))  # a large model may do without it
    fails = may_fail_unseen(start.draft) or (draft.is_large and fails_at_worst(start.draft))
    fails = fails or fails_at_worst(lowered().draft)
    if fails and (stable := with_stable_forms(start)) is not start:
        best = _unless_harmful(untouched, stable, after_lowering(stable))
        if not best.fails_in_fp16:
            return best
        if draft.is_large and gain_in_fp16(untouched.draft, best.draft):
            return best  # another attempt would take minutes
        plain = _unless_harmful(untouched, start, lowered())
        is_closer = best.faults == plain.faults and gain_in_fp16(plain.draft, best.draft)
        return best if best.faults < plain.faults or is_closer else plain
    return _unless_harmful(untouched, start, lowered())


def _unless_harmful(untouched: Attempt, start: Attempt, lowered: Attempt) -> Attempt:
    best = repaired(lowered)
    harm = _harm_of(untouched, best)
    # Lowering is seldom to blame for half floats, and a large model is not tried twice for that.
    has_faults = best.faults > (best.faults_in_fp16 if start.draft.is_large else 0)
    if lowered.draft is not start.draft and (harm or has_faults):
        why = f"its rewrite would {harm or 'not make the model right'}"
        plain = repaired(replace(start, left=lowered.left, why_not_lowered=why))
        if harm or plain.faults < best.faults:
            best, harm = plain, _harm_of(untouched, plain)
    if harm:
        note = f"the repairs would {harm}, so they were not made"
        return replace(best, draft=untouched.draft, changes=(), notes=(note,), reasons={})
    return best


def _harm_of(untouched: Attempt, attempt: Attempt) -> str | None:
    if attempt.draft.file is untouched.draft.file:
        return None
    return harm_in(list(verdict_rows(untouched.draft, attempt.draft)), untouched.draft.job.optional)


def _compared_on_cpu(old: Draft, new: Draft, may_round: bool, most_conclusive: int) -> Comparison:
    for engine in old.job.engines if new.is_large else ():
        engine.close()  # its process keeps its memory, which the interpreter's needs next
    comparison = compare_on_cpu(old, new, may_round)
    if not most_conclusive:
        return comparison
    sample = old.job.samples[most_conclusive]
    other = compare_on_cpu(old.on(sample), new.on(sample), may_round)
    return max(comparison, other, key=lambda compared: compared.error)


def _in_users_terms(change: Change, names: dict[int, str], file: ModelFile) -> Change:
    change = replace(change, signature=file.signature_name)
    name = change.name if change.operator is None else names.get(change.operator, change.name)
    if change.name == name:
        return change
    return replace(change, name=name, description=f"at a {change.name} in it, {change.description}")
