"""Where the delegate's `mediump` arithmetic rounds."""

from collections.abc import Callable

Rounding = Callable[[str], str]


def unrounded(expression: str) -> str:
    return expression


def rounded_to_half(expression: str) -> str:
    return f"to_half({expression})"
