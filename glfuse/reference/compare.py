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


def largest_magnitude(values: Array) -> float:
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
    with np.errstate(all="ignore"):
        # What float32 cannot hold is infinite on the CPU too.
        same = (actual == expected.astype(np.float32)) | (np.isnan(actual) & np.isnan(expected))
        gaps = np.abs(actual.astype(np.float64) - expected)
    worst = float(gaps.max(initial=0, where=~same)) - slack
    if worst <= 0:
        return 0.0
    scale = max(largest_magnitude(expected), floor)
    return worst / scale if scale and math.isfinite(worst) else math.inf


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
