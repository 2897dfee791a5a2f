"""Runs the reference with an engine's roundings, to learn how far they can move each value.

Each run rounds to other grids. As on a GPU, equal values get equal errors, and a weight has one
error wherever it is used.
"""

import math
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glfuse.ir import ops, xla
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array, Shape
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import LEAST_NORMAL_HALF, Tensor
from glfuse.reference import evaluate, evaluate_operator
from glfuse.reference.compare import largest_magnitude
from glfuse.reference.kinds import function_of, is_exact, only_moves, steering_tensors, terms_of
from glfuse.reference.rounding import as_held_by

_DOUBLE_BITS = 53
_HALF_BITS = 11
_TERMS_PER_ROUNDING = 4  # a GPU sums four lanes at a time
_WINOGRAD_CHANNELS = 64  # from so many on, engines may take that method for a 3x3 window
_WINOGRAD_BITS = 1  # that it loses beyond a plain sum
_HYBRID_STEPS = 127  # from zero to the largest input, where a layer quantizes that on the fly
_SHARE_UNROUNDED = 0.25  # an engine that computes in floats may leave a rounding to steps out
_DITHER = 0.35  # of a step: an integer kernel rounds twice, so a value near a tie can go either way
_DITHER_RATE = 1e3
_BLOCK = 1 << 14  # elements, so that the steps of a rounding stay in the cache

# Their results are as exact as the format allows.
_CORRECTLY_ROUNDED = {"add", "subtract", "mul", "square", "squared_diff", "cast"}
# Kernels compute these as a difference of numbers near 1, so their error does not shrink near 0.
_THROUGH_ONE = {"elu", "erf", "expm1", "gelu", "gelu_tanh", "hard_swish", "log", "log1p", "tanh"}
_TWINS = {"gelu": "gelu_tanh", "gelu_tanh": "gelu"}  # a kernel may take one for the other
_WAVES = {"sin", "cos"}
_WAVE_BITS = 11  # all that Vulkan promises of them


@dataclass(frozen=True)
class Arithmetic:
    """It is a little coarser than the format, so that a few runs show what rare roundings do."""

    bits: int
    least: float = 0  # a smaller value may be flushed to zero
    approximates: bool = True  # kernels take the short cuts that GPUs are known for


HALF = Arithmetic(9, LEAST_NORMAL_HALF)
SINGLE = Arithmetic(19)
CAREFUL_SINGLE = Arithmetic(20, approximates=False)


@dataclass(frozen=True)
class Roundings:
    """Where a model rounds, beyond what its graph shows."""

    hybrid: Collection[Operator]  # layers that quantize their float input
    folded: Mapping[Tensor, float]  # constants that are computed, beside numbers of this size
    finer: int  # a quantized tensor has so many times its own steps


def noisy_run(
    graph: Graph[Operator],
    inputs: Sequence[Array],
    arithmetic: Arithmetic,
    roundings: Roundings,
    seed: int,
    wanted: Container[Tensor],
) -> dict[Tensor, Array]:
    """The outputs and the `wanted` tensors."""
    exact = steering_tensors(graph)
    # Only every other run flushes, since a flushed epsilon can make NaN of all that follows.
    least = arithmetic.least if seed % 2 else 0
    run = _Run(replace(arithmetic, least=least), np.random.default_rng(seed), roundings)

    def step(node: Operator, operands: Sequence[Array], rounds: bool) -> list[Array]:
        if any(tensor in exact for tensor in node.outputs):
            return evaluate_operator(node, operands, rounds)
        return run.results_of(node, operands)

    def stored(tensor: Tensor, values: Array) -> Array:
        is_narrowed = arithmetic.bits <= _HALF_BITS and tensor in graph.inputs
        return run.rounded(values) if is_narrowed and tensor not in exact else values

    with np.errstate(all="ignore"):
        return evaluate(graph, inputs, roundings.finer == 1, stored, wanted, step)


