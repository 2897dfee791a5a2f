"""Whether a plan gives the right result, in a few words that go wherever its cost does."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from glfuse.base.text import counted
from glfuse.checking.report import Finding, Report
from glfuse.views.page.subject import Variant
from glfuse.views.words import without_folders

_MOST_CAUSES = 2


class Standing(NamedTuple):
    kind: Literal["good", "warn", "bad", "plain"]
    word: str
    detail: str


def standing_of(variant: Variant) -> Standing:
    on_cpu = variant.partition.on_cpu if variant.partition.starts else 0
    left = f"{counted(on_cpu, 'operator')} on the CPU, which only the cost counts" if on_cpu else ""
    if variant.report:
        kind, word, detail = _as_run(variant.report)
    else:
        kind, word, detail = _as_predicted(variant)
    return Standing(kind, word, without_folders("; ".join(filter(None, [detail, left]))))


def _as_run(report: Report) -> Standing:
    rows = report.outputs + report.handed_to_cpu
    stoppers = [finding for finding in report.findings if finding.blocks == "stops"]
    faults = [finding for finding in report.findings if not finding.blocks]
    if stoppers or not report.partition.starts:
        word = "fails" if report.partition.starts else "does not start"
        return Standing("bad", word, _causes(stoppers))
    if any(row.fails for row in rows):
        return Standing("bad", "wrong", _causes(faults))
    if faults and all(finding.precision == "fp16" for finding in faults):
        return Standing("bad", "wrong in fp16", f"{_causes(faults)}; right in fp32 on these inputs")
    if faults:
        return Standing("bad", counted(len(faults), "finding"), _causes(faults))
    if report.findings or report.partition.on_cpu:
        word = "partly on the CPU" if report.partition.on_gpu else "on the CPU"
        return Standing("warn", word, "")
    if unsettled := next((row for row in rows if row.status != "ok"), None):
        return Standing("warn", unsettled.status, unsettled.reason or "")
    precisions = "fp32 and fp16" if report.fp16_ok else report.precision
    return Standing("good", "right", f"in {precisions}, on {counted(len(report.inputs), 'sample')}")


def _as_predicted(variant: Variant) -> Standing:
    if not variant.partition.starts:
        stoppers = [finding for finding in variant.findings if finding.blocks == "stops"]
        return Standing("bad", "not run; would not start", f"predicted: {_causes(stoppers)}")
    if variant.warnings:
        detail = f"predicted: {_causes(variant.warnings)}; {variant.unchecked}"
        return Standing("warn", "not run; may be wrong", detail)
    if variant.partition.on_cpu:
        return Standing("warn", "not run; would use the CPU", variant.unchecked)
    return Standing("plain", "not run", variant.unchecked)


def _causes(findings: Sequence[Finding]) -> str:
    named = [
        found.code + f" at {found.operator_name} #{found.operator}" * (found.operator is not None)
        for found in findings
    ]
    rest = len(named) - _MOST_CAUSES
    return ", ".join(named[:_MOST_CAUSES]) + (f" and {rest:,} more" if rest > 0 else "")
