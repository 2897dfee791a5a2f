"""The values of a `constant`."""

import math
import re
from collections.abc import Callable

import numpy as np

from glfuse.base.errors import InputError, require
from glfuse.importers.hlo.syntax import ArrayType, Type, describe, leaves
from glfuse.ir.layout import Array

_NOISE = re.compile(
    r"/\*.*?\*/|\b[a-z]\w*\[[^\]]*\](?:\{[\d,]*\}(?=\s*\{))?|(?<=nan)\(\w+\)", re.DOTALL
)
_WORD = re.compile(r"[^\s,{}()]+")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_READERS: dict[str, Callable[[str], float]] = {"b": _TRUTHS.__getitem__, "i": int, "u": int}


def literal_values(text: str, declared: Type) -> list[Array]:
    """One array for each leaf of the type."""
    require(
        "..." not in text, "its values were left out ({...}); print the module with large constants"
    )
    bare = _NOISE.sub(" ", text)
    words, arrays = _WORD.findall(bare), []
    sizes = [math.prod(leaf.shape) for leaf in leaves(declared)]
    require(
        len(words) == sum(sizes),
        f"{describe(declared)} needs {sum(sizes):,} values, but {len(words):,} are given",
    )
    if isinstance(declared, ArrayType) and words:
        braces = _nesting(declared)
        require("".join(re.findall(r"[{}]", bare)) == braces, f"its braces do not fit {declared}")
    for leaf, size in zip(leaves(declared), sizes, strict=True):
        arrays.append(_numbers(words[:size], leaf).reshape(leaf.shape))
        del words[:size]
    return arrays


def _nesting(leaf: ArrayType) -> str:
    braces = ""
    for size in reversed(leaf.shape):
        braces = "{" + braces * size + "}"
    return braces


def _numbers(words: list[str], leaf: ArrayType) -> Array:
    dtype, values = leaf.dtype, []
    read = _READERS.get(dtype.kind, float)
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    for word in words:
        try:
            values.append(read(word))
        except (ValueError, KeyError):
            raise InputError(f"{word[:40]!r} is not a value of {leaf}") from None
        if limits and not limits.min <= values[-1] <= limits.max:
            raise InputError(f"{word[:40]} does not fit {leaf}")
    with np.errstate(over="ignore"):
        return np.array(values, dtype)
