"""Seeded random graphs of what ML Drift accepts and the GL delegate does not.

Beside the steps of the tests' random graphs, these have batches, ranks 2 to 4, transposes,
reductions on any axis, SPLIT, comparisons, matrix products, normalizations, and quantized weights.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count

import numpy as np

from glfuse import reference
from glfuse.selftest.builder import Ref, options
from glfuse.selftest.case import Case
from tests.support import normalizations
from tests.support import random_steps as steps
from tests.support.random_steps import Draft

Step = Callable[[Draft, Ref], Ref | None]

_LARGEST, _SMALLEST = 30, 0.05
_MOST_ELEMENTS = 4096
_BINARY = ("ADD", "ADD", "MUL", "MUL", "SUB", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
_COMPARISONS = ("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOT_EQUAL")

STEPS: dict[Step, float] = {}


def registering(steps: dict[Step, float], weight: float) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        steps[function] = weight
        return function

    return register


step = partial(registering, STEPS)


def any_axis(draft: Draft, x: Ref) -> int:
    return int(draft.rng.integers(len(x.shape)))


def _with_size(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _binary(draft: Draft, a: Ref, b: Ref) -> Ref:
    name, operands = draft.pick(_BINARY), [a, b][:: draft.pick([1, 1, -1])]
    return draft.op(name, operands, np.broadcast_shapes(a.shape, b.shape), steps._BINARY[name])


def _smaller(draft: Draft, x: Ref) -> tuple[int, ...]:
    """A shape that broadcasts to that of `x`."""
    shape = tuple(size if draft.chance(0.5) else 1 for size in x.shape)
    return shape[draft.pick([0, 0, 0, 1, len(shape) - 1]) :]


@step(30)
def on_a_map(draft: Draft, x: Ref) -> Ref | None:
    """One of the tests' own steps."""
    if len(x.shape) != 4 or x.shape[0] != 1:
        return None
    weights = np.array(list(steps.STEPS.values()), float)
    return list(steps.STEPS)[draft.rng.choice(len(weights), p=weights / weights.sum())](draft, x)


@step(8)
def unary(draft: Draft, x: Ref) -> Ref:
    if draft.chance(0.2):
        return draft.op(draft.pick(["LOG", "SQRT", "RSQRT"]), [draft.positive(x)])
    return draft.op(draft.pick([*steps._UNARY, "RELU", "RELU6", "GELU"]), [x])


@step(5)
def with_a_tensor(draft: Draft, x: Ref) -> Ref:
    if draft.chance(0.6):
        known = [other for other in draft.maps if other.shape == x.shape]
        return _binary(draft, x, draft.pick(known))
    return _binary(draft, x, draft.new_input(_smaller(draft, x)))


@step(5)
def with_a_constant(draft: Draft, x: Ref) -> Ref:
    return _binary(draft, x, draft.constant(_smaller(draft, x), 0.5, 1.5))


@step(5)
def transpose(draft: Draft, x: Ref) -> Ref:
    order = draft.rng.permutation(len(x.shape)).tolist()
    return draft.op("TRANSPOSE", [x, draft.integers(order)], [x.shape[axis] for axis in order])


@step(6)
def reduction(draft: Draft, x: Ref) -> Ref:
    name = draft.pick(["MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"])
    axes = sorted({any_axis(draft, x) for _ in range(draft.pick([1, 1, 2]))})
    keeps = draft.chance(0.6) or len(axes) >= len(x.shape)
    sizes = enumerate(x.shape)
    shape = [1 if axis in axes else size for axis, size in sizes if keeps or axis not in axes]
    reduced = draft.op(name, [x, draft.integers(axes)], shape, "Reducer", keepDims=keeps)
    return _binary(draft, x, reduced) if keeps and draft.chance(0.4) else reduced