@dataclass(frozen=True)
class _Run:
    arithmetic: Arithmetic
    rng: np.random.Generator
    roundings: Roundings

    def results_of(self, node: Operator, operands: Sequence[Array]) -> list[Array]:
        operands = list(map(self._as_computed, node.inputs, operands))
        if not only_moves(node.op):
            pairs = zip(node.inputs, operands, strict=True)
            operands = [x if tensor.data is None else self.rounded(x) for tensor, x in pairs]
        if is_exact(node.op) or isinstance(node.op, ops.Foreign | xla.Control):
            results = evaluate_operator(node, operands, rounds=False)
        elif terms := terms_of(node):
            results = [self._summed(node, operands, terms)]
        else:
            node = self._as_a_kernel_may(node)
            results = [self._mapped(node, x) for x in evaluate_operator(node, operands, False)]
        pairs = zip(node.outputs, results, strict=True)
        return [self._quantized(node, tensor, x) for tensor, x in pairs]

    def _as_computed(self, tensor: Tensor, values: Array) -> Array:
        size = self.roundings.folded.get(tensor)
        if size is None or _is_whole(values):
            return values
        return self._rounded_beside(self.rounded(values, self.arithmetic.bits - 1), size)

    def _as_a_kernel_may(self, node: Operator) -> Operator:
        twin = _TWINS.get(function_of(node.op) or "")
        is_taken = twin and self.arithmetic.approximates and self.rng.random() < 0.5
        return replace(node, op=ops.Elementwise(twin)) if twin and is_taken else node

    def _summed(self, node: Operator, operands: Sequence[Array], terms: int) -> Array:
        """Every partial sum is rounded. Coarser terms and a coarser result stand for that."""
        op = node.op
        weights = [op.weights] if isinstance(op, ops.Weighted) else []
        if all(map(_is_whole, (*operands, *weights))) and not isinstance(op, ops.Resize):
            return self.rounded(evaluate_operator(node, operands, rounds=False)[0])
        lost = round(math.log2(max(terms / _TERMS_PER_ROUNDING, 1)) / 2)
        bits = max(self.arithmetic.bits - lost, 2)
        first, *others = operands
        if node in self.roundings.hybrid:
            first = self._quantized_on_the_fly(first)
        if isinstance(op, ops.Weighted):
            bias = None if op.bias is None else self.rounded(op.bias)
            node = replace(node, op=replace(op, weights=self.rounded(op.weights), bias=bias))
        coarse = self.rounded(first, bits, spares_exact=False)
        result = evaluate_operator(node, [coarse, *others], rounds=False)[0]
        if self.arithmetic.approximates and _mixes_neighbours(node):
            kept = max(bits - _WINOGRAD_BITS, 2) if _suits_winograd(op) else self.arithmetic.bits
            result = self._rounded_beside(result, _channel_magnitudes(result), kept)
            if not isinstance(op, ops.Convolution):
                result = self._misplaced(result, first.shape)
        return self.rounded(result, bits, spares_exact=False)

    def _misplaced(self, image: Array, source: Shape) -> Array:
        """Coordinates are rounded too, and the larger the image, the coarser their fractions."""
        for axis in (1, 2):
            if image.shape[axis] > 1:
                pixels = max(image.shape[axis], source[axis]) * 2.0 ** -(self.arithmetic.bits + 1)
                slope = np.nan_to_num(np.gradient(image, axis=axis), posinf=0, neginf=0)
                image = image + slope * pixels * self.rng.uniform(-1, 1, image.shape)
        return image

    def _mapped(self, node: Operator, result: Array) -> Array:
        function = function_of(node.op)
        is_logarithm = isinstance(node.op, ops.Softmax) and node.op.logarithm
        if self.arithmetic.approximates and function in _WAVES:
            result = self._rounded_beside(result, 1, min(self.arithmetic.bits, _WAVE_BITS))
        elif self.arithmetic.approximates and (function in _THROUGH_ONE or is_logarithm):
            result = self._rounded_beside(result, 1)
        return self.rounded(result, spares_exact=function in _CORRECTLY_ROUNDED)

    def _quantized(self, node: Operator, tensor: Tensor, values: Array) -> Array:
        grid = tensor.quantization
        keeps_steps = is_exact(node.op) and all(
            x.quantization == grid for x in node.inputs if x.value_dtype.kind == "f"
        )
        if grid is None or keeps_steps:
            return values
        step = grid.scale / self.roundings.finer
        if self.rng.random() < _SHARE_UNROUNDED:
            return as_held_by(values, tensor, node.op, rounds=False)
        # A function of the value, so that equal values still round alike.
        dither = _DITHER * np.sin(values / step * _DITHER_RATE * (1 + self.rng.random()))
        moved = np.rint(values / step + np.nan_to_num(dither)) * step
        return as_held_by(moved, tensor, node.op, rounds=False)

    def _quantized_on_the_fly(self, values: Array) -> Array:
        """Kernels differ in their steps: with a zero point, a ReLU's values get twice as many."""
        step = largest_magnitude(values) / _HYBRID_STEPS * 2 ** self.rng.uniform(-1, 1)
        return np.rint(values / step) * step if step else values

    def _rounded_beside(self, values: Array, other: Array | float, bits: int = 0) -> Array:
        """With the error that they would get in a sum with numbers of the `other` size."""
        if values.dtype.kind != "f":
            return values
        return np.asarray(self.rounded(values + other, bits, spares_exact=False) - other)

    def rounded(self, values: Array, bits: int = 0, spares_exact: bool = True) -> Array:
        """With `spares_exact`, what a half float holds stays as it is, such as a mask's 1."""
        if values.dtype.kind != "f":
            return values
        dropped = np.uint64(1 << (_DOUBLE_BITS - (bits or self.arithmetic.bits)))
        beyond_half = np.uint64((1 << (_DOUBLE_BITS - _HALF_BITS)) - 1)
        stretch = 1 + self.rng.random()  # it shifts the grid
        flat, result = np.asarray(values).reshape(-1), np.empty(values.size)
        for start in range(0, values.size, _BLOCK):
            given = flat[start : start + _BLOCK].astype(np.float64, copy=False)
            block = np.multiply(given, stretch, out=result[start : start + _BLOCK])
            words = block.view(np.uint64)
            words += dropped >> 1
            words &= ~(dropped - 1)
            block *= 1 / stretch
            if spares_exact:
                np.copyto(block, given, where=(given.view(np.uint64) & beyond_half) == 0)
            if self.arithmetic.least:
                block *= np.abs(given) >= self.arithmetic.least
        return result.reshape(values.shape)


def _is_whole(values: Array) -> bool:
    """A sum of whole numbers is exact, so it keeps a mask a mask."""
    values = np.asarray(values)
    return all(np.array_equal(x, np.rint(x)) for x in (values.flat[:_BLOCK], values))


def _mixes_neighbours(node: Operator) -> bool:
    """Winograd's method, and a place that is a little off, let other pixels' errors in."""
    if isinstance(node.op, ops.Convolution):
        return node.op.window.taps > 1
    return isinstance(node.op, ops.Resize | ops.Resample | ops.TransformTensor)


def _suits_winograd(op: ops.Op) -> bool:
    if not isinstance(op, ops.Convolution):
        return False
    is_dense_3x3 = op.window.size == (3, 3) and op.window.stride == (1, 1)
    channels: int = min(op.weights.shape[::3])
    return is_dense_3x3 and channels >= _WINOGRAD_CHANNELS


def _channel_magnitudes(values: Array) -> Array:
    pixels = np.abs(values.reshape(-1, values.shape[-1]))
    return np.asarray(np.nan_to_num(pixels.sum(0) / max(len(pixels), 1), posinf=0))
