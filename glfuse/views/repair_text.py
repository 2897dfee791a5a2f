"""What `fix` did, for the terminal."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from glfuse.base.choices import ALL_ENGINES
from glfuse.base.text import counted, elided, listed
from glfuse.checking.report import Finding
from glfuse.faults.unexplained import INCONCLUSIVE_OUTPUT
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.repair.result import NO_START, Change, Repair, Standing, Unrepaired
from glfuse.targets.gl.target import GL
from glfuse.views.blocker_text import of_signature
from glfuse.views.causes_text import causes_of, kinds_of
from glfuse.views.console import say, say_paragraph, say_wrapped, show_table
from glfuse.views.finding_text import describe, grouped, heading_of, is_plain_blocker

_MOST_NUMBERS = 3
_MOST_ROWS = 6
_LOWERED = "rewrote what an engine refuses; see --verbose"


def show_repair(repair: Repair, written: Path | None, verbose: bool = False) -> None:
    is_changed = bool(repair.changes) or repair.file_bytes[0] != repair.file_bytes[1]
    if repair.changes:
        _show_changes(repair, verbose)
    if is_changed:
        _show_costs(repair)
        say(f"On {repair.verified_on}, it is within {repair.cpu_error:.1e} of the original.")
    _show_conditions(repair.changes)
    for note in repair.notes:
        say_wrapped(f"Note: {note}.", style="yellow")
    refusals = [] if verbose else list(filter(is_plain_blocker, repair.unrepaired))
    _show_unrepaired([found for found in repair.unrepaired if found not in refusals])
    _show_refusals_left(refusals)
    stopped = {row.engine for row in repair.verdicts if row.after.verdict == NO_START}
    warnings = [warning for warning in repair.warnings if warning.engine not in stopped]
    for alike in causes_of(warnings):
        say_paragraph(f"warning left: {heading_of(alike)}", style="yellow")
    for name, reason in repair.not_run.items():
        say(f"Not run on {name}, so its repairs are unverified: {reason}", "yellow")
    _show_standings(repair)
    _show_verdict(repair, written, is_changed, stopped)


def _numbers(items: Iterable[Change | Finding]) -> str:
    numbers = sorted({item.operator for item in items if item.operator is not None})
    rest = len(numbers) - _MOST_NUMBERS
    return ", ".join(map(str, numbers[:_MOST_NUMBERS])) + (f" and {rest} more" if rest > 0 else "")


def _others(alike: Sequence[Finding]) -> str:
    others = [other for other in alike if other.operator != alike[0].operator]
    return f"; also at {_numbers(others)}" if others else ""


def _show_changes(repair: Repair, verbose: bool) -> None:
    def kind_of(change: Change) -> str:
        words = f"{change.name}, {change.code}: {change.description}"
        return words + of_signature(change.signature)

    is_long = not verbose and len(grouped(repair.changes, kind_of)) > _MOST_ROWS

    def words_for(change: Change) -> str:
        return _LOWERED if is_long and change.code == UNSUPPORTED.code else kind_of(change)

    rows = (
        (_numbers(alike), words_for(alike[0]), f"{sum(change.dispatches for change in alike):+}")
        for alike in grouped(repair.changes, words_for)
    )
    # The dispatches are those of the GL delegate, and mean nothing where it does not start.
    on_gl = (row.after.verdict for row in repair.verdicts if row.engine == GL.name)
    columns = 3 if any(repair.dispatches) and NO_START not in on_gl else 2
    show_table(
        ("operator", "change", "dispatches")[:columns],
        (r[:columns] for r in rows),
        wide=1,
        is_brief=not verbose,
    )
    say()


def _show_conditions(changes: Sequence[Change]) -> None:
    for alike in grouped(changes, lambda change: change.condition):
        if condition := alike[0].condition:
            noun = "operators" if len({change.operator for change in alike}) > 1 else "operator"
            subject = f"the new form of {noun} {_numbers(alike)}"
            say_wrapped(f"Condition: {subject} is equal only if {condition}.", style="yellow")


def _show_costs(repair: Repair) -> None:
    pairs = {
        "Multiply-adds": repair.multiply_adds,
        "Bytes moved": repair.bytes_moved,
        "Bytes in the file": repair.file_bytes,
    }
    for name, (before, after) in pairs.items():
        say(f"{name}: {before:,} before, {after:,} after.")


def _show_standings(repair: Repair) -> None:
    def cells(standing: Standing) -> tuple[str, str]:
        has_split = standing.on_gpu is not None
        return standing.verdict, f"{standing.on_gpu} + {standing.on_cpu}" if has_split else "-"

    has_signatures = len({row.signature for row in repair.verdicts}) > 1
    rows = (
        (
            *[elided(row.signature or "-", 16)] * has_signatures,
            row.engine,
            row.precision,
            *cells(row.before),
            *cells(row.after),
            _cost_ratio(row.before.cost, row.after.cost),
        )
        for row in repair.verdicts
    )
    place = *["signature"] * has_signatures, "engine", "precision"
    say()
    headings = *place, "before", "GPU + CPU", "after", "GPU + CPU", "cost"
    show_table(headings, rows, is_brief=True)
    say()


def _cost_ratio(before: int | None, after: int | None) -> str:
    if not (before and after):
        return "-"
    return f"{after / before:.2f}x" if after >= before / 100 else "<0.01x"


def _show_unrepaired(findings: Sequence[Unrepaired]) -> None:
    for alike in grouped(
        findings, lambda found: (found.code, found.engine, found.signature, found.why_left)
    ):
        heading, *lines = describe(alike[0])
        say(f"\nnot repaired: {heading}{_others(alike)}", "bold red")
        say("\n".join(lines))
        say_wrapped(f"Why it is left: {alike[0].why_left}.", indent=2)


def _show_refusals_left(findings: Sequence[Unrepaired]) -> None:
    for of_engine in grouped(findings, lambda found: (found.engine, found.signature)):
        first = of_engine[0]
        place = (f" on {first.engine}" if first.engine else "") + of_signature(first.signature)
        say(f"not repaired: {first.code}{place}", "bold red")
        for alike in grouped(of_engine, lambda found: found.why_left):
            say_paragraph(f"{kinds_of(alike)} at {_numbers(alike)}: {alike[0].why_left}.", indent=2)


def _show_verdict(
    repair: Repair, written: Path | None, is_changed: bool, stopped: set[str]
) -> None:
    engines = listed([name for name in repair.run_on if name not in stopped]) or "no engine"
    what = written if is_changed else f"{written}, an unchanged copy"
    if written is None:
        say("Nothing could be repaired, so nothing was written.", "bold red")
    elif repair.unrepaired:
        left = counted(len(repair.unrepaired), "finding")
        say(f"Wrote {what}; run on {engines}, it has {left} left.", "bold red")
        if all(found.blocks not in (None, "stops") for found in repair.unrepaired):
            say(
                "Those are only operators on the CPU; `check --accept unsupported:cpu` allows them."
            )
    elif any(found.code == INCONCLUSIVE_OUTPUT.code for found in repair.warnings):
        say(f"Wrote {what}; it was run on {engines}, with no findings.", "bold yellow")
        say("But these inputs prove nothing of an output: give typical ones with --inputs.")
    elif is_changed:
        say(
            f"Wrote {written}; it was run, and is right, on {engines}, for these inputs.",
            "bold green",
        )
    else:
        say(f"No repair was needed on these inputs, on {engines}.", "bold green")
        say(f"The model is left alone: {written} is an unchanged copy.")
    for name in sorted(stopped & {warning.engine for warning in repair.warnings if warning.blocks}):
        say(f"It does not start on {name}; `--engine {ALL_ENGINES}` rewrites it for that too.")
