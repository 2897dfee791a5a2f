"""Shows on standard error that long work goes on."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from glfuse.base.progress import Item
from glfuse.checking.interim import Interim
from glfuse.views.console import console, say

_QUIET_SECONDS = 10
_MOST_NAMED = 3


def show_progress(items: Sequence[Item], description: str, /) -> Iterable[Item]:
    """A `Progress`: a bar on a terminal. Elsewhere, such as in a log, a line now and then."""
    return (_in_a_bar if sys.stderr.isatty() else _log().track)(items, description)


def show_interim(interim: Interim) -> None:
    split = interim.partition
    total = (split.on_gpu or 0) + (split.on_cpu or 0)
    runs = f"{split.on_gpu:,} of {total:,} operators on the GPU" if total else "runs"
    if interim.is_of_plan:
        causes = [finding.operator_name for finding in interim.findings]
        verdict = f"it refuses {_most_frequent(causes)}" if causes else "nothing is in the way"
    else:
        causes = [finding.code for finding in interim.findings if not finding.blocks]
        verdict = _most_frequent(causes) if causes else "no wrong numbers"
    when = "by its plan" if interim.is_of_plan else "done"
    outcome = f"{runs}; {verdict}" if split.starts else "it does not start"
    outcome += f"; {verdict}" if interim.is_of_plan and not split.starts else ""
    say(f"{interim.engine}, {when}: {outcome}", "dim", stderr=True)


def _most_frequent(words: Sequence[str]) -> str:
    counts = Counter(words).most_common()
    named = [f"{word} ({count})" if count > 1 else word for word, count in counts[:_MOST_NAMED]]
    return ", ".join(named) + (" and more" if counts[_MOST_NAMED:] else "")


def _in_a_bar(items: Sequence[Item], description: str) -> Iterable[Item]:
    columns = TextColumn(description), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Bar(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items)


class _Log:
    """A thread writes the lines, since one step can take minutes."""

    def __init__(self) -> None:
        self._steps: dict[object, str] = {}  # that are under way, with the innermost last
        self._start = time.monotonic()
        threading.Thread(target=self._write, daemon=True).start()

    def track(self, items: Sequence[Item], description: str) -> Iterable[Item]:
        key = object()
        try:
            for number, item in enumerate(items, 1):
                self._steps[key] = description + f", {number} of {len(items)}" * (len(items) > 1)
                yield item
        finally:
            self._steps.pop(key, None)

    def _write(self) -> None:
        while True:
            time.sleep(_QUIET_SECONDS)
            for step in list(self._steps.values())[-1:]:
                say(f"{time.monotonic() - self._start:4.0f} s: {step}", stderr=True)


_log = cache(_Log)
