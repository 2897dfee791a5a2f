"""Repairs a model, one fault at a time, and verifies the result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from glfuse.base.errors import (
    DelegateError,
    EngineUnavailable,
    InputError,
    NotForEngine,
    RepairError,
)
from glfuse.base.progress import Progress, silent
from glfuse.checking.check import Checked, check_model
from glfuse.checking.findings import finding_of
from glfuse.checking.judge import Scope
from glfuse.checking.report import Finding
from glfuse.checking.several import check_on_each
from glfuse.editing import flatbuffer
from glfuse.engines.cpu import CpuEngine
from glfuse.engines.engine import Engine
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.fault import Detection, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.repair.draft import Draft

_MOST_ATTEMPTS = 8  # at one problem, which one repair can remove and another bring back
_MOST_ROUNDS = 4  # of running a real engine, and repairing what only that shows
_EQUIVALENT = 1e-5  # of an output's range; a repair reorders a sum at most
_CPU_TOLERANCE = 1e-4  # the interpreter sums in float32


@dataclass(frozen=True)
class Change:
    code: str
    operator: int  # in the user's file
    name: str
    description: str
    dispatches: int  # how many more there are for it


@dataclass(frozen=True)
class Repair:
    content: bytes
    changes: tuple[Change, ...]
    unrepaired: tuple[Finding, ...]
    warnings: tuple[Finding, ...]  # that are left
    dispatches: tuple[int, int]  # of the GL delegate, before and after; 0 if it was left out
    verified_on: str
    cpu_error: float
    run_on: tuple[str, ...]  # the engines that checked the result
    not_run: dict[str, str]  # those that it was only repaired for, and why
    fp16_ok: bool | None


class _Candidate(NamedTuple):
    draft: Draft
    origin: Origin
    description: str


def fix_model(
    engines: Sequence[Engine],
    file: ModelFile,
    samples: Sequence[Sample],
    progress: Progress = silent,
    tries_fp16: bool = False,
) -> Repair:
    operators = flatbuffer.subgraph_of(flatbuffer.unpack(file.content), file.signature).operators
    running, not_run = _split_by_readiness(engines, file, samples[0])
    singles = [engine.at("fp32") for engine in engines]
    first = singles[engines.index(running[0])]
    draft = original = Draft(singles, first, file, samples, range(len(operators or ())))
    changes: list[Change] = []
    # ML Drift overflows wherever the GL delegate does, and sooner, so it goes first.
    in_fp16 = [(Detection.FP16_RUN, singles[engines.index(own)]) for own in reversed(running)]
    steps = [(Detection.PLAN, first), (Detection.RUN, first), *in_fp16]
    for depth, engine in progress(steps, "repairing"):
        draft = draft if draft.engine is engine else replace(draft, engine=engine)
        improved, made = _repaired(draft, depth)
        # Rescaling that only moves an overflow elsewhere is a change for nothing.
        if all(p.fault.detection is not Detection.FP16_RUN for p in improved.problems(depth)):
            draft, changes = improved, changes + made

    def check(engine: Engine) -> Checked:
        scope = Scope(asks_litert=engine is running[0], tries_fp16=tries_fp16)
        return check_model(engine, draft.file, samples, progress=progress, scope=scope)

    def check_all() -> Checked:
        return check_on_each(running, check, tries_fp16) if engines[1:] else check(running[0])

    for rounds_left in reversed(range(_MOST_ROUNDS)):
        checked = check_all()
        found = _unforeseen(draft, checked) if rounds_left else None
        if found is None:
            break
        draft, made = _repaired(found[0], Detection.PLAN)
        changes += found[1], *made
    was_runnable = not any(hazard.is_certain for hazard in original.predicted)
    if (
        changes and was_runnable and not checked.report.ok
    ):  # a precaution must not break a model that worked
        improved, draft = draft, original
        if (untouched := check_all()).report.ok:
            checked, changes = untouched, []
        else:
            draft = improved
    verified_on, cpu_error = _verified(original, draft)
    report, absent = checked.report, [engine.name for engine in engines if engine not in running]
    foreseen = tuple(
        replace(finding_of(hazard), engine=hazard.engine, predicted=True)
        for hazard in draft.predicted
        if hazard.engine in absent
    )
    return Repair(
        content=draft.file.content,
        changes=tuple(changes),
        unrepaired=tuple(map(draft.in_users_file, report.findings)),
        warnings=tuple(map(draft.in_users_file, report.warnings + foreseen)),
        dispatches=(original.dispatches, draft.dispatches),
        verified_on=verified_on,
        cpu_error=cpu_error,
        run_on=tuple(engine.name for engine in running),
        not_run=not_run,
        fp16_ok=report.fp16_ok,
    )


def _split_by_readiness(
    engines: Sequence[Engine], file: ModelFile, sample: Sample
) -> tuple[list[Engine], dict[str, str]]:
    """The engines that can run the model here, and why the others cannot."""
    running, reasons = [], {}
    for engine in engines:
        try:
            engine.load(file, file.operators(sample.shapes)).close()
            engine.self_test()
        except (EngineUnavailable, NotForEngine) as reason:
            reasons[engine.name] = reason
        else:
            running.append(engine)
    if not running:
        raise next(iter(reasons.values()))
    return running, {name: str(reason) for name, reason in reasons.items()}


def _repaired(draft: Draft, depth: Detection) -> tuple[Draft, list[Change]]:
    changes: list[Change] = []
    attempts: Counter[tuple[str, int]] = Counter()
    while open_problems := [
        p for p in draft.problems(depth) if attempts[draft.key(p)] < _MOST_ATTEMPTS
    ]:
        problem = open_problems[0]
        best = _best_repair(draft, problem, depth)
        attempts[draft.key(problem)] += 1 if best else _MOST_ATTEMPTS
        if best:
            changes.append(_change(draft, problem, best))
            draft = best.draft
    return draft, changes


def _change(draft: Draft, problem: Hazard, repair: _Candidate) -> Change:
    cost, origin = repair.draft.dispatches - draft.dispatches, repair.origin
    position = draft.positions[origin.position]
    return Change(problem.code, position, origin.name, repair.description, cost)


def _unforeseen(draft: Draft, checked: Checked) -> tuple[Draft, Change] | None:
    """A search can name a fault that no pattern foretold, such as one at the CPU's border."""
    foreseen = set(map(draft.key, draft.predicted))
    for part in checked.parts or [checked]:
        struck = {(found.code, found.operator) for found in part.report.findings if found.pattern}
        for hazard in part.hazards:
            if (hazard.code, hazard.origin.position) in struck and draft.key(
                hazard
            ) not in foreseen:
                edit = _edited(draft, hazard, hazard.origin)
                if edit and _is_equivalent(edit.draft, draft):
                    return edit.draft, _change(draft, hazard, edit)
    return None


