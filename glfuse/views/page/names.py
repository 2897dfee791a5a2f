"""Converters give tensors names of hundreds of letters; the page calls them by their layer."""

import re

from glfuse.views.layers import layer_of
from glfuse.views.words import one_line, without_folders

_LONGEST = 60
_LONG_QUOTE = re.compile(rf"'([^' ]{{{_LONGEST + 1},}})'")


def short_name(tensor: str, limit: int = _LONGEST) -> str:
    return one_line((len(tensor) > limit and layer_of(tensor)) or tensor, limit)


def readable(message: str) -> str:
    return without_folders(_LONG_QUOTE.sub(lambda quote: f"'{short_name(quote[1])}'", message))
