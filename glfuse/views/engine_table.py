"""The table of engines, in the words of both the terminal and the page."""

from collections.abc import Sequence

from glfuse.base.text import elided
from glfuse.checking.report import EngineRow
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.views.finding_text import at_operator


def engine_table(rows: Sequence[EngineRow]) -> tuple[tuple[str, ...], list[tuple[object, ...]]]:
    """The headings, and the cells of each row."""

    def cells(row: EngineRow) -> tuple[object, ...]:
        split = row.partition
        counts = (split.on_gpu, split.on_cpu) if split else (None, None)
        place = (*[elided(row.signature or "-", 16)] * has_signatures, row.engine, row.precision)
        return *place, verdict_of(row), *("-" if n is None else n for n in counts), cause_of(row)

    has_signatures = len({row.signature for row in rows}) > 1
    place = *["signature"] * has_signatures, "engine", "precision"
    return (*place, "verdict", "on GPU", "on CPU", "first cause"), list(map(cells, rows))


def verdict_of(row: EngineRow) -> str:
    verdict = "FAILED" if row.verdict == "failed" else row.verdict
    if row.why_not_run:
        return "predicted: " + ("no fault" if row.verdict == "predicted" else verdict)
    return verdict


def cause_of(row: EngineRow) -> str:
    cause = "" if row.verdict == "not run" else (row.cause or "") + at_operator(row.operator)
    if row.partition and not row.partition.starts and cause:
        return f"does not start: {row.cause}"
    is_run = row.partition and row.partition.on_gpu and not row.why_not_run
    if is_run and row.cause == UNSUPPORTED.code:  # wrong numbers would have come first
        return f"no wrong numbers, but {row.cause}"
    return cause
