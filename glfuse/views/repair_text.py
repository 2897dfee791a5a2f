"""What `fix` did, for the terminal."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from glfuse.base.progress import Item, Progress
from glfuse.base.text import counted
from glfuse.checking.report import Finding
from glfuse.faults.unexplained import INCONCLUSIVE_OUTPUT
from glfuse.repair.result import Change, Repair, Unrepaired
from glfuse.views.blocker_text import of_signature
from glfuse.views.console import progress_bar, say, say_wrapped, show_table
from glfuse.views.report_text import describe

_MOST_NUMBERS = 3
_QUIET_SECONDS = 5


def progress_of_fix() -> Progress:
    """Bars on a terminal. Elsewhere, such as in a log, a line every few seconds."""
    last = time.monotonic()

    def in_lines(items: Sequence[Item], description: str, /) -> Iterable[Item]:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            say(f"{description} ...", stderr=True)
            last = time.monotonic()
        return items

    return progress_bar if sys.stderr.isatty() else in_lines


def show_repair(repair: Repair, written: Path | None, is_dynamic: bool) -> None:
    is_changed = bool(repair.changes) or repair.file_bytes[0] != repair.file_bytes[1]
    if repair.changes:
        _show_changes(repair)
    if is_changed:
        _show_costs(repair)
        say(f"On {repair.verified_on}, it is within {repair.cpu_error:.1e} of the original.")
    for note in repair.notes:
        say_wrapped(f"Note: {note}.", style="yellow")
    if repair.changes and is_dynamic:
        say("The model has dynamic axes; the repairs hold for the shapes used here.", "yellow")
    _show_unrepaired(repair.unrepaired)
    for alike in _grouped(repair.warnings, lambda own: (own.code, own.engine, own.signature)):
        say(f"warning left: {describe(alike[0])[0]}{_others(alike)}", "yellow")
    for name, reason in repair.not_run.items():
        say(f"Not run on {name}, so its repairs are unverified: {reason}", "yellow")
    _show_verdict(repair, written, is_changed)


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _numbers(items: Iterable[Change | Finding]) -> str:
    numbers = sorted({item.operator for item in items if item.operator is not None})
    rest = len(numbers) - _MOST_NUMBERS
    return ", ".join(map(str, numbers[:_MOST_NUMBERS])) + (f" and {rest} more" if rest > 0 else "")


def _others(alike: Sequence[Finding]) -> str:
    others = [own for own in alike if own.operator != alike[0].operator]
    return f"; also at {_numbers(others)}" if others else ""


def _show_changes(repair: Repair) -> None:
    rows = (
        (
            _numbers(alike),
            f"{alike[0].name}, {alike[0].code}: {alike[0].description}"
            + of_signature(alike[0].signature),
            f"{sum(change.dispatches for change in alike):+}",
        )
        for alike in _grouped(
            repair.changes, lambda own: (own.name, own.code, own.description, own.signature)
        )
    )
    columns = 3 if any(repair.dispatches) else 2
    show_table(("operator", "change", "dispatches")[:columns], (r[:columns] for r in rows), wide=1)
    say()


def _show_costs(repair: Repair) -> None:
    pairs = {
        "multiply-adds": repair.multiply_adds,
        "bytes moved": repair.bytes_moved,
        "file size in bytes": repair.file_bytes,
        **({"dispatches on gl": repair.dispatches} if any(repair.dispatches) else {}),
    }
    rows = ((name, f"{before:,}", f"{after:,}") for name, (before, after) in pairs.items())
    show_table(("", "before", "after"), rows)
    say()


def _show_unrepaired(findings: Sequence[Unrepaired]) -> None:
    for alike in _grouped(
        findings, lambda own: (own.code, own.engine, own.signature, own.why_left)
    ):
        heading, *lines = describe(alike[0])
        say(f"\nnot repaired: {heading}{_others(alike)}", "bold red")
        say("\n".join(lines))
        say_wrapped(f"Why it is left: {alike[0].why_left}.", indent=2)


def _show_verdict(repair: Repair, written: Path | None, is_changed: bool) -> None:
    # An engine that need not take the model may not start, and then nothing ran there.
    stopped = {w.engine for w in repair.warnings if w.blocks == "stops" and w.engine == "gl"}
    engines = " and ".join(name for name in repair.run_on if name not in stopped) or "no engine"
    what = written if is_changed else f"{written}, an unchanged copy"
    if written is None:
        say("\nNothing could be repaired, so nothing was written.", "bold red")
    elif repair.unrepaired:
        split = repair.partition
        if split.starts and split.on_cpu:
            on_gpu = counted(split.on_gpu or 0, "operator")
            say(f"\nThe GPU runs {on_gpu}, and the CPU {split.on_cpu}.")
        left = counted(len(repair.unrepaired), "finding")
        say(f"\nWrote {what}; run on {engines}, it has {left} left.", "bold red")
    elif any(own.code == INCONCLUSIVE_OUTPUT.code for own in repair.warnings):
        say(f"Wrote {what}; it was run on {engines}, with no findings.", "bold yellow")
        say("But these inputs prove nothing of an output: give typical ones with --inputs.")
    elif is_changed:
        say(f"Wrote {written}; it was run, and is right, on {engines}.", "bold green")
    else:
        say(f"No repair was needed on these inputs, on {engines}.", "bold green")
        say(f"{written} is an unchanged copy.")
