"""Steps that lead a random graph to where the delegate refuses, or computes something else."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.selftest.builder import options
from glfuse.selftest.cases import mediapipe
from tests.support import random_steps as plain
from tests.support.random_steps import _binary, _either_way, _fits, _reshaped

STEPS = {}  # each with how often it is drawn


def step(weight):
    def register(function):
        STEPS[function] = weight
        return function

    return register


def _as_map(draft, x):
    return _reshaped(draft, x, (1,) * (4 - len(x.shape)) + x.shape) if len(x.shape) < 4 else x


@step(16)
def dirty_spare_lanes(draft, x):
    """Puts a NaN, an infinity or a number behind the channels, and sends it through a mover."""
    size = draft.op("ABS", [x])
    slices = draft.op("ADD", [size, draft.constant(x.shape[3:], 0.5, 1)], kind="Add")
    dirty = draft.pick(
        [
            lambda: _binary(draft, "DIV", x, slices),
            lambda: _binary(draft, "DIV", draft.constant((), 0.5, 1), slices),
            lambda: draft.op(draft.pick(["LOG", "RSQRT"]), [slices]),
            lambda: draft.op(draft.pick(["LOGISTIC", "COS"]), [slices]),
        ]
    )()
    movers = [plain.pad, plain.concatenate, plain.reshape, plain.resize, plain.cut, plain.tile]
    movers += [plain.move_blocks, plain.pool, plain.softmax, plain.depthwise, plain.unary]
    movers += [plain.mean, plain.with_a_smaller_map, zero_concat, mirror, pack, argmax_pool]
    moved = draft.pick(movers)(draft, dirty) or dirty
    if draft.chance(0.6):
        amounts = [[0, 0], [0, 0], [0, 0], [0, 3]]
        return draft.op("PAD", [moved, draft.integers(amounts)], np.add(moved.shape, (0, 0, 0, 3)))
    readers = [plain.pointwise, plain.convolution, plain.softmax, plain.fully_connected]
    return draft.pick([*readers, plain.transposed_convolution])(draft, moved)


@step(3)
def zero_concat(draft, x):
    axis, shape = draft.pick([1, 2, 3, 3]), list(x.shape)
    shape[axis] = draft.pick([1, 2, 4])
    operands = [x, draft.builder.constant(np.zeros(shape))][:: draft.pick([1, -1])]
    shape[axis] += x.shape[axis]
    return draft.op("CONCATENATION", operands, shape, "Concatenation", axis=axis)


@step(2)
def mirror(draft, x):
    amounts = np.array([draft.rng.integers(0, min(size, 3), 2) for size in x.shape])
    operands = [x, draft.integers(amounts)]
    return draft.op("MIRROR_PAD", operands, x.shape + amounts.sum(1), "MirrorPad")


@step(1)
def valued_pad(draft, x):
    amounts = np.array([[0, 0], *draft.rng.integers(0, 2, (3, 2))])
    operands = [x, draft.integers(amounts), draft.builder.constant(draft.pick([0, 0.5]))]
    return draft.op("PADV2", operands, x.shape + amounts.sum(1))


@step(3)
def pack(draft, x):
    flat = _reshaped(draft, x, (1, x.shape[1] * x.shape[2], x.shape[3]))
    operands = [flat, *(plain.unary(draft, flat) for _ in range(draft.pick([0, 1, 1, 2])))]
    operands = [other for other in operands if other.shape == flat.shape]
    axis = draft.pick([1, 2, 3])
    shape = *flat.shape[:axis], len(operands), *flat.shape[axis:]
    return draft.op("PACK", operands, shape, "Pack", valuesCount=len(operands), axis=axis)


@step(2)
def add_n(draft, x):
    return draft.op("ADD_N", [x, x if draft.chance(0.1) else draft.partner(x, x.shape)])


@step(2)
def single_operand(draft, x):
    if draft.chance(0.5):
        return draft.op("CONCATENATION", [x], kind="Concatenation", axis=draft.pick([1, 3]))
    return draft.op("SPLIT", [draft.integers(3), x], x.shape, "Split", numSplits=1)


@step(2)
def lstm(draft, x):
    if (depth := math.prod(x.shape)) > 64:
        return None
    units = draft.pick([3, 4, 4, 8])
    weights = draft.weights((4 * units, depth + units), depth + units)
    activation, state = (draft.new_input((1, units)) for _ in range(2))
    operands = [_reshaped(draft, x, (1, depth)), activation, weights]
    operands += [draft.constant((4 * units,)), state]
    results = [draft.builder.tensor((1, n)) for n in (units, units, depth + units, 4 * units)]
    fields = {"fusedActivationFunction": schema.ActivationFunctionType.TANH}
    table = options("LSTM", kernelType=schema.LSTMKernelType.BASIC, **fields)
    draft.builder.operator("LSTM", operands, results, table, version=2)
    return _as_map(draft, _binary(draft, "SUB", *results[:2]))


@step(10)
def lower_rank(draft, x):
    _, height, width, channels = x.shape
    shapes = [(1, height * width, channels), (1, height, width * channels), (1, math.prod(x.shape))]
    y = _reshaped(draft, x, draft.pick(shapes))
    for _ in range(draft.pick([1, 2])):
        y = draft.pick([_activate, _combine, _combine, _project, _join, _trim, _widen])(draft, y)
    return _as_map(draft, y)


def _activate(draft, x):
    if draft.chance(0.3):
        return draft.op("PRELU", [x, draft.constant(x.shape[draft.pick([1, -1]) :])])
    return plain.softmax(draft, x) if draft.chance(0.5) else draft.op("TANH", [x])


def _some_of(draft, shape):
    """A shape that broadcasts to this one."""
    sizes = [size if draft.chance(0.6) else 1 for size in shape]
    return tuple(sizes[draft.pick([0, 0, 1, 1, 2, 3]) :])


@step(10)
def _combine(draft, x):
    name, shape = (
        draft.pick(["ADD", "ADD", "MUL", "MUL", "SUB", "MAXIMUM"]),
        _some_of(draft, x.shape),
    )
    if draft.chance(0.7) or shape[:1] != (1,):
        return _either_way(draft, name, x, draft.constant(shape))
    other = draft.new_input(shape)
    other = draft.op("TANH", [other]) if draft.chance(0.5) else other
    return _either_way(draft, name, x, other, swapped=0.25)


@step(3)
def _project(draft, x):
    depth, channels = x.shape[-1], draft.channels()
    shape = *x.shape[:-1], channels
    if draft.chance(0.4):
        operands = [x, draft.weights((depth, channels), depth)]
        return draft.op("BATCH_MATMUL", operands, shape, "BatchMatMul")
    operands = [x, draft.weights((channels, depth), depth), draft.constant((channels,))]
    fields = {"keepNumDims": True, "fusedActivationFunction": draft.activation()}
    return draft.op("FULLY_CONNECTED", operands, shape, "FullyConnected", **fields)


def _join(draft, x):
    axis, shape = draft.pick(range(1, len(x.shape))), list(x.shape)
    shape[axis] *= 2
    operands = [x, draft.op("SIN", [x])]
    return draft.op("CONCATENATION", operands, shape, "Concatenation", axis=axis)


def _trim(draft, x):
    starts = [draft.rng.integers(size // 2 + 1) for size in x.shape]
    shape = np.subtract(x.shape, starts)
    return draft.op("SLICE", [x, draft.integers(starts), draft.integers(shape)], shape)


def _widen(draft, x):
    amounts = np.array([[0, 0], *draft.rng.integers(0, 2, (len(x.shape) - 1, 2))])
    return draft.op("PAD", [x, draft.integers(amounts)], x.shape + amounts.sum(1))


@step(2)
def larger_constant(draft, x):
    shape = 1, *(draft.pick([1, 3]) if size == 1 else size for size in x.shape[1:])
    return _either_way(draft, draft.pick(["ADD", "MUL", "SUB"]), x, draft.constant(shape))


@step(3)
def rare_function(draft, x):
    choice = draft.pick(["GELU", "LEAKY_RELU", "PRELU", "POW"])
    if choice == "GELU":
        return draft.op("GELU", [x], kind="Gelu", approximate=draft.chance(0.5))
    if choice == "LEAKY_RELU":
        return draft.op(choice, [x], kind="LeakyRelu", alpha=draft.pick([-0.5, 0.0, 1.0, 1.5]))
    if choice == "PRELU":
        return draft.op(choice, [x, draft.constant(_some_of(draft, x.shape))])
    return _binary(draft, "POW", x, draft.builder.constant(draft.pick([1, 2, 3, 4])))


@step(5)
def rebound_operand(draft, x):
    small = plain.mean(draft, x) if draft.chance(0.4) else draft.partner(x, (1, 1, 1, x.shape[3]))
    large = plain.unary(draft, x) if draft.chance(0.5) else x
    return _binary(draft, draft.pick(["SUB", "MAXIMUM", "SQUARED_DIFFERENCE"]), large, small)


@step(3)
def after_pointwise(draft, x):
    y = draft.op(
        "CONV_2D",
        [x, draft.weights((4, 1, 1, x.shape[3]), x.shape[3]), draft.constant((4,), 3, 4)],
        (*x.shape[:3], 4),
        "Conv2D",
        strideH=1,
        strideW=1,
    )
    name = draft.pick(["SQRT", "LOG", "RSQRT", "ELU", "HARD_SWISH", "GELU", "SQUARE", "other"])
    return plain.with_a_constant(draft, y) if name == "other" else draft.op(name, [y])


@step(2)
def wide_convolution(draft, x):
    size = draft.pick([(3, 3), (1, 1), (2, 2)])
    weights = draft.weights((32, *size, x.shape[3]), math.prod(size) * x.shape[3])
    return plain._filtered(draft, x, "CONV_2D", "Conv2D", weights, 32)


@step(1)
def grouped_convolution(draft, x):
    if x.shape[3] % 2:
        return None
    size, channels = draft.pick([(3, 3), (1, 1), (1, 1)]), draft.pick([2, 4, 8])
    weights = draft.weights((channels, *size, x.shape[3] // 2), math.prod(size) * x.shape[3])
    return plain._filtered(draft, x, "CONV_2D", "Conv2D", weights, channels)


@step(3)
def other_mean(draft, x):
    axes = draft.pick([[1, 2], [1, 2], [1, 2], [2, 1], [-3, -2], [3], [1]])
    keep, reduced = draft.chance(0.4), np.mod(axes, 4)
    shape = [1 if i in reduced else n for i, n in enumerate(x.shape) if keep or i not in reduced]
    operands = [x, draft.integers(axes)]
    return _as_map(draft, draft.op("MEAN", operands, shape, "Reducer", keepDims=keep))


@step(2)
def other_resize(draft, x):
    sides = [max(size + draft.pick([-1, 0, 1, 2, 5]), 1) for size in x.shape[1:3]]
    flags = draft.pick([{}, {"halfPixelCenters": True}, {"alignCorners": True}])
    name, kind = draft.pick(
        [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
    )
    return draft.op(name, [x, draft.integers(sides)], (1, *sides, x.shape[3]), kind, **flags)


@step(3)
def other_transposed_convolution(draft, x):
    size, stride = draft.rng.integers(1, 5, 2).tolist(), draft.rng.integers(1, 4, 2).tolist()
    same, channels = draft.chance(0.5), draft.channels()
    axes = zip(x.shape[1:3], size, stride, strict=True)
    sides = [n * s - draft.rng.integers(s) if same else (n - 1) * s + k for n, k, s in axes]
    if not _fits(shape := (1, *sides, channels)):
        return None
    operands = [draft.integers(shape), draft.weights((channels, *size, x.shape[3]), x.shape[3]), x]
    fields = {"strideH": stride[0], "strideW": stride[1], "padding": int(not same)}
    fields["fusedActivationFunction"] = draft.activation()
    return draft.op("TRANSPOSE_CONV", operands, shape, "TransposeConv", **fields)


@step(6)
def quantized_inside(draft, x):
    """The file stores 8-bit tensors between a QUANTIZE and a DEQUANTIZE."""
    dtype, middle = draft.pick([("int8", 0), ("uint8", 128)])

    def stored(name, inputs, table=None, shape=None):
        grid = draft.rng.uniform(0.02, 0.04), middle + draft.rng.integers(-9, 9)
        return draft.builder.op(name, inputs, shape, table, dtype, grid)

    y = first = stored("QUANTIZE", [x])
    for _ in range(draft.pick([0, 1, 2, 3])):
        name = draft.pick(["ADD", "MUL", "RELU", "QUANTIZE", "CONV_2D", "CONV_2D"])
        if name == "CONV_2D":
            shape = x.shape[3], *draft.pick([(1, 1), (3, 3)]), x.shape[3]
            steps = draft.rng.integers(-100, 100, shape) + middle
            scale = 0.015 / math.sqrt(math.prod(shape[1:]))
            weights = draft.builder.constant(steps, dtype, quantization=(scale, middle))
            scale *= draft.builder.graph.tensors[y.index].quantization.scale[0]
            bias = draft.builder.constant(steps[:, 0, 0, 0], "int32", quantization=(scale, 0))
            fields = {"strideH": 1, "strideW": 1, "fusedActivationFunction": draft.activation()}
            y = stored(name, [y, weights, bias], options("Conv2D", **fields))
        elif name in ("ADD", "MUL"):
            y = stored(name, [y, first], options(name.title()))
        else:
            y = stored(name, [y])
    return draft.op("DEQUANTIZE", [y])


@step(3)
def argmax_pool(draft, x):
    size = draft.pick([(2, 2), (2, 2), (3, 3), (1, 2)])
    if x.shape[1] % size[0] or x.shape[2] % size[1]:
        return None
    shape = 1, x.shape[1] // size[0], x.shape[2] // size[1], x.shape[3]
    custom = mediapipe.pool_options(draft.pick([mediapipe.SAME, mediapipe.VALID]), size, size)
    values, places = draft.builder.tensor(shape), draft.builder.tensor(shape)
    draft.builder.operator("MaxPoolingWithArgmax2D", [x], [values, places], custom=custom)
    values = plain.unary(draft, values) if draft.chance(0.6) else values
    return draft.builder.op("MaxUnpooling2D", [values, places], x.shape, custom=custom)


@step(3)
def landmarks(draft, x):
    """MediaPipe's crop around landmarks, with the reshapes that its models put around them."""
    flat = _reshaped(draft, plain.pointwise(draft, plain.mean(draft, x), 24), (1, 1, 1, 24))
    flat = draft.op("TANH", [flat]) if draft.chance(0.5) else flat
    points = _reshaped(draft, flat, (1, 8, 3))
    scaled = draft.op("MUL", [points, draft.constant((), 1, 3)], kind="Mul")
    box = mediapipe.box_options([0, 2, 3, 7], 1, 6, target_rotation_radians=draft.pick([0.0, 0.5]))
    matrix = draft.builder.op(
        "Landmarks2TransformMatrix", [scaled], (1, 4, 4), custom=box, version=2
    )
    if draft.chance(0.5):
        crop, shape = {"output_height": 4, "output_width": 6}, (1, 4, 6, x.shape[3])
        return draft.builder.op(
            "TransformTensorBilinear", [x, matrix], shape, custom=crop, version=2
        )
    others = _reshaped(draft, draft.new_input((1, 1, 1, 12)), draft.pick([(1, 4, 3), (1, 6, 2)]))
    moved = draft.builder.op("TransformLandmarks", [others, matrix], version=2)
    return _reshaped(draft, moved, (1, 1, 1, 12))
