"""The limit on the rounds of a `while`, which the runtime and the reference share."""

import os
from collections.abc import Callable
from contextvars import ContextVar

from glfuse.base.errors import InputError, require

MAX_ROUNDS = 20_000
_VARIABLE = "GLFUSE_MAX_ROUNDS"

_done: ContextVar[int | None] = ContextVar("rounds", default=None)


def run_loop(name: str, condition: Callable[[], bool], body: Callable[[], None]) -> None:
    """The rounds of the loops inside a loop count as its own, so nesting cannot multiply them."""
    limit = _limit()
    outermost = _done.set(0) if _done.get() is None else None
    try:
        while condition():
            _done.set(done := (_done.get() or 0) + 1)
            if done > limit:
                raise InputError(
                    f"the while loop {name!r} has not ended within the limit of {limit:,} "
                    f"rounds; {_VARIABLE} sets another limit"
                )
            body()
    finally:
        if outermost:
            _done.reset(outermost)


def _limit() -> int:
    text = os.environ.get(_VARIABLE) or str(MAX_ROUNDS)
    require(text.isdecimal() and len(text) < 19, f"{_VARIABLE} must be a count, not {text!r}")
    return int(text)
