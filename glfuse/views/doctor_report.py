"""The Markdown report of `glfuse doctor --full`. It is sent to strangers, so it names nobody."""

import getpass
import platform
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from glfuse.base.text import markdown_text
from glfuse.selftest.examination import Examination
from glfuse.views import doctor_text as text

_PATH = re.compile(r"""(?<=')/[^'\n]+(?=')|(?<=")/[^"\n]+(?=")|(?<![\w)\]])[~.]*/[^\s'"]+""")
_TIMES = (
    "A time runs from inputs on the host to outputs on the host. XNNPACK has one thread of the "
    "CPU. An error is a share of the reference's largest magnitude, and is held to the tolerance "
    "of `glfuse check`."
)


def report(found: Examination) -> bytes:
    verdict = f"FAILED: {_anonymous(found.error)}" if found.error else text.success_of(found)
    renderers = (
        (
            text.place_of(row),
            row.name or "-",
            row.kind or "-",
            _anonymous(text.state_of(row, found)),
        )
        for row in found.renderers
    )
    blocks = [
        "# glfuse: report on a driver",
        markdown_text(verdict),
        "## Renderers",
        _table(("place", "name", "kind", "state"), renderers),
        "## Driver and limits",
        _table(("what", "found"), text.fact_rows(found)) if found.facts else "None is in use.",
        "## Versions",
        _table(("what", "version"), found.versions.items()),
        "## Operator cases",
        *(_cases(found) if found.cases else ["Not run."]),
        "## Benchmark",
        *(_times(found) if found.benchmark else ["Not run."]),
    ]
    return ("\n\n".join(blocks) + "\n").encode()


def _cases(found: Examination) -> Iterable[str]:
    yield _table(text.TALLY_HEADINGS, text.tally_rows(found))
    left = Counter(result.reason for result in found.cases if result.status == "not run")
    yield from (f"Not run, since {reason}: {count:,}." for reason, count in left.items())
    failed = [
        (result.case, f"{result.fusion} {result.precision}", _anonymous(result.reason))
        for result in found.cases
        if result.status == "failed"
    ]
    if failed:
        yield "### Failures"
        yield _table(("case", "mode", "error"), failed)


def _times(found: Examination) -> Iterable[str]:
    yield _TIMES
    yield _table(text.TIME_HEADINGS, map(text.time_row, found.benchmark))
    yield from (markdown_text(_anonymous(str(row))) for row in found.benchmark if row.reason)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [
        headings,
        ["---"] * len(headings),
        *([markdown_text(str(x)) for x in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _anonymous(message: str) -> str:
    """An error from a driver or a library may quote a path, a user or a host."""
    names = [platform.node(), platform.node().partition(".")[0]]
    with suppress(KeyError, OSError, RuntimeError):  # a container's user may have no name
        names.append(getpass.getuser())
        if Path.home().name:
            message = message.replace(str(Path.home()), "/home")  # it may hold spaces
    message = _PATH.sub("(path)", message)
    for name in filter(None, names):
        message = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "(name)", message)
    return message
