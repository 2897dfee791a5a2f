"""One model on several engines, summed up in one report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from glfuse.base.choices import PRECISIONS
from glfuse.base.errors import EngineUnavailable, NotForEngine
from glfuse.checking.check import Checked
from glfuse.checking.report import EngineRow, Finding, Report
from glfuse.engines.engine import Engine
from glfuse.ir.model import Model


def check_on_each(
    engines: Sequence[Engine], check: Callable[[Engine], Checked], tries_fp16: bool
) -> Checked:
    """The figures are those of the first engine that fails. One that cannot run is named."""
    parts, rows, excuses = [], [], []
    for engine in engines:
        both = tries_fp16 and engine.has_precisions
        try:
            parts.append(checked := check(engine))
        except (EngineUnavailable, NotForEngine) as reason:
            if not engine.is_on_phones:  # the user named it
                raise
            precisions = PRECISIONS if both else [engine.options.precision]
            rows += [
                EngineRow(engine.name, own, "not run", cause=str(reason)) for own in precisions
            ]
            excuses.append(f"{engine.name}: {reason}")
        else:
            rows += _rows(checked, both)
    if not parts:
        raise EngineUnavailable("\n".join(["no engine can run it here", *excuses]))
    worst = next((part for part in parts if not part.report.ok), parts[0])
    reports = [part.report for part in parts]
    fp16 = [report.fp16_ok for report in reports if report.fp16_ok is not None]
    report = replace(
        worst.report,
        engine="all",
        engine_title=" and ".join(report.engine_title for report in reports),
        renderer="; ".join(f"{report.engine}: {report.renderer}" for report in reports),
        findings=_labelled(reports, lambda report: report.findings),
        warnings=_labelled(reports, lambda report: report.warnings),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        fp16_ok=all(fp16) if fp16 else None,
        search_runs=sum(report.search_runs for report in reports),
        engines=tuple(rows),
    )
    return replace(worst, report=report, parts=tuple(parts))


def _rows(checked: Checked, tries_fp16: bool) -> Iterator[EngineRow]:
    report = checked.report

    def row(precision: str, findings: Sequence[Finding]) -> EngineRow:
        if not findings:
            return EngineRow(report.engine, precision, "ok", report.partition)
        first = min(findings, key=_mildness)
        split = report.partition
        return EngineRow(report.engine, precision, "failed", split, first.code, first.operator)

    yield row(report.precision, report.findings)
    if tries_fp16 and report.fp16_ok is None:
        is_tflite = isinstance(checked.model, Model) and checked.model.is_tflite
        why = "the GPU gave nothing in fp32" if is_tflite else "that is tried only for a .tflite"
        yield EngineRow(report.engine, "fp16", "not run", cause=why)
    elif tries_fp16:
        # A small fault can stay within the tolerance of fp16, but it is still there.
        yield row("fp16", (*report.findings, *checked.fp16_findings))


def _mildness(finding: Finding) -> tuple[bool, bool]:
    """What stops the engine comes first, then wrong numbers, then an operator on the CPU."""
    return finding.blocks != "stops", finding.blocks is not None


def _labelled(
    reports: Sequence[Report], listed: Callable[[Report], tuple[Finding, ...]]
) -> tuple[Finding, ...]:
    found = (replace(own, engine=report.engine) for report in reports for own in listed(report))
    return tuple(sorted(found, key=lambda finding: finding.operator))
