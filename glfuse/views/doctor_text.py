"""What `glfuse doctor` prints, and the words that its report shares."""

from collections import Counter

from glfuse.base.files import cache_folder
from glfuse.base.text import counted
from glfuse.selftest.benchmark import Measurement
from glfuse.selftest.examination import Examination, RendererRow
from glfuse.views.console import say, say_wrapped, show_table

TALLY_HEADINGS = "mode", "passed", "failed", "not run"
TIME_HEADINGS = "network", "mode", "median ms", "runs", "error"


def show_examination(found: Examination) -> None:
    say("Renderers:", "bold")
    for row in found.renderers:
        kind = f" ({row.kind})" if row.kind else ""
        name = f"{row.name}{kind}: " if row.name else ""
        say_wrapped(f"{place_of(row)}: {name}{state_of(row, found)}", indent=2)
    say()
    if found.renderer:
        show_table(("what", "found"), [*fact_rows(found), ("cache", cache_folder())], 1)
        say()
    if found.benchmark:
        show_table(TALLY_HEADINGS, tally_rows(found))
        say()
        show_table(TIME_HEADINGS, map(time_row, found.benchmark))
        say()


def place_of(row: RendererRow) -> str:
    return row.backend if row.number is None else f"{row.backend} {row.number}"


def state_of(row: RendererRow, found: Examination) -> str:
    if row.is_in_use:
        return "in use; FAILS its tests" if found.error else "in use; works"
    if row.kind is None:
        return f"does not work: {row.complaint}"
    return "runs a test shader; operator cases not run"


def fact_rows(found: Examination) -> list[tuple[str, object]]:
    return [(name.replace("_", " "), value) for name, value in found.facts.items()]


def tally_rows(found: Examination) -> list[tuple[object, ...]]:
    counts: Counter[tuple[str, str]] = Counter(
        (f"{result.fusion} {result.precision}", result.status) for result in found.cases
    )
    modes = dict.fromkeys(mode for mode, _ in counts)
    return [(mode, *(counts[mode, status] for status in TALLY_HEADINGS[1:])) for mode in modes]


def time_row(row: Measurement) -> tuple[object, ...]:
    mode = f"{row.mode} {row.precision}"
    if row.status != "passed":
        return row.network, mode, row.status, "-", "-"
    return row.network, mode, f"{row.median_ms:.2f}", row.runs, f"{row.error:.1g}"


def success_of(found: Examination) -> str:
    """What was tested, where nothing failed."""
    passed = [result for result in found.cases if result.status == "passed"]
    tested = counted(len({result.case for result in passed}), "operator case")
    if found.benchmark:
        networks = counted(len({row.network for row in found.benchmark}), "network")
        tested += f" ({counted(len(passed), 'run')}) and {networks}"
    sentence = f"OK: {found.renderer} matches the float64 reference on {tested}."
    if not found.benchmark:
        return f"{sentence} The others were not run; `--full` runs them."
    statuses = [result.status for result in found.cases] + [row.status for row in found.benchmark]
    if left := statuses.count("not run"):
        sentence += f" Not run: {left:,} more, in modes that do not suit them."
    return sentence
