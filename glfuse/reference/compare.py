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
DRIFT = {"fp32": 1e-4, "fp16": 1e-2}
_LEAST_NORMAL = float(np.finfo(np.float32).tiny)  # a driver may flush anything less to zero
_BLOCK = 1 << 15  # elements, so that the steps of a comparison stay in the cache


def largest_magnitude(values: Array) -> float:
    if values.dtype in (np.float32, np.float64):  # two quick passes, and no copy
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if math.isfinite(low) and math.isfinite(high):
            return max(abs(low), abs(high))
    magnitudes = np.abs(values.astype(np.float64, copy=False))
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def error_of(
    actual: Array, expected: Array, tensor: Tensor | None = None, steps: float = 1, floor: float = 0
) -> float:
    """The largest difference, as a share of the largest expected magnitude, or of `floor`.

    A NaN or an infinity matches only its like, and otherwise makes the error infinite. Integers
    must be equal. A quantized tensor may be off by `steps`, since a tie can round either way; with
    0 steps, it is not rounded at all.
    """
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    slack = _LEAST_NORMAL
    if tensor and tensor.quantization:
        slack = tensor.quantization.scale * (steps + 0.01)
        stored = tensor.to_values(tensor.from_values(actual))
        actual = stored if steps else np.clip(actual, *tensor.real_range)
    worst = _largest_gap(actual, expected) - slack
    if worst <= 0:
        return 0.0
    scale = max(largest_magnitude(expected), floor)
    return worst / scale if scale and math.isfinite(worst) else math.inf


def _largest_gap(actual: Array, expected: Array) -> float:
    """NaN if a NaN meets a number."""
    actual, expected = (array.reshape(-1) for array in np.broadcast_arrays(actual, expected))
    worst = 0.0
    with np.errstate(all="ignore"):
        for start in range(0, actual.size, _BLOCK):
            ours, right = actual[start : start + _BLOCK], expected[start : start + _BLOCK]
            gaps = np.abs(ours.astype(np.float64, copy=False) - right)
            if gaps.max() <= worst:
                continue
            # What float32 cannot hold is infinite on the CPU too.
            same = (ours == right.astype(np.float32)) | (np.isnan(ours) & np.isnan(right))
            worst = float(np.where(same, 0, gaps).max(initial=worst))
    return worst


def tolerances_of(names: Sequence[str], given: Tolerance, default: float) -> list[float]:
    """For each output. A mapping may call one by its name or as `out0`, `out1`, ..."""
    by_name = dict(given) if isinstance(given, Mapping) else {} if given is None else {"*": given}
    for name, value in by_name.items():
        if name not in (*names, *(f"out{i}" for i in range(len(names))), "*"):
            raise InputError(f"there is no output {name!r}; the outputs are {', '.join(names)}")
        if not 0 < value < math.inf:
            raise InputError(f"a tolerance must be a number above 0, not {value}")
    rest = by_name.get("*", default)
    return [by_name.get(name, by_name.get(f"out{i}", rest)) for i, name in enumerate(names)]
