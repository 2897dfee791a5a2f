"""A check's report, for the terminal."""

import math
from collections import Counter

from glfuse.base.text import counted, elided
from glfuse.checking.report import Finding, OutputErrors, Report
from glfuse.reference.compare import TOLERANCES
from glfuse.views.blocker_text import show_blockers
from glfuse.views.causes_text import show_causes
from glfuse.views.console import say, say_paragraph, show_table
from glfuse.views.engine_table import engine_table
from glfuse.views.finding_text import describe, grouped, is_plain_blocker
from glfuse.views.verdict import coverage, headline, not_run, opening

_MOST_OF_ONE_CODE = 3
_WHO_USES_WHICH = "GpuDelegate uses cl, or gl on a phone without OpenCL. CompiledModel uses drift."


def show_report(report: Report, every_tensor: bool = False, verbose: bool = False) -> None:
    colour = "red" if not report.ok else "yellow" if report.warnings else "green"
    # Scripts read the verdict from the last line.
    if report.engines and not (verbose or every_tensor):
        _show_in_brief(report)
        is_grouped = len(report.findings) + len(report.warnings) > _MOST_OF_ONE_CODE
        counting = " A cause counts once for each operator." if is_grouped else ""
        say(f"{headline(report)}.{counting}", f"bold {colour}")
    else:
        _show_in_full(report, every_tensor)
        say(f"{headline(report)}. {coverage(report)}", f"bold {colour}")


def _show_in_brief(report: Report) -> None:
    say(report.model, "bold")
    say_paragraph(f"inputs: {dict(opening(report))['inputs']}")
    _show_engines(report)
    say_paragraph(_WHO_USES_WHICH)
    show_causes(report)
    for line in (*not_run(report), *(f"Note: {note}" for note in report.notes)):
        say_paragraph(line)
    say_paragraph(coverage(report))


def _show_in_full(report: Report, every_tensor: bool) -> None:
    say(report.model, "bold")
    for label, text in opening(report):
        say(f"{label + ':':10}{text}")
    say()
    if report.engines:
        _show_engines(report)
    else:
        _show_results("output", report.outputs)
    if report.handed_to_cpu and not report.engines:
        _show_results("handed to the CPU", report.handed_to_cpu)
    if report.fp16_outputs and not report.engines:
        _show_results("output in fp16", report.fp16_outputs)
    if every_tensor and report.tensors:
        _show_tensors(report)
    elif every_tensor:
        say("There are no tensors to list, since the engine showed none.")
    if blockers := report.blockers:
        split = report.partition
        on_cpu = split.on_cpu if split.starts and not report.engines else None
        show_blockers(blockers, on_cpu, report.engine)
    for line in details(report):
        say(line)
    in_table = set(filter(is_plain_blocker, report.tolerated))
    warnings = tuple(w for w in report.warnings[report.accepted :] if w not in in_table)
    _show_findings("warning", "yellow", warnings)
    _show_findings("accepted", "yellow", report.warnings[: report.accepted])
    _show_findings("finding", "red", report.findings)


def _show_engines(report: Report) -> None:
    headings, rows = engine_table(report.engines)
    show_table(headings, rows, wide=len(headings) - 1, is_brief=True)
    say()


def _show_results(heading: str, rows: tuple[OutputErrors, ...]) -> None:
    def errors(row: OutputErrors) -> list[str]:
        shown = (row.fused_against_unfused, row.fused, row.unfused) if has_unfused else [row.fused]
        return list(map(_error, shown))

    has_unfused = any(
        row.unfused is not None or not math.isnan(row.fused_against_unfused) for row in rows
    )
    both = "fused vs\nunfused", "fused vs\nreference", "unfused vs\nreference"
    comparisons = both if has_unfused else ["engine vs\nreference"]
    show_table(
        (heading, *comparisons, "tolerance", ""),
        (
            (
                elided(row.name),
                *errors(row),
                f"{row.tolerance:.3g}",
                "WRONG" if row.fails else row.status,
            )
            for row in rows
        ),
    )
    say()


def details(report: Report) -> list[str]:
    unrun = Counter(row.reason for row in report.outputs if row.status == "not run")
    lines = [f"Not run: {counted(count, 'output')}, since {why}." for why, count in unrun.items()]
    lines = not_run(report) if report.engines else lines
    if (error := report.litert_error) is not None:
        is_close = error <= TOLERANCES["fp32"]
        relation = f"is within {error:.1e} of" if is_close else f"differs by {error:.2g} from"
        lines.append(f"The reference {relation} LiteRT's interpreter.")
    lines += (f"Note: {note}" for note in report.notes)
    if report.search_runs:
        lines.append(f"Looking for causes took {counted(report.search_runs, 'more run')}.")
    is_off = any(row.status != "ok" for row in (*report.outputs, *report.handed_to_cpu))
    if (first := report.first_divergence) and is_off and not report.engines:
        source = "made there" if first.own_error >= first.error / 10 else "passed down to it"
        lines.append(
            f"The first tensor to diverge is {elided(first.name)!r} (operator {first.operator}), "
            f"by {first.error:.2g}; the error is {source}."
        )
    if report.precision != "fp32" and report.tensors:
        least = min(report.tensors, key=lambda tensor: tensor.fp16_headroom)
        lines.append(
            f"The least fp16 headroom is {least.fp16_headroom:.3g}x, at {elided(least.name)!r}."
        )
    if keep := report.keep_fp32:
        bound = "" if keep.is_minimal else " (fewer may do: the search ran out of time)"
        listing = ", ".join(map(str, keep.operators))
        lines.append(f"The tolerance is met with these operators in fp32{bound}: {listing}.")
    return lines


def _show_findings(kind: str, colour: str, findings: tuple[Finding, ...]) -> None:
    for alike in grouped(findings, lambda found: (found.code, found.engine, found.signature)):
        code = alike[0].code
        is_in_table = kind != "warning" and all(map(is_plain_blocker, alike))
        most = 1 if is_in_table else _MOST_OF_ONE_CODE
        if is_in_table:
            alike.sort(key=lambda finding: finding.blocks != "stops")
        for finding in alike[:most]:
            heading, *lines = describe(finding)
            say(f"\n{kind}: {heading}", f"bold {colour}")
            say("\n".join(lines))
        if is_in_table and alike[1:]:
            others = counted(len(alike) - 1, "other")
            say(f"\n{kind}: {code} also at the {others} in the table above")
        elif rest := alike[most:]:
            say(f"\n{kind}: {code} also at operators {', '.join(str(f.operator) for f in rest)}")
    if findings:
        say()


def _show_tensors(report: Report) -> None:
    show_table(
        ("op", "tensor", "error", "own error", "largest", "fp16 headroom"),
        (
            (
                t.operator,
                t.name,
                *map(_error, (t.error, t.own_error, t.largest)),
                f"{t.fp16_headroom:.3g}x",
            )
            for t in report.tensors
        ),
        wide=1,
    )
    say()


def _error(error: float | None) -> str:
    if error is None or math.isnan(error):
        return "-"
    return "0" if error == 0 else f"{error:.1e}"
