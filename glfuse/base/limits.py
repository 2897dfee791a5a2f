"""Limits on what a file may ask for, far above real models. docs/limits.md lists them."""

from glfuse.base.errors import InputError

MAX_NODES = 100_000
MAX_TEXT_BYTES = 64 << 20


def require_count(count: int, what: str, limit: int) -> None:
    if count > limit:
        raise InputError(f"it has {count:,} {what}; the limit is {limit:,}")
