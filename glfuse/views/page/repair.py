"""What `fix` changed, read from the two files, and how each of them fares."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from glfuse.checking.report import EngineRow
from glfuse.faults import FAULTS
from glfuse.ir.model import Model
from glfuse.targets.costs import costs_of
from glfuse.views.engine_table import cause_of
from glfuse.views.graph.diagram import file_entries
from glfuse.views.page.essence import essences_of
from glfuse.views.page.overview import Overview, kind_of, verdict_text
from glfuse.views.page.subject import Subject
from glfuse.views.words import one_line

Anchors = dict[int, list[int]]


def repair_data(subject: Subject, before: Overview, after: Overview) -> dict[str, Any]:
    """`fix` renumbers operators, so the two files are matched by the tensors that both name."""
    old = subject.shown.model
    new = next(variant.model for variant in subject.others if variant.is_fixed)
    assert isinstance(old, Model)
    assert isinstance(new, Model)
    kept = set(_unique_names(new))
    shared = {name: number for number, name in enumerate(_unique_names(old)) if name in kept}
    anchors = [_anchors(model, shared) for model in (old, new)]
    costs = [costs_of(model.graph) for model in (old, new)]
    return {
        "name": one_line(subject.fixed_name),
        "operators": {origin.position: one_line(origin.name) for origin in file_entries(new)},
        "anchors": anchors,
        "changes": list(_changes((old, new), anchors)),
        "multiplyAdds": [cost.multiply_adds for cost in costs],
        "bytesMoved": [cost.bytes_moved for cost in costs],
        "rows": list(_rows(subject, before, after)),
        "findings": len(after.findings),
        "isRun": subject.checked_fixed is not None,
    }


def _unique_names(model: Model) -> Sequence[str]:
    counts = Counter(t.name for entry in file_entries(model).values() for t in entry.outputs)
    return [name for name, count in counts.items() if count == 1]


def _anchors(model: Model, shared: dict[str, int]) -> Anchors:
    """For each operator, the shared tensors that it writes; else the nearest later one, or -1."""
    anchors: Anchors = {}
    wanted_for: dict[object, int] = {}
    for origin, entry in reversed(file_entries(model).items()):
        written = [shared[tensor.name] for tensor in entry.outputs if tensor.name in shared]
        later = [wanted_for[tensor] for tensor in entry.outputs if tensor in wanted_for]
        anchors[origin.position] = written or later[:1] or [-1]
        wanted_for |= dict.fromkeys(entry.inputs, anchors[origin.position][0])
    return anchors


def _changes(models: Sequence[Model], anchors: Sequence[Anchors]) -> Iterator[list[list[int]]]:
    """The operators on the way to a shared tensor, in each file, wherever they differ."""
    joined = {key: keys[0] for side in anchors for keys in side.values() for key in keys[1:]}
    places: dict[int, list[dict[int, Hashable]]] = defaultdict(lambda: [{}, {}])
    for side, model in enumerate(models):
        for position, essence in essences_of(model).items():
            key = anchors[side][position][0]
            places[joined.get(key, key)][side][position] = essence
    for old, new in places.values():
        if Counter(old.values()) != Counter(new.values()):
            yield [_not_among(old, new), _not_among(new, old)]


def _not_among(operators: dict[int, Hashable], others: dict[int, Hashable]) -> list[int]:
    unmatched, positions = Counter(others.values()), []
    for position, essence in operators.items():
        unmatched[essence] -= 1
        if unmatched[essence] < 0:
            positions.append(position)
    return positions


def _is_only_split(row: EngineRow, overview: Overview) -> bool:
    """Operators on the CPU fail a row too, where `fix` says "right" of its numbers."""
    split = row.partition
    has_run = bool(split and split.starts and split.on_gpu and split.on_cpu and not row.why_not_run)
    in_row = (
        found
        for found in overview.findings
        if found.engine in (None, row.engine) and found.precision in (None, row.precision)
    )
    is_right = all(
        f.blocks in ("on_cpu", "would_stop") and FAULTS[f.code].is_blocker for f in in_row
    )
    return has_run and is_right and row.verdict != "ok"


def _rows(subject: Subject, before: Overview, after: Overview) -> Iterator[dict[str, Any]]:
    def cell(row: EngineRow | None, is_fixed: bool) -> dict[str, Any]:
        if row is None:
            return {"verdict": "not run", "kind": "plain"}
        is_drawn = row.signature in (None, drawn) and row.partition is not None
        return {
            "verdict": verdict_text(row),
            "isOnlySplit": _is_only_split(row, after if is_fixed else before),
            "kind": kind_of(row),
            "cause": one_line(cause_of(row)),
            "split": row.partition and [row.partition.on_gpu, row.partition.on_cpu],
            "cost": costs.get((row.engine, is_fixed)) if is_drawn else None,
        }

    drawn = subject.checked.report.signature if subject.checked else None
    variants = (*subject.judged(is_fixed=False), *subject.judged(is_fixed=True))
    costs = {(variant.engine, variant.is_fixed): variant.cost for variant in variants}
    old, new = (
        {(r.signature, r.engine, r.precision): r for r in side.rows} for side in (before, after)
    )
    has_signatures = len({signature for signature, *_ in old}) > 1
    for key in old | new:
        yield {
            "place": one_line(" ".join(filter(None, key if has_signatures else key[1:]))),
            "sides": [cell(old.get(key), False), cell(new.get(key), True)],
        }