def _is_equivalent(new: Draft, old: Draft) -> bool:
    return old.gap(new.outputs(), old.outputs(), _EQUIVALENT) <= _EQUIVALENT


def _best_repair(draft: Draft, problem: Hazard, depth: Detection) -> _Candidate | None:
    """The cheapest place with no new problem; else one whose new ones can be repaired."""
    before, key = Counter(map(draft.key, draft.problems(depth))), draft.key(problem)
    edits = filter(None, (_edited(draft, problem, o) for o in problem.sites or [problem.origin]))
    fallback = None
    for candidate in sorted(edits, key=lambda edit: (edit.draft.excess, edit.draft.dispatches)):
        better = candidate.draft
        problems = better.problems(depth)
        after = Counter(map(better.key, problems))
        helps = after[key] < before[key] or better.excess < draft.excess
        if not (helps and _is_equivalent(better, draft)):
            continue
        new = [p for p in problems if after[better.key(p)] > before[better.key(p)]]
        if not new:
            return candidate
        # Wrong numbers on one engine outweigh more trouble on one that cannot run all of it anyway.
        lost = {p.engine for p in draft.predicted if p.is_certain} - {problem.engine}
        new = [p for p in new if p.engine not in lost]
        if all(p.fault.repair and p.fault is not UNSUPPORTED for p in new):
            fallback = fallback or candidate
    return fallback


def _edited(draft: Draft, problem: Hazard, origin: Origin) -> _Candidate | None:
    """A repair need not foresee everything: what it makes is verified afterwards."""
    repair = problem.fault.repair_for(origin.name)
    if repair is None or not (editor := draft.editor(origin.position)).operator.parts:
        return None
    if (description := repair(editor, problem)) is None:
        return None
    try:
        edited = draft.edited(editor, origin.position)
        edited.predicted  # noqa: B018 - an edit that does not fit fails here
    except InputError:
        return None
    return _Candidate(edited, origin, description)


def _verified(original: Draft, draft: Draft) -> tuple[str, float]:
    """Where the two models were compared on the CPU, and how far apart they are there."""
    cpu, arrays = CpuEngine(), original.samples[0].arrays

    def interpreted(version: Draft) -> list[Array]:
        with cpu.load(version.file, version.model) as session:
            pairs = zip(original.model.graph.outputs, session.run(arrays), strict=True)
        return [tensor.to_values(array) for tensor, array in pairs]

    try:
        before = interpreted(original)
    except DelegateError:
        return "the reference", original.gap(draft.outputs(), original.outputs(), _EQUIVALENT)
    try:
        after = before if draft.file is original.file else interpreted(draft)
    except DelegateError as failure:
        message = f"LiteRT refuses the repaired model, so nothing is written: {failure}"
        raise RepairError(message) from None
    if (error := original.gap(after, before, _CPU_TOLERANCE)) > _CPU_TOLERANCE:
        message = f"the repaired model is off by {error:.2g} on the CPU, so nothing is written"
        raise RepairError(message)
    return cpu.title, error
