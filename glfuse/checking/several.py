"""Sums up the checks of one file, on several engines or signatures, in one report."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from glfuse.base.choices import ALL_ENGINES, ENGINES
from glfuse.base.text import listed
from glfuse.checking.check import Checked
from glfuse.checking.report import EngineRow, Finding, Report
from glfuse.engines.partition import Partition
from glfuse.faults.unexplained import REFERENCE_MISMATCH

_BY_ANOTHER = "another signature stops the engine"


def summed_up(
    parts: Sequence[Checked], tries_fp16: bool, optional: Collection[str] = ()
) -> Checked:
    """The figures are those of the first part that fails.

    What keeps the model off an `optional` engine is only a warning.
    """
    if not parts[1:] and not optional:
        return parts[0]
    reports = as_counted([part.report for part in parts], optional)
    place = min(range(len(parts)), key=lambda place: _interest(reports[place]))
    engines = {report.engine: report for report in reports}
    has_signatures = len({report.signature for report in reports}) > 1
    fp16 = [report.fp16_ok for report in reports if report.fp16_ok is not None]
    litert = [report.litert_error for report in reports if report.litert_error is not None]
    inputs = (
        f"{report.signature}: {text}" if has_signatures else text
        for report in reports
        for text in report.inputs
    )
    report = replace(
        reports[place],
        engine=ALL_ENGINES if len(engines) > 1 else reports[0].engine,
        engine_title=listed([report.engine_title for report in engines.values()]),
        renderer="; ".join(f"{name}: {report.renderer}" for name, report in engines.items()),
        inputs=tuple(dict.fromkeys(inputs)),
        findings=labelled(reports, lambda report: report.findings),
        warnings=labelled(reports, lambda report: report.warnings),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        fp16_ok=all(fp16) if fp16 else None,
        litert_error=max(litert, default=None),
        search_runs=sum(report.search_runs for report in reports),
        engines=tuple(row for report in reports for row in _rows(report, reports, tries_fp16)),
        why_not_run=None,
        optional=tuple(optional),
    )
    return replace(parts[place], report=report, parts=tuple(parts))


def rows_of(
    reports: Sequence[Report], tries_fp16: bool, optional: Collection[str]
) -> list[EngineRow]:
    reports = as_counted(reports, optional)
    return [row for report in reports for row in _rows(report, reports, tries_fp16)]


def as_counted(reports: Sequence[Report], optional: Collection[str]) -> list[Report]:
    joined = (within_file(report, reports) for report in reports)
    return [_tolerant(report) if report.engine in optional else report for report in joined]


def within_file(report: Report, reports: Sequence[Report]) -> Report:
    """An engine is applied to all signatures at once, so one that stops it stops them all."""
    is_stopped = any(
        not other.partition.starts for other in reports if other.engine == report.engine
    )
    return stopped_report(report) if is_stopped else report


def stopped_report(report: Report) -> Report:
    split = report.partition
    if not split.starts:
        return report
    total = None if split.on_gpu is None else split.on_gpu + (split.on_cpu or 0)
    return replace(
        report,
        partition=Partition(starts=False, on_gpu=None if total is None else 0, on_cpu=total),
        outputs=tuple(row.not_run(_BY_ANOTHER) for row in report.outputs),
        handed_to_cpu=(),
        fp16_outputs=(),
        fp16_ok=None,
    )


def _tolerant(report: Report) -> Report:
    """An engine that does not start gives no wrong numbers either."""

    def counts(finding: Finding) -> bool:
        is_wrong = report.partition.starts and not finding.blocks
        return is_wrong or finding.code == REFERENCE_MISMATCH.code

    demoted = tuple(finding for finding in report.findings if not counts(finding))
    findings = tuple(filter(counts, report.findings))
    return replace(report, findings=findings, warnings=demoted + report.warnings)


def _interest(report: Report) -> tuple[bool, bool]:
    """The least is the most telling: one that fails, or else one whose outputs were all run."""
    is_incomplete = any(row.status == "not run" for row in report.outputs)
    return report.ok, report.ok and is_incomplete


def _rows(report: Report, reports: Sequence[Report], tries_fp16: bool) -> Iterator[EngineRow]:
    in_fp32 = [finding for finding in report.findings if finding.precision != "fp16"]
    yield (first := _row(report, in_fp32, reports))
    if not (tries_fp16 and report.engine in ENGINES):
        return
    if report.fp16_ok is None:
        why = report.why_not_run or "the GPU gave nothing in fp32"
        yield EngineRow(report.engine, "fp16", "not run", cause=why, signature=first.signature)
    else:  # a small fault can stay within the tolerance of fp16, but it is still there
        in_fp16 = [finding for finding in report.findings if finding.precision != "fp32"]
        report = replace(report, partition=report.fp16_partition or report.partition)
        yield replace(_row(report, in_fp16, reports), precision="fp16")


def _row(report: Report, findings: Sequence[Finding], reports: Sequence[Report]) -> EngineRow:
    split = report.partition
    row = EngineRow(report.engine, report.precision, "ok", split)
    row = replace(row, signature=report.signature, why_not_run=report.why_not_run)
    if findings:
        first = min(findings, key=_mildness)
        return replace(row, verdict="failed", cause=first.code, operator=first.operator)
    if blockers := [warning for warning in report.warnings if warning.blocks and split.on_cpu]:
        first = min(blockers, key=_mildness)
        return replace(row, verdict="warning", cause=first.code, operator=first.operator)
    if not split.starts:
        is_failure = any(other.findings for other in reports if other.engine == report.engine)
        return replace(row, verdict="failed" if is_failure else "warning", cause=_BY_ANOTHER)
    return replace(row, verdict="predicted") if report.why_not_run else row


def _mildness(finding: Finding) -> tuple[bool, bool]:
    """What stops the engine comes first, then wrong numbers, then an operator on the CPU."""
    return finding.blocks != "stops", finding.blocks is not None


def labelled(
    reports: Sequence[Report], listed: Callable[[Report], tuple[Finding, ...]]
) -> tuple[Finding, ...]:
    signatures = list(dict.fromkeys(report.signature for report in reports))
    found = [
        (signatures.index(report.signature), replace(finding, engine=report.engine))
        for report in reports
        for finding in listed(report)
    ]
    found.sort(key=lambda pair: (pair[0], pair[1].operator or 0))
    return tuple(finding for _, finding in found)
