"""How far the roundings of float32 alone can move a model's values.

A tensor that is tiny because its terms cancel is mostly noise, and a FLOOR turns the last bit into
a whole unit. A tensor that is just small has no such excuse.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np

from glfuse.ir import xla
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate

_EPSILON = float(np.finfo(np.float32).eps)


def deviations(
    graph: Graph[Operator], inputs: Sequence[Array], values: Values, bits: int, rounds: bool
) -> Iterator[Iterator[tuple[Tensor, Array]]]:
    """Run after run: how far each element moves when every float is off in its last `bits`.

    Runs come in pairs of opposite signs, since a clamp or a step hides a change in one direction.
    """
    # A loop may count in floats, and would then never end.
    steering = {t for node in graph if isinstance(node.op, xla.Control) for t in node.inputs}
    exact = graph.upstream_of(steering)

    def shaken(share: float, rng: np.random.Generator, tensor: Tensor, array: Array) -> Array:
        if array.dtype.kind != "f" or tensor in exact:
            return array
        return np.asarray(array * (1 + share * rng.uniform(-1, 1, array.shape)))

    for run in count():
        share = (-1) ** run * _EPSILON * 2 ** (bits - 1)
        shake = partial(shaken, share, np.random.default_rng(run // 2))
        with np.errstate(all="ignore"):
            moved = evaluate(graph, inputs, rounds, shake, keeps=values)
        yield ((tensor, _distance(moved[tensor], right)) for tensor, right in values.items())


def _distance(moved: Array, right: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(moved.astype(np.float64) - right), nan=0, posinf=0)
