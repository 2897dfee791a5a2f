"""The layer that an operator is, among all those that the converter merged into it."""

import re

from glfuse.views.layers import layer_of

_WEIGHTED_OPERATOR = re.compile("FULLY_CONNECTED|CONV")
_WEIGHTED_MODULE = re.compile(r"\.(Linear|Conv)[^/.]*$")


def own_layer_of(operator: str, result: str) -> str | None:
    """A normalization whose scale went into a layer's weights is named before that layer."""
    names = result.split(";") if _WEIGHTED_OPERATOR.search(operator) else []
    return layer_of(next(filter(_WEIGHTED_MODULE.search, names), result))
