"""TopK against the sort that it replaces, and how a sort's time grows; each beside NumPy.

Run it from the repository's root: python -m benchmarks.xla
Every time is a whole call, upload and download included. It exits 1 if a ratio misses its goal.
"""

import statistics
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np

import glfuse
from glfuse.ir.layout import Array
from glfuse.runtime.opening import open_context

LENGTH, K, LEAST_GAIN = 32_768, 40, 5
SMALL, LARGE, MOST_GROWTH = 100_000, 1_000_000, 15

Run = Callable[[], Sequence[Array]]

_MODULE = """
HloModule benchmark
order {{
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  i = s32[] parameter(2)
  j = s32[] parameter(3)
  ROOT first = pred[] compare(a, b), direction={direction}, type=TOTALORDER
}}
ENTRY main {{
  x = f32[{n}] parameter(0)
  y = s32[{n}] {payload}
  sorted = (f32[{n}], s32[{n}]) sort(x, y), dimensions={{0}}, is_stable=true, to_apply=order
"""
_SLICES = """
  keys = f32[{n}] get-tuple-element(sorted), index=0
  places = s32[{n}] get-tuple-element(sorted), index=1
  best = f32[{k}] slice(keys), slice={{[0:{k}]}}
  where = s32[{k}] slice(places), slice={{[0:{k}]}}
  ROOT result = (f32[{k}], s32[{k}]) tuple(best, where)
"""


def top_k_runs(rng: np.random.Generator) -> dict[str, Run]:
    fields = {"n": LENGTH, "k": K, "direction": "GT", "payload": "iota(), iota_dimension=0"}
    text = (_MODULE + _SLICES + "}}").format(**fields).encode()
    rewritten, kept = glfuse.compile(text), glfuse.compile(text, switch_off=["topk_rewrite"])
    x = rng.standard_normal(LENGTH, np.float32)

    def by_sorting() -> list[Array]:
        order = np.argsort(-x, kind="stable")[:K]
        return [x[order], order]

    def by_partition() -> list[Array]:
        chosen = np.sort(np.argpartition(-x, K)[:K])
        order = chosen[np.argsort(-x[chosen], kind="stable")]
        return [x[order], order]

    return {
        "NumPy, stable argsort": by_sorting,
        "NumPy, argpartition": by_partition,
        "glfuse, sort and slices": lambda: kept(x),
        "glfuse, TopK": lambda: rewritten(x),
    }


def sort_runs(rng: np.random.Generator, n: int) -> dict[str, Run]:
    text = (_MODULE + "}}").format(n=n, direction="LT", payload="parameter(1)").encode()
    program = glfuse.compile(text)
    keys, values = rng.standard_normal(n, np.float32), rng.integers(0, 1 << 31, n, np.int32)

    def by_numpy() -> list[Array]:
        order = np.argsort(keys, kind="stable")
        return [keys[order], values[order]]

    return {f"NumPy, {n:,} pairs": by_numpy, f"glfuse, {n:,} pairs": lambda: program(keys, values)}


def checked(runs: dict[str, Run]) -> dict[str, Run]:
    """All must give the first one's answer. This also warms them up."""
    wanted = next(iter(runs.values()))()
    for name, run in runs.items():
        if not all(map(np.array_equal, run(), wanted)):
            sys.exit(f"{name} gives a wrong answer")
    return runs


def median_ms(runs: dict[str, Run], rounds: int) -> dict[str, float]:
    """They take turns, so that a busy machine slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    medians = {name: 1e3 * statistics.median(times) for name, times in seconds.items()}
    for name, ms in medians.items():
        print(f"  {name:28}{ms:9.2f} ms")
    return medians


def main() -> int:
    rng, renderer = np.random.default_rng(0), open_context().renderer
    print(f"{renderer.name}, {renderer.version}\nThe best {K} of {LENGTH:,}")
    ms = median_ms(checked(top_k_runs(rng)), 101)
    gain = ms["glfuse, sort and slices"] / ms["glfuse, TopK"]
    print(f"  TopK is {gain:.1f}x as fast as the sort (goal: {LEAST_GAIN}x or more)\nStable sort")
    ms = median_ms(checked(sort_runs(rng, SMALL)) | checked(sort_runs(rng, LARGE)), 21)
    growth = ms[f"glfuse, {LARGE:,} pairs"] / ms[f"glfuse, {SMALL:,} pairs"]
    print(f"  ten times the pairs take {growth:.1f}x the time (goal: {MOST_GROWTH}x or less)")
    return 0 if gain >= LEAST_GAIN and growth <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
