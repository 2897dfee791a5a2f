"""The words that open and close a report, in every view of it."""

from glfuse.base.choices import EMULATED_ENGINES
from glfuse.base.text import counted, elided, listed, printable
from glfuse.checking.report import Report
from glfuse.checking.verdict import REASONS
from glfuse.faults.unexplained import INCONCLUSIVE_OUTPUT

_MOST_INPUTS = 3
_UNSETTLED = {fault.code for fault in (INCONCLUSIVE_OUTPUT, *REASONS)}


def opening(report: Report) -> list[tuple[str, str]]:
    inputs, rest = report.inputs[:_MOST_INPUTS], report.inputs[_MOST_INPUTS:]
    more = f"; and {len(rest):,} more" if rest else ""
    closing = [("renderer", report.renderer), ("inputs", "; ".join(inputs) + more)]
    if report.engines:
        return [("engines", report.engine_title), *closing]
    split = report.partition
    device = f", as on a {report.device} device" if report.engine in EMULATED_ENGINES else ""
    # glfuse cannot set the precision of these, and only judges by it.
    judged = "judged as" if report.engine in ("command", "captured") else "in"
    starts = "yes" if split.starts else "NO, so nothing runs on the GPU"
    runs = "it does not say what runs on the GPU"
    if split.on_gpu is not None and split.on_cpu is not None:
        total = counted(split.on_gpu + split.on_cpu, "operator")
        runs = f"{split.on_gpu:,} of {total} on the GPU, {split.on_cpu:,} on the CPU"
    lines = [
        ("engine", f"{report.engine}, {report.engine_title}, {judged} {report.precision}{device}"),
        ("starts", starts),
        ("runs", runs),
    ]
    if split.starts and report.dispatches:
        dispatches = counted(report.dispatches, "dispatch")
        is_whole = not split.on_cpu
        became = f"{counted(report.operators, 'operator')} became {dispatches}"
        lines.append(("fusion", became if is_whole else dispatches))
    return lines + closing


def headline(report: Report) -> str:
    others = len(report.warnings) - report.accepted
    warnings = f", {counted(others, 'warning')}" if others else ""
    if not report.ok:
        return f"FAILED: {counted(len(report.findings), 'finding')}{warnings}"
    if report.accepted:
        return f"ACCEPTED: {counted(report.accepted, 'finding')} and no other{warnings}"
    return f"{'NOT RUN' if is_unrun(report) else 'OK'}: no findings{warnings}"


def is_unrun(report: Report) -> bool:
    """Whether no engine of several computed anything."""
    return bool(report.engines) and not _precisions_run(report)


def coverage(report: Report) -> str:
    """What the verdict holds for, and what it says nothing of."""
    split, rows = report.partition, report.outputs + report.handed_to_cpu
    samples = counted(len(report.inputs), "sample")
    if report.engines:
        return _coverage_of_several(report, samples)
    if report.fp16_partition and report.fp16_partition.starts:
        return f"This covers only fp16, on {samples}: {report.engine_title} does not start in fp32."
    if not split.starts:
        what = "failed" if report.engine == "command" else "would not start"
        return f"No output was computed, since {report.engine_title} {what}."
    if all(row.status == "not run" for row in rows):
        return f"No output was judged, since {rows[0].reason}."
    precision = report.precision if report.fp16_ok is None else "fp32 and fp16"
    gaps = ["other inputs"]
    if split.on_cpu and report.engine in EMULATED_ENGINES:
        gaps.append(f"the {counted(split.on_cpu, 'operator')} on the CPU")
    if unrun := sum(row.status == "not run" for row in report.outputs):
        gaps.append(f"the {counted(unrun, 'output')} not run")
    if unproven := sum(row.status in ("inconclusive", "differs") for row in rows):
        gaps.append(f"{counted(unproven, 'result')} that these inputs cannot settle")
    if report.litert_error is None:
        gaps.append("agreement with LiteRT's interpreter")
    gaps.append("other engines")
    gaps.append(
        "other devices" if report.engine in ("command", "captured") else "a phone's own driver"
    )
    covered = f"{report.engine_title} in {precision} on {samples}"
    return f"This covers {covered}; not {', '.join(gaps[:-1])} or {gaps[-1]}."


def _precisions_run(report: Report) -> dict[str, dict[str, None]]:
    """By engine."""
    ran: dict[str, dict[str, None]] = {}
    for row in report.engines:
        split = row.partition
        computes = split and split.starts and (split.on_gpu or not split.on_cpu)
        if computes and row.verdict != "not run" and not row.why_not_run:
            ran.setdefault(row.engine, {})[row.precision] = None
    return ran


def _coverage_of_several(report: Report, samples: str) -> str:
    ran = _precisions_run(report)
    predicted = dict.fromkeys(row.engine for row in report.engines if row.why_not_run)
    forecast = "".join(f" The verdict on {name} is only predicted." for name in predicted)
    if not ran:
        return f"No output was computed.{forecast}"
    alike: dict[str, list[str]] = {}
    for name, precisions in ran.items():
        alike.setdefault(listed(list(precisions)), []).append(name)
    covered = ", ".join(f"{listed(names)} in {precisions}" for precisions, names in alike.items())
    absent = dict.fromkeys(row.engine for row in report.engines if row.engine not in ran)
    unproven = {found.tensor for found in report.warnings if found.code in _UNSETTLED}
    unsettled = [f"{counted(len(unproven), 'result')} that these inputs cannot settle"]
    gaps = ", ".join([*absent, "other inputs", *(unsettled if unproven else ())])
    return f"This covers {covered}, on {samples}; not {gaps} or a phone's own driver.{forecast}"


def not_run(report: Report) -> list[str]:
    reasons: dict[tuple[str, str | None], dict[str, None]] = {}
    for row in report.engines:
        if why := row.cause if row.verdict == "not run" else row.why_not_run:
            reasons.setdefault((row.engine, why), {})[row.precision] = None
    engines: dict[str, list[str]] = {}
    for (name, why), precisions in reasons.items():
        engines.setdefault(f"in {' and '.join(precisions)}: {why}", []).append(name)
    return [f"Not run: {listed(names)} {rest}" for rest, names in engines.items()]


def caveats(report: Report) -> list[str]:
    """What a bare "passed" would hide."""
    lines = [
        f"{elided(row.name)!r}: {row.status} ({row.reason})"
        for row in report.outputs
        if row.status not in ("ok", "wrong")
    ]
    lines += (f"on {name}, it is not wholly on the GPU" for name in _blocked(report))
    return [printable(line) for line in (*lines, *not_run(report), *report.notes)]


def _blocked(report: Report) -> list[str | None]:
    return list(dict.fromkeys(warning.engine for warning in report.tolerated))
