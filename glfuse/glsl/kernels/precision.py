"""Where arithmetic in half floats rounds."""

from collections.abc import Callable
from enum import Enum, auto

Rounding = Callable[[str], str]


class Sums(Enum):
    """What a sum of products is kept in."""

    FLOATS = auto()
    HALVES = auto()  # rounded after each product
    HALVES_BY_SLICE = auto()  # and after each four


def unrounded(expression: str) -> str:
    return expression


def rounded_to_half(expression: str) -> str:
    return f"to_half({expression})"
