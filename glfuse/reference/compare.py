"""How far one array is from another."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from glfuse.base.errors import InputError
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor

Tolerance = float | Mapping[str, float] | None  # for all outputs, or by name ("*": the rest)

TOLERANCES = {"fp32": 3e-3, "fp16": 5e-2}
# Against a baseline: far below a check's tolerance, and above a driver's rounding.
DRIFT = {"fp32": 1e-4, "fp16": 1e-2, "mixed": 1e-2}
_LEAST_NORMAL = float(np.finfo(np.float32).tiny)  # a driver may flush anything less to zero
_BLOCK = 1 << 15  # elements


def blocks_of(values: Array) -> list[Array]:
    """Flat pieces that fit the cache. They are views, if the array is in one piece."""
    flat = np.asarray(values).reshape(-1)
    return [flat[start : start + _BLOCK] for start in range(0, flat.size, _BLOCK)]


def largest_magnitude(values: Array) -> float:
    values = np.asarray(values)
    if values.dtype in (np.float32, np.float64):  # two quick passes, and no copy
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if math.isfinite(low) and math.isfinite(high):
            return max(abs(low), abs(high))
    magnitudes = np.abs(values.astype(np.float64, copy=False))
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def gaps_of(
    actual: Array, expected: Array, tensor: Tensor | None = None, steps: Array | float = 1
) -> Array:
    """How far each value is off.

    A NaN or an infinity matches only its like, and is otherwise infinitely far off. An integer that
    differs is off by 1. A quantized value may be off by `steps`; with 0 steps, it is not rounded.
    """
    if expected.dtype.kind != "f":
        return np.asarray(actual != expected, np.float64)
    slack: Array | float = _LEAST_NORMAL
    if tensor and tensor.quantization:
        slack = tensor.quantization.scale * (steps + 0.01)
        stored = tensor.to_values(tensor.from_values(actual))
        actual = stored if np.any(steps) else np.clip(actual, *tensor.real_range)
    with np.errstate(all="ignore"):
        gaps = np.asarray(np.abs(np.subtract(actual, expected, dtype=np.float64)))
        if not np.isfinite(gaps.max(initial=0)):
            # What float32 cannot hold is infinite on the CPU too.
            same = (actual == expected.astype(np.float32)) | (np.isnan(actual) & np.isnan(expected))
            gaps = np.where(same, 0, np.nan_to_num(gaps, nan=np.inf, posinf=np.inf))
    gaps -= slack
    return np.asarray(np.maximum(gaps, 0, out=gaps))


def shares_of(gaps: Array, scale: Array | float) -> Array:
    """Any gap is an infinite share of nothing."""
    with np.errstate(all="ignore"):
        return np.where(gaps > 0, gaps / scale, 0)


def error_of(
    actual: Array,
    expected: Array,
    tensor: Tensor | None = None,
    steps: float = 1,
    scale: Array | None = None,
) -> float:
    """The largest gap as a share of its `scale`, which by default is the largest magnitude."""
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    if scale is not None and scale.ndim:
        return float(shares_of(gaps_of(actual, expected, tensor, steps), scale).max(initial=0))
    pairs = zip(*map(blocks_of, np.broadcast_arrays(actual, expected)), strict=True)
    gaps = (gaps_of(found, wanted, tensor, steps).max() for found, wanted in pairs)
    worst = np.array(max(gaps, default=0))
    return float(shares_of(worst, largest_magnitude(expected) if scale is None else scale))


def tolerances_of(names: Sequence[str], given: Tolerance) -> list[float | None]:
    """For each output that has one. A mapping may call it by its name or as `out0`, `out1`, ..."""
    by_name = dict(given) if isinstance(given, Mapping) else {} if given is None else {"*": given}
    for name, value in by_name.items():
        if name not in (*names, *(f"out{i}" for i in range(len(names))), "*"):
            raise InputError(f"there is no output {name!r}; the outputs are {', '.join(names)}")
        if not 0 < value < math.inf:
            raise InputError(f"a tolerance must be a number above 0, not {value}")
    rest = by_name.get("*")
    return [by_name.get(name, by_name.get(f"out{i}", rest)) for i, name in enumerate(names)]


def for_each_signature(given: Tolerance, outputs: Sequence[Sequence[str]]) -> list[Tolerance]:
    """A name goes to the signatures that have it. One that none has is left for all to refuse."""
    if not isinstance(given, Mapping):
        return [given] * len(outputs)
    keys = [{*names, *(f"out{i}" for i in range(len(names))), "*"} for names in outputs]
    unknown = set(given).difference(*keys)
    return [{name: given[name] for name in given if name in known | unknown} for known in keys]
