"""Delta debugging."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def minimize(
    items: Sequence[Item],
    suffices: Callable[[list[Item]], bool],
    must_stop: Callable[[], bool] = lambda: False,
) -> tuple[list[Item], bool]:
    """Drop ever shorter runs of `items` while the rest suffices.

    Returns the rest, and whether the search came to its end: then no one item can be dropped.
    """
    kept, run = list(items), max(len(items) // 2, 1)
    while True:
        before, end = len(kept), len(kept)
        while end > 0:
            if must_stop():
                return kept, False
            start = max(end - run, 0)
            if suffices(rest := kept[:start] + kept[end:]):
                kept = rest
            end = start
        if run == 1 and len(kept) == before:
            return kept, True
        run = max(min(run, len(kept)) // 2, 1)
