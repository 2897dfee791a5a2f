"""The findings of several engines in brief: each cause once, and the worst first."""

from collections import Counter
from collections.abc import Sequence

from glfuse.base.text import counted, listed
from glfuse.checking.report import Finding, Report
from glfuse.engines.partition import Partition
from glfuse.faults import FAULTS
from glfuse.rewriting.rules import has_repair
from glfuse.views.blocker_text import of_signature
from glfuse.views.console import say_paragraph
from glfuse.views.finding_text import grouped, heading_of, is_plain_blocker, sentence_of

_MOST_KINDS = 4


def show_causes(report: Report) -> None:
    accepted, warnings = report.warnings[: report.accepted], report.warnings[report.accepted :]
    tolerated = set(report.tolerated)
    for kind, colour, findings in (
        ("finding", "red", report.findings),
        ("accepted", "yellow", accepted),
        ("warning", "yellow", warnings),
    ):
        # Nobody chose an optional engine, so all that stops it is one cause.
        refusals = [f for f in findings if is_plain_blocker(f) or f in tolerated]
        in_refusals = set(refusals)
        for alike in causes_of([found for found in findings if found not in in_refusals]):
            say_paragraph(f"{kind}: {heading_of(alike)}", style=f"bold {colour}")
            say_paragraph(sentence_of(alike[0]), indent=2)
            if kind == "finding":
                say_paragraph(f"Remedy: {alike[0].remedy}", indent=2)
        for alike in grouped(refusals, lambda found: (found.engine, found.signature)):
            _show_refusals(kind, colour, alike, report)
    if any(has_repair(FAULTS[finding.code]) for finding in report.findings):
        say_paragraph("\nNext: run `glfuse fix`. For every place and its shader, add `--verbose`.")


def causes_of(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Engines that have one fault at the same operators share a cause."""
    by_engine = grouped(findings, lambda found: (found.code, found.engine, found.signature))
    shared = grouped(
        by_engine,
        lambda alike: (alike[0].code, alike[0].signature, *(found.operator for found in alike)),
    )
    causes = [[found for alike in groups for found in alike] for groups in shared]
    # Wrong numbers that were seen come before what stops an engine, and that before a forecast.
    return sorted(causes, key=lambda alike: (alike[0].predicted, not alike[0].blocks))


def kinds_of(findings: Sequence[Finding]) -> str:
    """`12 ADD, 2 RESHAPE and 1 CAST`."""
    names = {found.operator: found.operator_name for found in findings}
    counts = Counter(names.values()).most_common()
    rest = sum(count for _, count in counts[_MOST_KINDS:])
    named = [f"{count} {name}" for name, count in counts[:_MOST_KINDS]]
    return listed(named + [counted(rest, "other")] * bool(rest))


def _show_refusals(kind: str, colour: str, refusals: Sequence[Finding], report: Report) -> None:
    first = min(refusals, key=lambda found: (found.blocks != "stops", found.operator or 0))
    place = f"{first.engine}{of_signature(first.signature)}"
    say_paragraph(f"{kind}: unsupported on {place}: {kinds_of(refusals)}", style=f"bold {colour}")
    if first in report.tolerated:
        text = f"Phones take this engine last. `--engine {first.engine}` gives the reasons."
        say_paragraph(text, indent=2)
        return
    rows = (r for r in report.engines if (r.engine, r.signature) == (first.engine, first.signature))
    split = next((row.partition for row in rows if row.partition), None)
    refused = len({found.operator for found in refusals})
    say_paragraph(sentence_of(first) + _cut_off(split, refused), indent=2)


def _cut_off(split: Partition | None, refused: int) -> str:
    if not (split and split.starts and split.on_cpu and split.on_cpu > refused):
        return ""
    return f" With the {split.on_cpu - refused:,} cut off by that, {split.on_cpu:,} run on the CPU."
