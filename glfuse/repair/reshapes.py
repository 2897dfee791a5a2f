"""Takes out the RESHAPEs that neighbouring repairs have doubled, if no plan is the worse for it."""

from collections import Counter
from dataclasses import replace

from glfuse.repair.draft import Draft
from glfuse.repair.result import Change, dispatches_added
from glfuse.rewriting.reshapes import merged_reshapes


def with_reshapes_merged(old: Draft, changes: list[Change]) -> tuple[Draft, list[Change]]:
    """A dispatch that is saved counts for the nearest change."""
    shares = Counter(old.numbers)
    origins = (operator.origin for operator in old.model.file_operators)
    added = {origin for origin in origins if shares[old.numbers[origin.position]] > 1}
    merged = merged_reshapes(old.file.module, old.model, added) if changes else None
    if merged is None or _hazards(new := old.followed_by(*merged)) - _hazards(old):
        return old, changes
    before, after = ([draft.numbers[n] for n in draft.dispatches] for draft in (old, new))
    added_dispatches = dispatches_added(before, after, [c.operator or 0 for c in changes])
    return new, [
        replace(change, dispatches=change.dispatches + count)
        for change, count in zip(changes, added_dispatches, strict=True)
    ]


def _hazards(draft: Draft) -> Counter[tuple[str, tuple[str, int]]]:
    running = (hazard for hazard in draft.predicted if hazard.engine not in draft.idle)
    return Counter((hazard.engine, draft.key(hazard)) for hazard in running)
