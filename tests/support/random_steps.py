"""The steps that grow a random graph. Each takes a map and returns a new one, or None to pass."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.selftest.builder import ModelBuilder, options

MAX_SIDE, MAX_CHANNELS, MAX_INPUTS = 16, 32, 5

STEPS = {}  # each with how often it is drawn


class Draft:
    """A graph being grown. `maps` are the batch-1, rank-4 tensors that later steps may read."""

    def __init__(self, rng):
        self.rng, self.builder = rng, ModelBuilder()
        self.inputs, self.maps = [], []

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def channels(self):
        return self.pick([1, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 12])

    def activation(self):
        kinds = schema.ActivationFunctionType
        return self.pick([kinds.NONE] * 6 + [kinds.RELU, kinds.RELU6, kinds.RELU_N1_TO_1])

    def new_input(self, shape):
        self.inputs.append(self.rng.uniform(-1.5, 1.5, shape).astype(np.float32))
        return self.builder.input(shape)

    def constant(self, shape, low=-1.0, high=1.0):
        return self.builder.constant(self.rng.uniform(low, high, shape))

    def weights(self, shape, terms):
        limit = math.sqrt(3 / terms)
        return self.constant(shape, -limit, limit)

    def integers(self, values):
        return self.builder.constant(values, "int32")

    def op(self, name, inputs, shape=None, kind=None, **fields):
        return self.builder.op(name, inputs, shape, kind and options(kind, **fields), "float32")

    def partner(self, x, shape):
        """Another map of this shape: one that exists, a new input, or a function of either."""
        known = [other for other in self.maps if other.shape == shape and other != x]
        if known and (self.chance(0.75) or len(self.inputs) >= MAX_INPUTS):
            other = self.pick(known)
        else:
            other = self.new_input(shape)
            self.maps.append(other)
        return unary(self, other) if self.chance(0.35) else other

    def positive(self, x):
        """A map that stays away from zero."""
        folded = self.op(self.pick(["ABS", "LOGISTIC"]), [x])
        return self.op("ADD", [folded, self.constant((), 0.5, 1)], kind="Add")


def step(weight):
    def register(function):
        STEPS[function] = weight
        return function

    return register


_UNARY = ("ABS", "NEG", "SQUARE", "SIN", "COS", "EXP", "ELU", "HARD_SWISH", "LOGISTIC", "TANH")
_CLAMPS = ("RELU", "RELU", "RELU6", "RELU_N1_TO_1")
_BINARY = {
    "ADD": "Add",
    "MUL": "Mul",
    "SUB": "Sub",
    "DIV": "Div",
    "MAXIMUM": "MaximumMinimum",
    "MINIMUM": "MaximumMinimum",
    "SQUARED_DIFFERENCE": "SquaredDifference",
    "POW": "Pow",
}
_SAFE_BINARY = ("ADD",) * 4 + ("MUL",) * 3 + ("SUB", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")


@step(14)
def unary(draft, x):
    if draft.chance(0.1):
        return draft.op("LEAKY_RELU", [x], kind="LeakyRelu", alpha=draft.pick([0.1, 0.25]))
    if draft.chance(0.1):
        slopes = draft.constant((*(1,) * min(len(x.shape) - 2, 2), x.shape[-1]))
        return draft.op("PRELU", [x, slopes])
    return draft.op(draft.pick(_UNARY + _CLAMPS), [x])


def _binary(draft, name, left, right):
    fields = (
        {"fusedActivationFunction": draft.activation()} if name in ("ADD", "MUL", "SUB") else {}
    )
    shape = np.broadcast_shapes(left.shape, right.shape)
    return draft.op(name, [left, right], shape, _BINARY[name], **fields)


def _either_way(draft, name, x, other, swapped=0.4):
    return _binary(draft, name, *((other, x) if draft.chance(swapped) else (x, other)))


@step(3)
def needing_positive(draft, x):
    name = draft.pick(["LOG", "SQRT", "RSQRT", "POW", "DIV", "DIV"])
    if name == "POW":
        return _binary(draft, name, draft.positive(x), draft.constant((), -1.5, 1.5))
    if name != "DIV":
        return draft.op(name, [draft.positive(x)])
    if draft.chance(0.4):
        return _binary(draft, name, x, draft.constant(draft.pick([(), x.shape[3:]]), 0.5, 2))
    return _binary(draft, name, x, draft.positive(draft.partner(x, x.shape)))


@step(12)
def with_another_map(draft, x):
    return _either_way(draft, draft.pick(_SAFE_BINARY), x, draft.partner(x, x.shape))


@step(8)
def with_a_constant(draft, x):
    name = draft.pick(_SAFE_BINARY)
    shapes = [(), x.shape[3:]] + ([x.shape] if name in ("ADD", "MUL") else [])
    return _either_way(draft, name, x, draft.constant(draft.pick(shapes)))


@step(4)
def with_a_smaller_map(draft, x):
    if draft.chance(0.4):
        other = _one_channel(draft, x) if draft.chance(0.5) else draft.partner(x, (*x.shape[:3], 1))
    else:
        other = mean(draft, x) if draft.chance(0.5) else draft.partner(x, (1, 1, 1, x.shape[3]))
    return _either_way(draft, draft.pick(["ADD", "MUL", "MUL", "SUB"]), x, other, swapped=0.15)


@step(2)
def with_itself(draft, x):
    return _binary(draft, draft.pick(["ADD", "MUL"]), x, x)


@step(3)
def diamond(draft, x):
    left, right = unary(draft, x), x if draft.chance(0.3) else with_a_constant(draft, x)
    return _either_way(draft, draft.pick(_SAFE_BINARY), left, right)


def _window(draft, x, size, dilation=(1, 1)):
    """The options of a window that fits the map, and the sides of its output."""
    stride = draft.pick([(1, 1), (1, 1), (1, 1), (2, 2), (2, 1)])
    spare = [n - (k - 1) * d for n, k, d in zip(x.shape[1:3], size, dilation, strict=True)]
    valid = min(spare) > 0 and draft.chance(0.4)
    sides = [-(-n // s) for n, s in zip(spare if valid else x.shape[1:3], stride, strict=True)]
    padding = schema.Padding.VALID if valid else schema.Padding.SAME
    fields = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
    return fields | {"fusedActivationFunction": draft.activation()}, sides


def _filtered(draft, x, name, kind, weights, channels, **more):
    dilation = draft.pick([(1, 1)] * 6 + [(2, 2), (1, 2)])
    fields, sides = _window(draft, x, weights.shape[1:3], dilation)
    fields |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1], **more}
    operands = [x, weights, draft.constant((channels,))]
    return draft.op(name, operands, (1, *sides, channels), kind, **fields)


@step(4)
def convolution(draft, x):
    size, channels = draft.pick([(3, 3), (3, 3), (2, 2), (1, 3), (1, 1)]), draft.channels()
    weights = draft.weights((channels, *size, x.shape[3]), math.prod(size) * x.shape[3])
    return _filtered(draft, x, "CONV_2D", "Conv2D", weights, channels)


@step(6)
def pointwise(draft, x, channels=None):
    channels = channels or draft.pick([x.shape[3], draft.channels()])
    weights = draft.weights((channels, 1, 1, x.shape[3]), x.shape[3])
    fields = {"strideH": 1, "strideW": 1, "fusedActivationFunction": draft.activation()}
    operands = [x, weights, draft.constant((channels,))]
    return draft.op("CONV_2D", operands, (*x.shape[:3], channels), "Conv2D", **fields)


def _one_channel(draft, x):
    return pointwise(draft, x, 1)


@step(4)
def depthwise(draft, x):
    size = draft.pick([(3, 3), (3, 3), (2, 3), (1, 1)])
    multiplier = draft.pick([1, 2, 5]) if x.shape[3] == 1 else 1
    channels = x.shape[3] * multiplier
    weights = draft.weights((1, *size, channels), math.prod(size))
    name, kind = "DEPTHWISE_CONV_2D", "DepthwiseConv2D"
    return _filtered(draft, x, name, kind, weights, channels, depthMultiplier=multiplier)


@step(2)
def transposed_convolution(draft, x):
    stride = draft.pick([1, 2, 2]) if max(x.shape[1:3]) * 2 <= MAX_SIDE else 1
    size, channels = draft.pick([2, 3, 4]), draft.channels()
    shape = 1, x.shape[1] * stride, x.shape[2] * stride, channels
    weights = draft.weights((channels, size, size, x.shape[3]), size * x.shape[3])
    operands = [draft.integers(shape), weights, x]
    operands += [draft.constant((channels,))] if draft.chance(0.5) else []
    fields = {"strideH": stride, "strideW": stride}
    return draft.op("TRANSPOSE_CONV", operands, shape, "TransposeConv", **fields)


@step(2)
def fully_connected(draft, x):
    depth, channels = math.prod(x.shape), draft.channels()
    flat = x if depth == x.shape[3] else _reshaped(draft, x, (1, depth))
    bias = draft.constant((channels,)) if draft.chance(0.7) else None
    operands = [flat, draft.weights((channels, depth), depth), bias]
    fields = {"fusedActivationFunction": draft.activation()}
    row = draft.op("FULLY_CONNECTED", operands, (1, channels), "FullyConnected", **fields)
    return _reshaped(draft, row, (1, 1, 1, channels))


@step(4)
def scaled_around_weights(draft, x):
    def scaled(y):
        for _ in range(draft.pick([0, 1, 1, 2])):
            constant = draft.constant(draft.pick([(), y.shape[3:]]), 0.4, 1.4)
            y = _either_way(draft, draft.pick(["ADD", "MUL"]), y, constant)
        return y

    layers = [convolution, pointwise, depthwise, transposed_convolution, fully_connected]
    return scaled(draft.pick(layers)(draft, scaled(x)))


@step(4)
def pool(draft, x):
    size = draft.pick([(2, 2), (3, 3), (1, 2), x.shape[1:3]])
    fields, sides = _window(draft, x, size)
    fields |= {"filterHeight": size[0], "filterWidth": size[1]}
    name = draft.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
    return draft.op(name, [x], (1, *sides, x.shape[3]), "Pool2D", **fields)


@step(1)
def mean(draft, x):
    operands = [x, draft.integers([1, 2])]
    return draft.op("MEAN", operands, (1, 1, 1, x.shape[3]), "Reducer", keepDims=True)


@step(2)
def softmax(draft, x):
    return draft.op("SOFTMAX", [x], kind="Softmax", beta=1.0)


def _fits(shape):
    return max(shape[1:3]) <= MAX_SIDE and shape[3] <= MAX_CHANNELS


@step(2)
def pad(draft, x, spatial=False):
    amounts = np.zeros((4, 2), int)
    if spatial or draft.chance(0.5):
        amounts[1:3] = draft.rng.integers(0, 3, (2, 2))
    else:
        amounts[3] = draft.pick([0, 0, 0, 1, 4]), draft.pick([1, 2, 4, 5])
    shape = x.shape + amounts.sum(1)
    operands = [x, draft.integers(amounts)]
    if not spatial and (amounts.max(1) < x.shape).all() and draft.chance(0.3):
        return draft.op("MIRROR_PAD", operands, shape, "MirrorPad")
    return draft.op("PAD", operands, shape)


@step(4)
def padded_window(draft, x):
    return draft.pick([convolution, depthwise, pool])(draft, pad(draft, x, spatial=True))


@step(1)
def padded_residual(draft, x):
    extra = draft.pick([1, 4, 8])
    shape, amounts = (*x.shape[:3], x.shape[3] + extra), [[0, 0], [0, 0], [0, 0], [0, extra]]
    shortcut = draft.op("PAD", [x, draft.integers(amounts)], shape)
    return _either_way(draft, "ADD", pointwise(draft, x, shape[3]), shortcut)


@step(5)
def concatenate(draft, x):
    axis = draft.pick([1, 2, 3, 3, 3])
    if not _fits([n * 2 if i == axis else n for i, n in enumerate(x.shape)]):
        return None
    operands = [x]
    for _ in range(draft.pick([1, 1, 2])):
        shape = list(x.shape)
        shape[axis] = draft.pick([shape[axis], shape[axis], 1, 3, 4])
        repeated = draft.chance(0.2)
        operands.append(draft.pick(operands) if repeated else draft.partner(x, tuple(shape)))
    shape[axis] = sum(operand.shape[axis] for operand in operands)
    operands = [operands[i] for i in draft.rng.permutation(len(operands))]
    return draft.op("CONCATENATION", operands, shape, "Concatenation", axis=axis)


def _reshaped(draft, x, shape):
    return draft.op("RESHAPE", [x, draft.integers(shape)], shape)


@step(3)
def reshape(draft, x):
    shape = x.shape if draft.chance(0.5) else (1, *draft.rng.permutation(x.shape[1:]))
    return _reshaped(draft, x, shape)


@step(3)
def resize(draft, x):
    _, height, width, channels = x.shape
    sides = draft.pick([(height, width), (height * 2, width * 2), (height + 1, width + 3)])
    if not _fits((1, *sides, channels)):
        return None
    # At other ratios, rounding would decide which pixel is the nearest.
    nearest = sides[1] % width == sides[0] % height == 0 and draft.chance(0.4)
    flags = [{}, {"halfPixelCenters": True}] + ([] if nearest else [{"alignCorners": True}])
    name = "RESIZE_NEAREST_NEIGHBOR" if nearest else "RESIZE_BILINEAR"
    kind = "ResizeNearestNeighbor" if nearest else "ResizeBilinear"
    operands = [x, draft.integers(sides)]
    return draft.op(name, operands, (1, *sides, channels), kind, **draft.pick(flags))


@step(3)
def cut(draft, x):
    ranges = [range(size) for size in x.shape]
    strided = draft.chance(0.5)
    for axis in draft.pick([(), (1, 2), (3,), (1, 2, 3)]):
        start = draft.rng.integers(x.shape[axis] // 2 + 1)
        stop = draft.rng.integers(start, x.shape[axis]) + 1
        ranges[axis] = range(start, stop, draft.pick([1, 2]) if strided else 1)
    shape = [len(taken) for taken in ranges]
    starts, stops, steps = zip(*((r.start, r.stop, r.step) for r in ranges), strict=True)
    if not strided:
        return draft.op("SLICE", [x, draft.integers(starts), draft.integers(shape)], shape)
    operands = [x, *map(draft.integers, (starts, stops, steps))]
    return draft.op("STRIDED_SLICE", operands, shape, "StridedSlice")


@step(1)
def tile(draft, x):
    times = draft.pick([(1, 2, 1, 1), (1, 2, 2, 1), (1, 1, 1, 2), (1, 1, 2, 3)])
    shape = np.multiply(x.shape, times)
    return draft.op("TILE", [x, draft.integers(times)], shape) if _fits(shape) else None


@step(3)
def move_blocks(draft, x):
    _, height, width, channels = x.shape
    wide, deep = (
        (1, height * 2, width * 2, channels // 4),
        (1, height // 2, width // 2, channels * 4),
    )
    if channels % 4 == 0 and _fits(wide) and draft.chance(0.6):
        return draft.op("DEPTH_TO_SPACE", [x], wide, "DepthToSpace", blockSize=2)
    if height % 2 == width % 2 == 0 and _fits(deep):
        return draft.op("SPACE_TO_DEPTH", [x], deep, "SpaceToDepth", blockSize=2)
    return None
