"""The layer that a tensor belongs to, as the user's framework names it."""

import re

# litert-torch joins the modules around an operator, each as `package.Class_attribute`.
_MODULE = re.compile(r"(?:[\w<>]+\.)+(?P<kind>[A-Z][^\W_]*)(?:_(?P<attribute>\w+))?")
_WEIGHTED_OPERATOR = re.compile("FULLY_CONNECTED|CONV")
_WEIGHTED_MODULE = re.compile(r"\.(Linear|Conv)[^/.]*$")


def layer_of(tensor: str) -> str | None:
    """Such as `encoder.0.norm`, or `layers.3 (Conv2d)`. None if the name is not from PyTorch."""
    first, *_ = tensor.split(";")  # the rest names operators that were merged into it
    parts = first.split("/")
    modules = [module for module in map(_MODULE.fullmatch, parts) if module]
    if len(modules) < len(parts):
        return None
    path = ".".join(module["attribute"] for module in modules if module["attribute"])
    kind = modules[-1]["kind"]
    return f"{path} ({kind})" if path[-1:].isdigit() else path or kind


def own_layer_of(operator: str, result: str) -> str | None:
    """A normalization whose scale went into a layer's weights is named before that layer."""
    names = result.split(";") if _WEIGHTED_OPERATOR.search(operator) else []
    return layer_of(next(filter(_WEIGHTED_MODULE.search, names), result))
