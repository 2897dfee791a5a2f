"""How long work reports its progress, without knowing who watches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Progress(Protocol):
    def __call__(self, items: Sequence[Item], description: str, /) -> Iterable[Item]: ...


def silent(items: Sequence[Item], description: str, /) -> Iterable[Item]:
    return items


@contextmanager
def during(progress: Progress, description: str) -> Iterator[None]:
    """For long work that has no steps to count."""
    for _ in progress([description], description):
        yield
