"""How far rounding to float32 alone moves each tensor.

A tensor that is tiny because its terms cancel is mostly noise. One that is just small is not.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from glfuse.ir import xla
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude

_EPSILON = float(np.finfo(np.float32).eps)


def rounding_noise(
    graph: Graph[Operator], inputs: Sequence[Array], values: Values, rounds: bool = True
) -> dict[Tensor, float]:
    """The largest change in each float tensor when all of them are off in their last bit."""
    # A loop may count in floats, and would then never end.
    steering = {t for node in graph if isinstance(node.op, xla.Control) for t in node.inputs}
    exact = graph.upstream_of(steering)
    noise = {tensor: 0.0 for tensor, array in values.items() if array.dtype.kind == "f"}

    def shaken(sign: int, rng: np.random.Generator, tensor: Tensor, array: Array) -> Array:
        if tensor not in noise or tensor in exact:
            return array
        return np.asarray(array * (1 + sign * _EPSILON * rng.uniform(-1, 1, array.shape)))

    for sign in (1, -1):  # a clamp hides a change in one direction
        with np.errstate(all="ignore"):
            moved = evaluate(graph, inputs, rounds, partial(shaken, sign, np.random.default_rng(0)))
            noise = {t: max(n, largest_magnitude(moved[t] - values[t])) for t, n in noise.items()}
    return noise
