"""Repairs every signature of a file, one after the other."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from glfuse.base.progress import Progress, silent
from glfuse.checking.whole_file import stoppers_in
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile, open_model
from glfuse.importers.samples import Signature
from glfuse.repair.evidence import evidence_from
from glfuse.repair.fix import fix_model
from glfuse.repair.result import Repair, Unrepaired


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
    for file, given, is_random in signatures:
        if repairs:
            file, cut_at, nhwc = open_model(repairs[-1].content, file.signature), (), False
        samples, telling = evidence_from(file, given, is_random, progress)
        repair = fix_model(
            engines, file, samples, progress, tries_fp16, cut_at, nhwc, telling, is_default
        )
        if is_random and not all(signature.is_random for signature in signatures):
            note = f"the signature {file.signature_name!r} had random inputs"
            repair = replace(repair, notes=(*repair.notes, note))
        repairs.append(repair)
    file = signatures[0].file
    if repairs[1:]:
        return _joined(repairs, bytes(file.content))
    counting = [engine for engine in engines if not (is_default and engine.is_last_resort)]
    return _with_stoppers(repairs[0], file, counting)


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


def _total(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    before, after = zip(*pairs, strict=True)
    return sum(before), sum(after)
