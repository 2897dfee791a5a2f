"""What `fix` changed, read from the two files, and how each of them fares."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from glfuse.checking.report import EngineRow
from glfuse.ir.graph import Origin
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.tensor import Tensor
from glfuse.targets.costs import costs_of
from glfuse.views.engine_table import cause_of, verdict_of
from glfuse.views.graph.diagram import FileEntry, file_entries
from glfuse.views.page.overview import Overview, kind_of
from glfuse.views.page.subject import Subject
from glfuse.views.words import one_line

_LARGEST_COMPARED = 4096  # values in a constant; a larger one would have to be decoded

Anchors = dict[int, list[int]]


def repair_data(subject: Subject, before: Overview, after: Overview) -> dict[str, Any]:
    """`fix` renumbers operators, so the two files are matched by the tensors that both name."""
    old = subject.shown.model
    new = next(variant.model for variant in subject.others if variant.is_fixed)
    kept = set(_unique_names(new))
    shared = {name: number for number, name in enumerate(_unique_names(old)) if name in kept}
    anchors = [_anchors(model, shared) for model in (old, new)]
    costs = [costs_of(model.graph) for model in (old, new) if isinstance(model, Model)]
    return {
        "name": one_line(subject.fixed_name),
        "operators": {origin.position: one_line(origin.name) for origin in file_entries(new)},
        "anchors": anchors,
        "changes": list(_changes((old, new), anchors)),
        "multiplyAdds": [cost.multiply_adds for cost in costs],
        "bytesMoved": [cost.bytes_moved for cost in costs],
        "rows": list(_rows(subject, before.rows, after.rows)),
        "findings": len(after.findings),
        "isRun": subject.checked_fixed is not None,
    }


def _unique_names(model: AnyModel) -> Sequence[str]:
    counts = Counter(t.name for entry in file_entries(model).values() for t in entry.outputs)
    return [name for name, count in counts.items() if count == 1]


def _anchors(model: AnyModel, shared: dict[str, int]) -> Anchors:
    """For each operator, the shared tensors that it writes; else the nearest later one, or -1."""
    anchors: Anchors = {}
    wanted_for: dict[object, int] = {}
    for origin, entry in reversed(file_entries(model).items()):
        written = [shared[tensor.name] for tensor in entry.outputs if tensor.name in shared]
        later = [wanted_for[tensor] for tensor in entry.outputs if tensor in wanted_for]
        anchors[origin.position] = written or later[:1] or [-1]
        wanted_for |= dict.fromkeys(entry.inputs, anchors[origin.position][0])
    return anchors


def _changes(models: Sequence[AnyModel], anchors: Sequence[Anchors]) -> Iterator[list[list[int]]]:
    """The operators on the way to a shared tensor, in each file, wherever they differ."""
    joined = {key: keys[0] for side in anchors for keys in side.values() for key in keys[1:]}
    places: dict[int, list[dict[int, Hashable]]] = defaultdict(lambda: [{}, {}])
    for side, model in enumerate(models):
        for origin, entry in file_entries(model).items():
            key = anchors[side][origin.position][0]
            places[joined.get(key, key)][side][origin.position] = _essence(origin, entry)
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


def _essence(origin: Origin, entry: FileEntry) -> Hashable:
    def of_tensor(tensor: Tensor) -> Hashable:
        data = tensor.data if tensor.size <= _LARGEST_COMPARED else None
        return tensor.describe(), None if data is None else data.tobytes()

    return origin.name, tuple(map(of_tensor, (*entry.inputs, *entry.outputs)))


def _rows(
    subject: Subject, before: Sequence[EngineRow], after: Sequence[EngineRow]
) -> Iterator[dict[str, Any]]:
    def cell(row: EngineRow | None, is_fixed: bool) -> dict[str, Any]:
        if row is None:
            return {"verdict": "not run", "kind": "plain"}
        is_drawn = row.signature in (None, drawn) and row.partition is not None
        return {
            "verdict": verdict_of(row),
            "kind": kind_of(row),
            "cause": one_line(cause_of(row)),
            "split": row.partition and [row.partition.on_gpu, row.partition.on_cpu],
            "cost": costs.get((row.engine, is_fixed)) if is_drawn else None,
        }

    drawn = subject.checked.report.signature if subject.checked else None
    variants = (*subject.judged(is_fixed=False), *subject.judged(is_fixed=True))
    costs = {(variant.engine, variant.is_fixed): variant.cost for variant in variants}
    old, new = ({(r.signature, r.engine, r.precision): r for r in rows} for rows in (before, after))
    has_signatures = len({signature for signature, *_ in old}) > 1
    for key in old | new:
        yield {
            "place": one_line(" ".join(filter(None, key if has_signatures else key[1:]))),
            "sides": [cell(old.get(key), False), cell(new.get(key), True)],
        }
