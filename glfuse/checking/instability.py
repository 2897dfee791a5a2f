"""Some models magnify the last bits of float32, so that no two engines can agree."""

from itertools import islice

import numpy as np

from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Excuses, Findings, hazard_at
from glfuse.faults.precision import FLOAT32_ROUNDING
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference.compare import largest_magnitude
from glfuse.reference.noise import deviations

_BITS = 6
_MOST_RUNS = 8


def excuse_as_unstable(expectation: Expectation, failing: Values, findings: Findings) -> Excuses:
    unstable = unstable_results(expectation, failing)
    for tensor in unstable:
        message = (
            f"{tensor.name!r} differs only in elements that the reference itself moves as far "
            "when its values are off in their last bits"
        )
        findings.add(hazard_at(expectation.graph, tensor, FLOAT32_ROUNDING, message), strikes=False)
    return dict.fromkeys(unstable, FLOAT32_ROUNDING)


def unstable_results(expectation: Expectation, results: Values) -> list[Tensor]:
    """Those that are off only in elements that the last bits of float32 move about as far."""
    if not isinstance(expectation.model, Model) or expectation.is_quantized or not results:
        return []
    right, excused = expectation.values, dict(results)
    with np.errstate(invalid="ignore"):
        gaps = {t: np.abs(values.astype(np.float64) - right[t]) for t, values in results.items()}

    def count_wrong(values: Array, tensor: Tensor) -> int:
        is_float = right[tensor].dtype.kind == "f"
        allowed = expectation.least_tolerance * largest_magnitude(right[tensor]) * is_float
        return int(np.sum(~np.isclose(values, right[tensor], 0, allowed, equal_nan=True)))

    watched = {tensor: right[tensor] for tensor in results}
    runs = deviations(expectation.graph, expectation.inputs, watched, _BITS, expectation.rounds)
    for number, run in enumerate(islice(runs, _MOST_RUNS), 1):
        for tensor, moves in run:
            if tensor in results:
                is_covered = (moves > 0) & (gaps[tensor] <= 2 * moves)
                excused[tensor] = np.where(is_covered, right[tensor], excused[tensor])
        failing = expectation.failing(excused)
        # The first pair of runs hardly touches a real fault, so that costs no more.
        halved = (2 * count_wrong(excused[t], t) <= count_wrong(results[t], t) for t in failing)
        if not failing or (number == 2 and not any(halved)):
            break
    return [tensor for tensor in results if tensor not in failing]