@step(5)
def split(draft: Draft, x: Ref) -> Ref | None:
    axis = any_axis(draft, x)
    if x.shape[axis] < 2:
        return None
    ways = draft.pick([n for n in (2, 3, x.shape[axis]) if x.shape[axis] % n == 0][:2])
    if ways > 4:
        return None
    shape = _with_size(x.shape, axis, x.shape[axis] // ways)
    pieces = [draft.builder.tensor(shape) for _ in range(ways)]
    table = options("Split", numSplits=ways)
    draft.builder.operator("SPLIT", [draft.integers(axis), x], pieces, table)
    draft.maps += pieces
    a, b = (pieces[n] for n in draft.rng.permutation(ways)[:2])
    if draft.chance(0.3):
        return _joined(draft, [a, b], any_axis(draft, x))
    return _binary(draft, unary(draft, a) if draft.chance(0.4) else a, b)


def _joined(draft: Draft, pieces: list[Ref], axis: int) -> Ref:
    shape = _with_size(pieces[0].shape, axis, sum(piece.shape[axis] for piece in pieces))
    return draft.op("CONCATENATION", pieces, shape, "Concatenation", axis=axis)


@step(3)
def concatenation(draft: Draft, x: Ref) -> Ref:
    return _joined(draft, [x, unary(draft, x)], any_axis(draft, x))


@step(4)
def comparison(draft: Draft, x: Ref) -> Ref:
    other = draft.constant(()) if draft.chance(0.5) else draft.new_input(x.shape)
    mask = draft.builder.op(draft.pick(_COMPARISONS), [x, other], dtype="bool")
    if draft.chance(0.5):
        return _binary(draft, x, draft.builder.op("CAST", [mask], dtype="float32"))
    fill = draft.constant(draft.pick([(), x.shape])) if draft.chance(0.5) else unary(draft, x)
    return draft.op("SELECT_V2", [mask, x, fill], x.shape)


@step(6)
def matrix_product(draft: Draft, x: Ref) -> Ref | None:
    if len(x.shape) < 2:
        return None
    left, right = draft.chance(0.2), draft.chance(0.3)
    (rows, depth), columns = x.shape[-2:][:: -1 if left else 1], draft.channels()
    if draft.chance(0.1):
        other, right, columns = x, not left, rows
    else:
        shape = (depth, columns)[:: -1 if right else 1]
        shape = draft.pick([shape, (*x.shape[:-2], *shape)])
        other = draft.weights(shape, depth) if draft.chance(0.5) else draft.new_input(shape)
    result = (*x.shape[:-2], rows, columns)
    return draft.op("BATCH_MATMUL", [x, other], result, "BatchMatMul", adjX=left, adjY=right)


def _weights(draft: Draft, shape: tuple[int, ...], terms: int, is_grouped: bool = False) -> Ref:
    """In float32, in float16, or in int8 with one scale or one for each channel."""
    kind, builder = draft.pick(["float", "half", "int8", "channels"]), draft.builder
    if kind == "float":
        return draft.weights(shape, terms)
    values = draft.rng.uniform(-1, 1, shape)
    if kind == "half":
        stored = builder.constant(values * np.sqrt(3 / terms), "float16")
        return builder.op("DEQUANTIZE", [stored], dtype="float32", version=3)
    # LiteRT refuses a grouped convolution with a single scale.
    scales = draft.rng.uniform(0.7, 1.3, shape[0] if kind == "channels" or is_grouped else 1)
    grid = scales * np.sqrt(3 / terms) / 127, np.zeros(len(scales), int), 0
    return builder.constant(np.rint(values * 127), "int8", quantization=grid)


@step(6)
def dense(draft: Draft, x: Ref) -> Ref:
    channels, depth = draft.channels(), x.shape[-1]
    keeps = draft.chance(0.7)
    if not keeps and draft.chance(0.3):
        depth = int(np.prod(x.shape[1:])) if len(x.shape) > 1 else depth
    rows = x.shape[:-1] if keeps else (int(np.prod(x.shape)) // depth,)
    shape = channels, depth
    weights = draft.new_input(shape) if draft.chance(0.1) else _weights(draft, shape, depth)
    operands = [x, weights, draft.constant((channels,))]
    return draft.op(
        "FULLY_CONNECTED", operands, (*rows, channels), "FullyConnected", keepNumDims=keeps
    )


@step(8)
def convolution(draft: Draft, x: Ref) -> Ref | None:
    if len(x.shape) != 4:
        return None
    size, strides = draft.pick([1, 3]), [draft.pick([1, 1, 2]) for _ in range(2)]
    groups = draft.pick([1, *(n for n in range(1, 5) if x.shape[3] % n == 0)])
    channels, depth = groups * -(-draft.channels() // groups), x.shape[3] // groups
    weights = _weights(draft, (channels, size, size, depth), size * size * depth, groups > 1)
    sides = (-(-side // stride) for side, stride in zip(x.shape[1:3], strides, strict=True))
    operands, shape = [x, weights, draft.constant((channels,))], (x.shape[0], *sides, channels)
    return draft.op("CONV_2D", operands, shape, "Conv2D", strideH=strides[0], strideW=strides[1])


@step(4)
def normalization(draft: Draft, x: Ref) -> Ref | None:
    """In any spelling, or something that only resembles one. Later steps may read its insides."""
    axis = -1 if draft.chance(0.8) else any_axis(draft, x)
    if x.shape[axis] < 3:  # the spread of so few values is often too small to divide by
        return None
    other = draft.partner(x, x.shape) if draft.chance(0.2) else None
    if draft.chance(0.5):
        tensors = normalizations.centring(draft, x, other, axis, draft.pick(["SQUARE", "MUL"]))
    elif draft.chance(0.5):
        tensors = normalizations.folding(draft, x, other, axis)
    else:
        gain = draft.pick([1.0, 1.0, 1.5])
        tensors = normalizations.from_moments(draft, x, axis, draft.chance(0.2), gain)
    draft.maps += [tensors["mean"], tensors["variance"]]
    return tensors["result"]


@step(4)
def reshape(draft: Draft, x: Ref) -> Ref:
    factors, rest = [], int(np.prod(x.shape))
    for _ in range(draft.pick([1, 2, 3])):
        factors.append(draft.pick([n for n in range(1, 9) if rest % n == 0]))
        rest //= factors[-1]
    shape = [*factors, rest]
    return draft.op("RESHAPE", [x, draft.integers(shape)], shape)


@step(3)
def pad(draft: Draft, x: Ref) -> Ref:
    amounts = draft.rng.integers(0, 3, (len(x.shape), 2)) * (
        draft.rng.random((len(x.shape), 1)) < 0.4
    )
    return draft.op("PAD", [x, draft.integers(amounts)], x.shape + amounts.sum(1))


@step(3)
def cut(draft: Draft, x: Ref) -> Ref:
    starts = [int(draft.rng.integers(size)) * draft.chance(0.5) for size in x.shape]
    sizes = [size - start for size, start in zip(x.shape, starts, strict=True)]
    return draft.op("SLICE", [x, draft.integers(starts), draft.integers(sizes)], sizes)


@step(2)
def along_an_axis(draft: Draft, x: Ref) -> Ref:
    axis = any_axis(draft, x) - len(x.shape) * draft.chance(0.2)
    if draft.chance(0.5):
        return draft.op("REVERSE_V2", [x, draft.integers([axis])])
    flags = {"exclusive": draft.chance(0.2), "reverse": draft.chance(0.2)}
    return draft.op("CUMSUM", [x, draft.integers(axis)], kind="Cumsum", **flags)


@step(3)
def softmax(draft: Draft, x: Ref) -> Ref:
    return draft.op("SOFTMAX", [x], kind="Softmax", beta=1.0)


def drift_model(seed: int, choices: Mapping[Step, float] = STEPS) -> Case:
    """3 to about 20 operators, in which every tensor's largest value is of order 1."""
    generators = (np.random.default_rng([seed, attempt]) for attempt in count())
    return next(filter(_is_usable, (candidate(rng, choices) for rng in generators)))


def _is_usable(case: Case) -> bool:
    values = reference.evaluate(case.model().graph, case.inputs).values()
    floats = (x for x in values if x.dtype.kind == "f")
    return all(x.size <= _MOST_ELEMENTS and _SMALLEST < np.abs(x).max() < _LARGEST for x in floats)


def candidate(rng: np.random.Generator, choices: Mapping[Step, float]) -> Case:
    draft, weights = Draft(rng), np.array(list(choices.values()), float)
    sides = rng.integers(1, 8, draft.pick([0, 1, 2, 2, 2])).tolist()
    draft.maps.append(draft.new_input((draft.pick([1, 1, 1, 2, 3]), *sides, draft.channels())))
    operators, length = draft.builder.graph.operators, rng.integers(3, 12)
    while len(operators) < length:
        x = draft.maps[-1] if draft.chance(0.75) else draft.pick(draft.maps)
        chosen = list(choices)[rng.choice(len(weights), p=weights / weights.sum())]
        if (result := chosen(draft, x)) is not None:
            draft.maps.append(result)
    read = {index for operator in operators for index in operator.inputs}
    computed = [x for x in dict.fromkeys(draft.maps) if x.index not in draft.builder.graph.inputs]
    outputs = [x for x in computed if x.index not in read or draft.chance(0.05)]
    return Case(draft.builder.build(*outputs), draft.inputs)
