"""Runs the reference within the range of a half float, but with all the digits of a double.

A run on an engine shows the digits that halves lose. It need not show what happens at the ends of
their range, since each GPU may treat those in its own way.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import LARGEST_HALF, LEAST_NORMAL_HALF, Tensor
from glfuse.reference import evaluate, evaluate_operator
from glfuse.reference.compare import blocks_of, largest_magnitude
from glfuse.reference.kinds import only_moves, steering_tensors

FAINT_INPUT = 64 * LEAST_NORMAL_HALF  # if none of its values is larger, many do not fit a half
_FAINT_PRODUCT = 4 * LEAST_NORMAL_HALF
_LEAST_HALF = 2.0**-24
_MOST_SAMPLED = 1 << 12

WEIGHTS, PRODUCTS = "weights", "products"


@dataclass(frozen=True)
class Halves:
    """The parts of a model that one engine holds in half floats."""

    results: frozenset[Tensor]
    operands: frozenset[tuple[Operator, Tensor]]  # that no operator on the GPU writes
    layers: frozenset[Operator]  # by their weights
    sums: frozenset[Operator]  # whose products and partial sums are halves too
    # What is folded into a layer's weights before they become halves. The sets imply it.
    factors: Mapping[Operator, Array] = field(default_factory=dict, compare=False)


class Escape(NamedTuple):
    """Values that lie outside the normal range."""

    place: int  # in the order of the run
    node: Operator
    what: Tensor | str
    largest: float
    least: float  # of those that are not zero

    @property
    def is_grave(self) -> bool:
        """Whether it is more than the faintest values of a tensor that is otherwise in range."""
        return not FAINT_INPUT <= self.largest <= LARGEST_HALF


class Confined(NamedTuple):
    values: dict[Tensor, Array]
    escapes: list[Escape]


def confined_run(
    graph: Graph[Operator],
    inputs: Sequence[Array],
    halves: Halves,
    flushes: bool,
    wanted: Collection[Tensor] = (),
    rounds: bool = True,
    last_place: float = math.inf,
) -> Confined:
    """Large values become infinite. Small ones lose bits, or with `flushes` become zero.

    After the `last_place`, the run is exact.
    """
    run = _Run(graph, halves, flushes, last_place, steering_tensors(graph))
    with np.errstate(all="ignore"):
        values = evaluate(graph, inputs, rounds, keeps=wanted, step=run.step)
    return Confined(values, run.escapes)


@dataclass
class _Run:
    graph: Graph[Operator]
    halves: Halves
    flushes: bool
    last_place: float
    exact: Collection[object]
    escapes: list[Escape] = field(default_factory=list)
    _place: int = 0

    def step(self, node: Operator, operands: Sequence[Array], rounds: bool) -> list[Array]:
        if any(tensor in self.exact for tensor in node.outputs):
            return evaluate_operator(node, operands, rounds)
        operands = [self._read(node, *pair) for pair in zip(node.inputs, operands, strict=True)]
        computed = self._with_half_weights(node) if node in self.halves.layers else node
        results = evaluate_operator(computed, operands, rounds)
        if self.flushes and node in self.halves.sums:
            results = [self._less_faint_products(node, computed, operands, *results)]
        if only_moves(node.op):
            return results
        pairs = zip(node.outputs, results, strict=True)
        return [self._held(node, t, x) if t in self.halves.results else x for t, x in pairs]

    def _is_next_confined(self) -> bool:
        self._place += 1
        return self._place <= self.last_place

    def _read(self, node: Operator, tensor: Tensor, values: Array) -> Array:
        if (node, tensor) not in self.halves.operands:
            return values
        # An input is only converted, and no form of the model could keep it from being flushed.
        return self._held(node, tensor, values, may_flush=tensor not in self.graph.inputs)

    def _held(
        self, node: Operator, what: Tensor | str, values: Array, may_flush: bool = True
    ) -> Array:
        if not self._is_next_confined():
            return values
        largest, least = _extremes(values)
        if largest <= LARGEST_HALF and least >= LEAST_NORMAL_HALF:
            return values
        self.escapes.append(Escape(self._place, node, what, largest, least))
        held = np.array(values, order="C")
        for block in blocks_of(held):
            if least < LEAST_NORMAL_HALF:
                _fade(block, self.flushes and may_flush)
            if largest > LARGEST_HALF:
                is_large = np.abs(block) > LARGEST_HALF
                block[is_large] = block[is_large].astype(np.float16)
        return held

    def _with_half_weights(self, node: Operator) -> Operator:
        op = node.op
        assert isinstance(op, ops.Weighted)
        if (factors := self.halves.factors.get(node)) is None:
            weights = self._held(node, WEIGHTS, np.asarray(op.weights))
            bias = None if op.bias is None else self._held(node, WEIGHTS, op.bias)
        else:
            folded = self._held(node, WEIGHTS, np.asarray(op.weights) * factors)
            weights, bias = folded / np.where(factors == 0, 1, factors), op.bias
        return replace(node, op=replace(op, weights=weights, bias=bias))

    def _less_faint_products(
        self, node: Operator, computed: Operator, operands: Sequence[Array], result: Array
    ) -> Array:
        """It is tried only where a typical product is faint, since it takes many evaluations."""
        op, x = computed.op, operands[0]
        weights = np.asarray(op.weights) if isinstance(op, ops.Weighted) else operands[1]
        typical = _typical(x) * _typical(weights)
        if not (self._is_next_confined() and 0 < typical < _FAINT_PRODUCT):
            return result
        self.escapes.append(Escape(self._place, node, PRODUCTS, typical, typical))
        # The products of each binade of x with the weights that are surely too small for it.
        exponents = np.frexp(x)[1]
        for exponent in np.unique(exponents[(x != 0) & (exponents < 0)]).tolist():
            faint = np.where(np.abs(weights) * 2.0**exponent <= LEAST_NORMAL_HALF, weights, 0)
            if faint.any():
                result = result - _product(computed, np.where(exponents == exponent, x, 0), faint)
        return result


def _extremes(values: Array) -> tuple[float, float]:
    """The largest finite magnitude, and the least that is not zero."""
    largest, least = 0.0, math.inf
    for block in blocks_of(values):
        magnitudes = np.abs(block, dtype=np.float64)
        low, high = float(magnitudes.min()), float(magnitudes.max())
        if not low > 0:
            low = float(np.where(magnitudes > 0, magnitudes, np.inf).min())
        largest = max(largest, high if high < math.inf else largest_magnitude(magnitudes))
        least = min(least, low)
    return largest, least


def _fade(values: Array, flushes: bool) -> None:
    """In place: what lies below the normal range becomes zero, or else a subnormal."""
    is_small = np.abs(values) < LEAST_NORMAL_HALF
    faded = 0 if flushes else np.rint(values / _LEAST_HALF) * _LEAST_HALF
    np.putmask(values, is_small, faded)


def _typical(values: Array) -> float:
    """The root mean square of those that are not zero."""
    some = values.flat[:: values.size // _MOST_SAMPLED | 1]
    return math.sqrt(float(np.vdot(some, some)) / max(int(np.count_nonzero(some)), 1))


def _product(node: Operator, x: Array, weights: Array) -> Array:
    if not isinstance(node.op, ops.Weighted):
        return evaluate_operator(node, [x, weights], rounds=False)[0]
    layer = replace(node.op, weights=weights, bias=None, integer_sum=None)
    return evaluate_operator(replace(node, op=layer), [x], rounds=False)[0]
