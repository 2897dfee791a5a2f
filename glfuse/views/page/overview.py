"""How one file fares on the chosen engines: as they ran, or else as their plans predict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from glfuse.checking.report import EngineRow, Finding, Report
from glfuse.checking.several import rows_of
from glfuse.views.engine_table import engine_table
from glfuse.views.page.subject import Subject, Variant
from glfuse.views.words import one_line

_KINDS = {"ok": "good", "failed": "bad", "accepted": "warn", "warning": "warn"}


class Overview(NamedTuple):
    rows: Sequence[EngineRow]
    findings: Sequence[Finding]
    warnings: Sequence[Finding]


def overview_of(subject: Subject, is_fixed: bool = False) -> Overview:
    if checked := subject.checked_fixed if is_fixed else subject.checked:
        return _as_run(checked.report)
    variants = subject.judged(is_fixed)
    parts = [_as_predicted(v, v.engine in subject.optional, bool(variants[1:])) for v in variants]
    return Overview(
        rows=[row for part in parts for row in part.rows],
        findings=[finding for part in parts for finding in part.findings],
        warnings=[warning for part in parts for warning in part.warnings],
    )


def _as_run(report: Report) -> Overview:
    rows = report.engines or rows_of([report], report.fp16_ok is not None, ())
    return Overview(rows, report.findings, report.warnings)


def _as_predicted(variant: Variant, is_optional: bool, is_among_others: bool) -> Overview:
    engine = variant.engine if is_among_others else None
    findings, warnings = (
        [replace(found, engine=engine) for found in listed]
        for listed in (variant.findings, variant.warnings)
    )
    if is_optional:
        findings, warnings = [], findings + warnings
    row = EngineRow(variant.engine, variant.options.precision, "predicted", variant.partition)
    row = replace(row, why_not_run=variant.unchecked or "not run")
    if causes := findings or warnings:
        first = min(causes, key=lambda found: found.blocks != "stops")
        row = replace(row, cause=first.code, operator=first.operator)
        row = replace(row, verdict="failed" if findings else "warning")
    return Overview([row], findings, warnings)


def kind_of(row: EngineRow) -> str:
    """The colour of its verdict."""
    return _KINDS.get(row.verdict, "plain")


def engines_data(overview: Overview) -> dict[str, Any] | None:
    """The table that `check` prints, which one engine alone has no need of."""
    if len({(row.engine, row.signature) for row in overview.rows}) < 2:
        return None
    headings, cells = engine_table(overview.rows)
    return {
        "headings": headings,
        "rows": [
            {"cells": list(map(one_line, texts)), "kind": kind_of(row)}
            for row, texts in zip(overview.rows, cells, strict=True)
        ],
    }
