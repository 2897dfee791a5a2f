"""What `fix` did, for the terminal."""

from pathlib import Path

from glfuse.base.text import counted
from glfuse.repair.result import Repair
from glfuse.views.console import say, show_table
from glfuse.views.report_text import describe


def show_repair(repair: Repair, written: Path | None, is_dynamic: bool) -> None:
    if repair.changes:
        rows = (
            (
                change.operator,
                f"{change.name}, {change.code}: {change.description}",
                f"{change.dispatches:+}",
            )
            for change in repair.changes
        )
        columns = 3 if any(repair.dispatches) else 2
        headings = "operator", "change", "dispatches"
        show_table(headings[:columns], (row[:columns] for row in rows), wide=1)
        say()
        if any(repair.dispatches):
            say(
                f"On gl, {counted(repair.dispatches[0], 'dispatch')} became {repair.dispatches[1]}."
            )
        say(f"On {repair.verified_on}, it is within {repair.cpu_error:.1e} of the original.")
        if is_dynamic:
            say("The model has dynamic axes; the repairs hold for the shapes used here.", "yellow")
    for finding in repair.unrepaired:
        heading, *lines = describe(finding)
        say(f"\nnot repaired: {heading}", "bold red")
        say("\n".join(lines))
    for warning in repair.warnings:
        say(f"warning left: {describe(warning)[0]}", "yellow")
    for name, reason in repair.not_run.items():
        say(f"Not run on {name}, so its repairs are unverified: {reason}", "yellow")
    engines = " and ".join(repair.run_on) + (", in fp32 only" if repair.fp16_ok is False else "")
    if written is None:
        say("\nNothing could be repaired, so nothing was written.", "bold red")
    elif repair.unrepaired:
        say(
            f"\nWrote {written}; run on {engines}, it has "
            f"{counted(len(repair.unrepaired), 'finding')} left.",
            "bold red",
        )
    elif repair.changes:
        say(f"Wrote {written}; it was run, and is right, on {engines}.", "bold green")
    else:
        say(f"No repair was needed on these inputs, on {engines}.", "bold green")
        say(f"{written} is an unchanged copy.")
