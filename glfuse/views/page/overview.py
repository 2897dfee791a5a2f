"""How one file fares on the chosen engines: as they ran, or else as their plans predict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from glfuse.checking.report import EngineRow, Finding, Report
from glfuse.checking.several import as_counted, labelled, rows_of
from glfuse.views.engine_table import engine_table, verdict_of
from glfuse.views.graph.diagram import file_entries
from glfuse.views.page.subject import Subject, Variant
from glfuse.views.words import one_line

_KINDS = {"ok": "good", "failed": "bad", "accepted": "warn", "warning": "warn"}


class Overview(NamedTuple):
    rows: Sequence[EngineRow]
    findings: Sequence[Finding]
    warnings: Sequence[Finding]
    has_asked_litert: bool = (
        False  # whether its interpreter vouched for the reference, or doubted it
    )


def overview_of(subject: Subject, is_fixed: bool = False) -> Overview:
    if checked := subject.checked_fixed if is_fixed else subject.checked:
        return _as_run(checked.report)
    return _as_predicted(subject.judged(is_fixed), subject.optional)


def _as_run(report: Report) -> Overview:
    rows = report.engines or rows_of([report], report.fp16_ok is not None, ())
    return Overview(rows, report.findings, report.warnings, report.litert_error is not None)


def _as_predicted(variants: Sequence[Variant], optional: Sequence[str]) -> Overview:
    reports = list(map(_forecast, variants))
    rows = list(map(_with_hazard, rows_of(reports, False, optional), variants))
    counted = as_counted(reports, optional)
    if len(counted) == 1:
        return Overview(rows, counted[0].findings, counted[0].warnings)
    findings = labelled(counted, lambda report: report.findings)
    return Overview(rows, findings, labelled(counted, lambda report: report.warnings))


def _forecast(variant: Variant) -> Report:
    """A report without figures, so that the rules of `check` give the verdict."""
    return Report(
        model=variant.name,
        engine=variant.engine,
        fusion=variant.options.fusion,
        precision=variant.options.precision,
        device=variant.options.device,
        renderer="not run",
        inputs=(),
        partition=variant.partition,
        operators=len(file_entries(variant.model)),
        dispatches=len(variant.plan.dispatches),
        outputs=(),
        tensors=(),
        first_divergence=None,
        findings=variant.findings,
        warnings=variant.warnings,
        why_not_run=variant.unchecked or "not run",
    )


def _with_hazard(row: EngineRow, variant: Variant) -> EngineRow:
    """Only a run can clear a hazard, so a row with no other cause names the first."""
    if row.cause or not variant.warnings:
        return row
    return replace(row, cause=variant.warnings[0].code, operator=variant.warnings[0].operator)


def verdict_text(row: EngineRow) -> str:
    has_hazard = row.verdict == "predicted" and row.cause
    return "predicted: may be wrong" if has_hazard else verdict_of(row)


def kind_of(row: EngineRow) -> str:
    """The colour of its verdict."""
    return _KINDS.get(row.verdict, "plain")


def engines_data(overview: Overview) -> dict[str, Any] | None:
    """The table that `check` prints, which one engine alone has no need of."""
    if len({(row.engine, row.signature) for row in overview.rows}) < 2:
        return None
    headings, cells = engine_table(overview.rows)
    column = headings.index("verdict")
    cells = [
        (*texts[:column], verdict_text(row), *texts[column + 1 :])
        for row, texts in zip(overview.rows, cells, strict=True)
    ]
    return {
        "headings": headings,
        "rows": [
            {"cells": list(map(one_line, texts)), "kind": kind_of(row)}
            for row, texts in zip(overview.rows, cells, strict=True)
        ],
    }
