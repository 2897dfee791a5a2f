"""How a model fares on each engine, before and after."""

from collections.abc import Iterator, Sequence

from glfuse.checking.report import EngineRow, Finding
from glfuse.checking.several import rows_of, summed_up
from glfuse.faults import FAULTS
from glfuse.faults.unexplained import REFERENCE_MISMATCH
from glfuse.repair.draft import Draft
from glfuse.repair.result import NO_START, Standing, VerdictRow


def verdict_rows(before: Draft, after: Draft) -> Iterator[VerdictRow]:
    for old, new in zip(_standings(before), _standings(after), strict=True):
        row = old[0]
        yield VerdictRow(row.engine, row.precision, row.signature, old[1], new[1])


def _standings(draft: Draft) -> Iterator[tuple[EngineRow, Standing]]:
    job, parts = draft.job, list(map(draft.judged, draft.job.engines))
    findings = summed_up(parts, job.tries_fp16, job.optional).report.findings
    costs = {target.name: forecast.cost for target, forecast in draft.forecasts.items()}
    for row in rows_of([part.report for part in parts], job.tries_fp16, job.optional):
        split = row.partition
        if split is None:
            yield row, Standing("not run")
        elif not split.starts:
            yield row, Standing(NO_START, 0, split.on_cpu)
        else:
            is_wrong = _is_wrong(findings, row)
            right = "predicted right" if row.why_not_run else "right"
            wrong = "predicted wrong" if row.why_not_run else "wrong"
            verdict = wrong if is_wrong else right if split.on_gpu else "not on the GPU"
            yield row, Standing(verdict, split.on_gpu, split.on_cpu, costs[row.engine])


def _is_wrong(findings: Sequence[Finding], row: EngineRow) -> bool:
    """An operator on the CPU fails a row too, but leaves the numbers right."""
    counting = (
        found
        for found in findings
        if found.engine in (None, row.engine) and found.precision in (None, row.precision)
        if found.code != REFERENCE_MISMATCH.code  # it is no engine's
    )
    return any(not (found.blocks and FAULTS[found.code].is_blocker) for found in counting)


def harm_in(rows: Sequence[VerdictRow], optional: Sequence[str]) -> str | None:
    """What an engine that was right has lost.

    The plans have weighed the split of an optional engine. And an engine that was asked for must
    be right, even if another then runs less of the model.
    """
    chosen = [row for row in rows if row.engine not in optional]
    is_needed = any(row.after.is_right and not row.before.is_right for row in chosen)
    for row in rows:
        before, after = row.before, row.after
        where = f"{row.engine} in {row.precision}"
        if before.is_right and after.verdict.endswith("wrong"):
            way_out = " (which `--precision fp32` ignores)" if row.precision == "fp16" else ""
            return f"make the model wrong on {where}{way_out}"
        if before.is_right and after.verdict == NO_START and row in chosen:
            return f"stop {row.engine} from running the model"
        has_lost = not after.is_right or (after.on_cpu or 0) > (before.on_cpu or 0)
        if before.is_right and has_lost and row in chosen and not is_needed:
            return f"leave more operators to the CPU on {where}"
    return None
