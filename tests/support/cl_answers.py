"""The models that the real OpenCL back end has answered. `benchmarks.opencl` records them."""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.opencl_graphs import opencl_model
from glfuse.selftest.cases import CASES
from tests.support.cl_patterns import PATTERNS
from tests.support.quirks import sketched

RECORD = Path(__file__).parents[1] / "data" / "opencl.json"
_SPOTS = 6


def long_sum(s):
    """Its terms fit a half, and so does its result, but not the sum of the first half."""
    x, signs = s.input((1, 1, 2, 64)), np.repeat([1.0, -1.0], 32)
    s.inputs[-1] = np.float32(np.round(s.inputs[-1]) * 8 + 4000 + 200 * signs)
    operands = [x, s.builder.constant(np.tile(signs, (4, 1, 1, 1))), s.constant((4,))]
    return s.op("CONV_2D", operands, (1, 1, 2, 4), "Conv2D", strideH=1, strideW=1)


FAULTY, RIGHT = (
    {
        f"{code}-{word}-{number}": partial(sketched, draw)
        for code, sides in PATTERNS.items()
        for number, draw in enumerate(sides[side])
    }
    for side, word in enumerate(("faulty", "right"))
)
RANDOM = {f"seed-{seed}": partial(opencl_model, seed) for seed in range(120)}
MODELS = {**FAULTY, **RIGHT, **RANDOM, **CASES}
IN_HALVES = {f"long_sum-{precision}": precision for precision in ("fp16", "mixed")}


def spots(outputs):
    """A few values from all over each output stand for it."""
    flat = (np.ravel(output) for output in outputs)
    return [float(str(x[n])) for x in flat for n in np.linspace(0, x.size - 1, _SPOTS, dtype=int)]


@cache
def recorded():
    return json.loads(RECORD.read_text())
