"""Repairs a model, one fault at a time, and verifies the result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from glfuse.base.errors import InputError, RepairError
from glfuse.base.progress import Progress, silent
from glfuse.checking.litert import InterpreterFailed, interpreter_outputs
from glfuse.checking.report import Finding
from glfuse.editing import flatbuffer
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.options import PlanOptions
from glfuse.repair.draft import EQUIVALENT, Depth, Draft
from glfuse.repair.recipes import RECIPES
from glfuse.runtime.context import Context

_MOST_ATTEMPTS = 8  # at one problem, which one repair can remove and another bring back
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
    dispatches: tuple[int, int]  # before and after
    verified_on: str
    cpu_error: float


def fix_model(
    context: Context,
    file: ModelFile,
    samples: Sequence[Sample],
    options: PlanOptions,
    progress: Progress = silent,
) -> Repair:
    count = len(
        flatbuffer.subgraph_of(flatbuffer.unpack(file.content), file.signature).operators or ()
    )
    draft = original = Draft(
        context, file, samples, replace(options, precision="fp32"), range(count)
    )
    changes: list[Change] = []
    for depth in progress(list(Depth), "repairing"):
        improved, made = _repaired(draft, depth)
        # Rescaling that only moves an overflow elsewhere is a change for nothing.
        if depth < Depth.FP16 or not any(
            p.code == "fp16_overflow" for p in improved.problems(depth)
        ):
            draft, changes = improved, changes + made
    report = draft.fp16_report if options.fp16 else draft.report
    unrepaired, hazards = (
        tuple(replace(finding, operator=draft.positions[finding.operator]) for finding in left)
        for left in (report.findings, report.warnings)
    )
    sizes = len(original.plan.dispatches), len(draft.plan.dispatches)
    return Repair(
        draft.file.content, tuple(changes), unrepaired, hazards, sizes, *_verified(original, draft)
    )


def _repaired(draft: Draft, depth: Depth) -> tuple[Draft, list[Change]]:
    changes: list[Change] = []
    attempts: Counter[tuple[str, int]] = Counter()
    while open_problems := [
        p for p in draft.problems(depth) if attempts[draft.key(p)] < _MOST_ATTEMPTS
    ]:
        problem = open_problems[0]
        best = _best_repair(draft, problem, depth)
        attempts[draft.key(problem)] += 1 if best else _MOST_ATTEMPTS
        if best:
            better, origin, description = best
            cost = len(better.plan.dispatches) - len(draft.plan.dispatches)
            position = draft.positions[origin.position]
            changes.append(Change(problem.code, position, origin.name, description, cost))
            draft = better
    return draft, changes


def _best_repair(draft: Draft, problem: Finding, depth: Depth) -> tuple[Draft, Origin, str] | None:
    """The cheapest candidate with no new problem; else one whose new ones can be repaired."""
    before = Counter(map(draft.key, draft.problems(depth)))
    fallback = None
    for candidate in _candidates(draft, problem):
        better = candidate[0]
        after = Counter(map(better.key, better.problems(depth)))
        key, new = draft.key(problem), {code for code, _ in after - before}
        helps = after[key] < before[key] or better.excess_buffers < draft.excess_buffers
        if not helps or draft.differs_from(better.outputs(), draft.outputs()) > EQUIVALENT:
            continue
        if not new:
            return candidate
        if "unsupported" not in new and new <= RECIPES.keys():
            fallback = fallback or candidate
    return fallback


def _candidates(draft: Draft, problem: Finding) -> list[tuple[Draft, Origin, str]]:
    positions = [problem.operator]
    if problem.code == "too_many_buffers":  # the shader can be cut at any of its operators
        shader = next(s for s in draft.plan.graph if s.origins[0].position == problem.operator)
        positions = [origin.position for origin in shader.origins]
    edits = [edit for position in positions for edit in _edits(draft, problem.code, position)]
    return sorted(edits, key=lambda edit: (edit[0].excess_buffers, len(edit[0].plan.dispatches)))


def _edits(draft: Draft, code: str, position: int) -> Iterator[tuple[Draft, Origin, str]]:
    for recipe in RECIPES.get(code, ()):
        editor = draft.editor(position)
        origin = editor.operator.origin
        if description := recipe(editor):
            try:
                candidate = draft.edited(editor, position)
                candidate.plan  # noqa: B018 - a recipe that does not fit fails here
            except InputError:
                continue
            yield candidate, origin, description


def _verified(original: Draft, draft: Draft) -> tuple[str, float]:
    """Where the two models were compared on the CPU, and how far apart they are there."""
    arrays, tensors = original.samples[0].arrays, original.model.graph.outputs

    def interpreted(version: Draft) -> list[Array]:
        outputs = interpreter_outputs(version.file, arrays)
        return [tensor.to_values(x) for tensor, x in zip(tensors, outputs, strict=True)]

    try:
        before = interpreted(original)
    except InterpreterFailed:
        return "the reference", original.differs_from(draft.outputs(), original.outputs())
    try:
        error = original.differs_from(interpreted(draft), before) if draft is not original else 0.0
    except InterpreterFailed as failure:
        raise RepairError(
            f"LiteRT refuses the repaired model, so nothing is written: {failure}"
        ) from None
    if error > _CPU_TOLERANCE:
        raise RepairError(
            f"the repaired model is off by {error:.2g} on the CPU, so nothing is written"
        )
    return "LiteRT's interpreter", error
