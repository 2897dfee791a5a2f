"""Searches for the fewest operators that must stay in fp32."""

import math
import time

from glfuse.base.minimize import minimize
from glfuse.checking.half_precision import Precisions, positions_of, with_readers
from glfuse.checking.report import KeepFp32
from glfuse.ir.kernel import Shader

_MOST_SECONDS = 15
_SECONDS_PER_HALVING = 3  # for a search that cannot come to its end anyway
_TRIALS_PER_HALVING = 2


def operators_to_keep(runs: Precisions) -> KeepFp32:
    suspects = list(dict.fromkeys(shader for shader, *_ in runs.stored()))
    start, trials, left = time.monotonic(), 0, len(suspects)

    def suffices(shaders: list[Shader]) -> bool:
        nonlocal trials, left
        trials += 1
        is_enough = not runs.keeping(shaders).errors()
        left = len(shaders) if is_enough else left
        return is_enough

    def must_stop() -> bool:
        return is_hopeless(time.monotonic() - start, trials, len(suspects), left)

    # Those that overflow or err by themselves often suffice, and spare most of the search.
    evident = [
        *(shader for shader, *_ in runs.overflows()),
        *(lossy.shader for lossy in runs.lossy()),
    ]
    likely = list(filter(set(with_readers(runs, evident)).__contains__, suspects))
    first = likely if likely and suffices(likely) else suspects
    kept, is_minimal = minimize(first, suffices, must_stop)
    return KeepFp32(tuple(positions_of(kept)), is_minimal)


def is_hopeless(seconds: float, trials: int, suspects: int, left: int) -> bool:
    """Out of time; or no longer halving, with no time for one trial of each that is left."""
    if seconds > _MOST_SECONDS:
        return True
    halvings = 1 + math.log2(max(suspects, 1) / max(left, 1))  # with the one that is being tried
    is_slow = seconds > _SECONDS_PER_HALVING * halvings and trials >= _TRIALS_PER_HALVING * halvings
    return is_slow and seconds + left * seconds / trials > _MOST_SECONDS
