"""Python numbers as GLSL literals."""

import math
from collections.abc import Sequence

import numpy as np

from glfuse.ir.tensor import Storage

Parameter = bool | int | float | tuple[int, ...] | tuple[float, ...]

_LEAST_NORMAL = np.finfo(np.float32).tiny  # below it, and for -0, a driver may misread decimals


def literal(value: float, storage: Storage = Storage.FLOAT) -> str:
    """The exact value, in brackets if it is negative, so that it can stand anywhere."""
    if storage.is_long:
        high, low = divmod(int(value) % (1 << 64), 1 << 32)
        return f"packDouble2x32(uvec2({low}u, {high}u))"
    if storage is Storage.UINT:
        return f"{int(value)}u"
    if storage is Storage.INT:
        text = str(int(value))
    elif storage is Storage.DOUBLE and math.isfinite(value):
        text = f"{float(value)!r}lf"
    else:
        with np.errstate(over="ignore"):
            single = np.float32(value)
        if not np.isfinite(single) or (abs(single) < _LEAST_NORMAL and single.view(np.uint32)):
            return f"uintBitsToFloat({single.view(np.uint32):#x}u)"
        text = str(single)
    return f"({text})" if text.startswith("-") else text


def parameter_storage(parts: Sequence[float]) -> Storage | None:
    """The type that holds all of them; None for integers that 32 bits cannot hold."""
    if not all(isinstance(part, int) for part in parts):
        return Storage.FLOAT
    if all(-(1 << 31) <= part < 1 << 31 for part in parts):
        return Storage.INT
    return Storage.UINT if all(0 <= part < 1 << 32 for part in parts) else None


def parameter_literal(value: Parameter) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    parts = value if isinstance(value, tuple) else (value,)
    storage = parameter_storage(parts)
    assert storage
    text = ", ".join(literal(part, storage) for part in parts)
    return f"{storage.vector[:-1]}{len(parts)}({text})" if isinstance(value, tuple) else text
