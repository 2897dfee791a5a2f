"""A benchmark's timings, for the terminal."""

from glfuse.base.text import counted
from glfuse.tuning.timing import Timings
from glfuse.views.console import say, show_table


def show_timings(timings: Timings, each_dispatch: bool) -> None:
    for mode, timing in timings.modes.items() if each_dispatch else ():
        rows = ((number, d.label, f"{d.ms:.3f}") for number, d in enumerate(timing.dispatches))
        show_table(("#", f"{mode} dispatch", "ms"), rows, wide=1)
        say()
    say(f"{counted(timings.runs, 'run')} on {timings.renderer}", "bold")
    slowest = max(timing.median_ms for timing in timings.modes.values())
    show_table(
        ("", "dispatches", "median ms", "quartiles", "speed", "first result", "memory"),
        (
            (
                mode,
                len(timing.dispatches) or "-",
                f"{timing.median_ms:.2f}",
                "{:.2f}-{:.2f}".format(*timing.quartiles_ms),
                f"{slowest / timing.median_ms:.1f}x",
                f"{timing.first_result_ms / 1e3:.2f} s",
                "-"
                if timing.activation_bytes is None
                else f"{timing.activation_bytes / 1e6:.1f} MB",
            )
            for mode, timing in timings.modes.items()
        ),
    )
    for mode, reason in timings.not_run.items():
        say(f"{mode}: {reason}", "yellow")
    for note in timings.notes:
        say(f"Note: {note}", "yellow")
