"""Repairs every signature of a file, one after the other."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from glfuse.base.errors import InputError, RepairError
from glfuse.base.progress import Progress, silent
from glfuse.checking.whole_file import stoppers_in
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile, open_model
from glfuse.importers.samples import Signature, random_sample
from glfuse.repair.draft import Draft, Job
from glfuse.repair.evidence import evidence_from
from glfuse.repair.fix import fix_model
from glfuse.repair.result import NO_START, Repair, Standing, Unrepaired, VerdictRow
from glfuse.repair.verification import require_equal_on


def fix_file(
    engines: Sequence[Engine],
    signatures: Sequence[Signature],
    progress: Progress = silent,
    tries_fp16: bool = False,
    cut_at: Sequence[str] = (),
    nhwc: bool = False,
    is_default: bool = False,
) -> Repair:
    """`cut_at` and `nhwc` are for the first signature."""
    repairs: list[Repair] = []
    first = signatures[0].file
    for file, given, is_random in signatures:
        if repairs:
            file, cut_at, nhwc = _reopened(file, repairs[-1]), (), False
        samples, most_conclusive = evidence_from(file, given, is_random, progress)
        repair = fix_model(
            engines, file, samples, progress, tries_fp16, cut_at, nhwc, most_conclusive, is_default
        )
        if is_random and not all(signature.is_random for signature in signatures):
            note = f"the signature {file.signature_name!r} had random inputs"
            repair = replace(repair, notes=(*repair.notes, note))
        repairs.append(repair)
    if repairs[-1].content != first.content:
        # The first is held to its own repair, which may have changed its edges.
        spared = [_reopened(first, repairs[0])] if repairs[1:] else []
        _require_equal([*spared, *first.other_signatures()], signatures[1:], repairs[-1], progress)
    if repairs[1:]:
        return _joined(repairs, bytes(first.content))
    counting = [engine for engine in engines if not (is_default and engine.is_last_resort)]
    return _with_stoppers(repairs[0], first, counting)


def _reopened(file: ModelFile, repair: Repair) -> ModelFile:
    return replace(open_model(repair.content, file.signature), name=file.name)


def _require_equal(
    files: Sequence[ModelFile], signatures: Sequence[Signature], last: Repair, progress: Progress
) -> None:
    """The repair of one signature must spare the others, also those that were not asked for."""
    given = {signature.file.signature_name: signature.samples[0] for signature in signatures}
    for file in files:
        shapes = [tensor.shape for tensor in file.reader.inputs]
        try:
            sample = given.get(file.signature_name) or random_sample(file, shapes, 0, 1, seed=0)
            model = file.operators(sample.shapes)
        except InputError:
            continue  # it was not asked for, and glfuse cannot read it
        job, new = Job((), [sample], False, progress), _reopened(file, last)
        try:
            after = Draft(job, new, new.operators(sample.shapes), (), ())
            require_equal_on(Draft(job, file, model, (), ()), after, may_round=True)
        except (InputError, RepairError) as failure:
            where = f"in the signature {file.signature_name!r}"
            raise RepairError(f"{where}, {failure}, so nothing is written") from None


def _with_stoppers(repair: Repair, file: ModelFile, engines: Sequence[Engine]) -> Repair:
    """Those in the signatures that were not asked for."""
    why = "it is in another signature; leave --signature out"
    stoppers = tuple(
        Unrepaired(**vars(replace(finding, engine=engine.name)), why_left=why)
        for other in file.other_signatures()
        for engine in engines
        if engine.name in repair.run_on
        for finding in stoppers_in(other, engine)
    )
    is_usable = repair.is_usable and (not stoppers or repair.content != file.content)
    return replace(repair, unrepaired=repair.unrepaired + stoppers, is_usable=is_usable)


def _joined(repairs: Sequence[Repair], original: bytes) -> Repair:
    last, least_exact = repairs[-1], max(repairs, key=lambda repair: repair.cpu_error)
    fp16 = [repair.fp16_ok for repair in repairs if repair.fp16_ok is not None]
    not_run = {name: why for repair in repairs for name, why in repair.not_run.items()}
    return Repair(
        content=last.content,
        changes=tuple(change for repair in repairs for change in repair.changes),
        unrepaired=tuple(finding for repair in repairs for finding in repair.unrepaired),
        warnings=tuple(warning for repair in repairs for warning in repair.warnings),
        verdicts=_as_one_file([row for repair in repairs for row in repair.verdicts]),
        dispatches=_total(repair.dispatches for repair in repairs),
        verified_on=least_exact.verified_on,
        cpu_error=least_exact.cpu_error,
        run_on=tuple(name for name in last.run_on if name not in not_run),
        not_run=not_run,
        fp16_ok=all(fp16) if fp16 else None,
        multiply_adds=_total(repair.multiply_adds for repair in repairs),
        bytes_moved=_total(repair.bytes_moved for repair in repairs),
        file_bytes=(len(original), len(last.content)),
        partition=next((repair for repair in repairs if repair.unrepaired), repairs[0]).partition,
        notes=tuple(dict.fromkeys(note for repair in repairs for note in repair.notes)),
        is_usable=last.content != original or all(repair.is_usable for repair in repairs),
    )


def _as_one_file(rows: Sequence[VerdictRow]) -> tuple[VerdictRow, ...]:
    """An engine is applied to all signatures at once, so one that stops it stops them all."""
    before = {row.engine for row in rows if row.before.verdict == NO_START}
    after = {row.engine for row in rows if row.after.verdict == NO_START}

    def stopped(standing: Standing) -> Standing:
        if standing.on_gpu is None or standing.verdict == NO_START:
            return standing
        return Standing(NO_START, 0, standing.on_gpu + (standing.on_cpu or 0))

    return tuple(
        replace(
            row,
            before=stopped(row.before) if row.engine in before else row.before,
            after=stopped(row.after) if row.engine in after else row.after,
        )
        for row in rows
    )


def _total(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    before, after = zip(*pairs, strict=True)
    return sum(before), sum(after)
