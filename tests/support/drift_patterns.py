"""Tiny models on either side of the boundary of each fault of ML Drift."""

import numpy as np
from flatbuffers import flexbuffers

from glfuse.selftest.builder import options
from glfuse.selftest.cases.table import Sparse
from tests.support.normalizations import centring, folding, from_moments

MAP = (1, 4, 4, 4)
WINDOW = {"filterHeight": 3, "filterWidth": 3, "strideH": 1, "strideW": 1, "padding": 1}
STEP = 1 / 64
BORDER = [(0, 0), (1, 1), (1, 1), (0, 0)]


def pad(s, x, amounts, name="PAD", *more):
    amounts = np.array(amounts)
    return s.op(name, [x, s.integers(amounts), *more], x.shape + amounts.sum(1))


def padded_numbers(s, dtype, name="PAD", *more):
    s.inputs.append((np.arange(np.prod(MAP)) % 3 * 1001).reshape(MAP).astype(dtype))
    amounts = np.array([(0, 0), (1, 0), (0, 0), (1, 2)])
    operands = [s.builder.input(MAP, dtype), s.integers(amounts), *more]
    return s.builder.op(name, operands, MAP + amounts.sum(1))


def dense(s, x, depth, weights=None, bias=None):
    operands = [x, weights or s.constant((5, depth)), bias or s.constant((5,))]
    shape = int(np.prod(x.shape)) // depth, 5
    return s.op("FULLY_CONNECTED", operands, shape, "FullyConnected")


def halves(s, join):
    pieces = [s.builder.tensor((1, 3, 3, 4)) for _ in range(2)]
    operands = [s.integers(3), s.input((1, 3, 3, 8))]
    s.builder.operator("SPLIT", operands, pieces, options("Split", numSplits=2))
    return join(*pieces)


def unpacked_sum(s):
    pieces = [s.builder.tensor((1, 3, 4)) for _ in range(2)]
    s.builder.operator("UNPACK", [s.input((1, 2, 3, 4))], pieces, options("Unpack", num=2, axis=1))
    return s.binary("ADD", *pieces)


def dequantized(s, shape):
    steps = s.builder.constant(s.rng.integers(-127, 128, shape), "int8", quantization=(STEP, 0))
    return s.builder.op("DEQUANTIZE", [steps], dtype="float32", version=2)


def only_piece(s, x):
    return s.op("SPLIT", [s.integers(1), x], x.shape, "Split", numSplits=1)


def transposed(s, side, activation=0, has_computed_weights=False):
    shape = 1, 2 * side, 2 * side, 4
    weights = (s.input if has_computed_weights else s.constant)((4, 3, 3, 4))
    operands = [s.integers(shape), weights, s.input((1, side, side, 4))]
    fields = {"strideH": 2, "strideW": 2, "fusedActivationFunction": activation}
    return s.op("TRANSPOSE_CONV", operands, shape, "TransposeConv", **fields)


def logarithm(s, channels):
    x = s.binary("ADD", s.unary("ABS", s.input((1, 4, 4, channels))), (channels,))
    return s.unary("LOG", x)


def constants(s, count, x=None):
    x = x or s.input(MAP)
    for number in range(count):
        x = s.binary(("MUL", "SUB")[number % 2], x, (4,))
    return x


def subtractions(s, x, count):
    """Unlike a MUL, a SUB is never folded into a layer."""
    for _ in range(count):
        x = s.binary("SUB", x, (4,))
    return x


def computed_product(s):
    return s.op("BATCH_MATMUL", [s.input(MAP), s.input(MAP)], kind="BatchMatMul")


def padded_sum(s, channels):
    amounts = [(0, 0), (0, 0), (0, 0), (0, 8 - channels)]
    padded = pad(s, s.input((1, 4, 4, channels)), amounts, "PADV2", s.builder.constant([2.0]))
    return s.binary("ADD", padded, s.input((1, 4, 4, 8)))


def shifted_layer(s):
    return s.binary("ADD", s.convolution(s.input(MAP), channels=3), 20.0)


def also_output(s, then):
    return [then(y := s.convolution(s.input(MAP), 3)), y]


def cumulative(s, shape, axis, **flags):
    return s.op("CUMSUM", [s.input(shape), s.integers(axis)], kind="Cumsum", **flags)


def reverse(s, channels):
    return s.op("REVERSE_V2", [s.input((1, 2, 2, channels)), s.integers([3])])


def gram(s, shape, is_reshaped=False):
    x, result = s.input(shape), (*shape[:-1], shape[-2])
    operands = [x, s.reshape(x, shape) if is_reshaped else x]
    return s.op("BATCH_MATMUL", operands, result, "BatchMatMul", adjY=True)


def permuted(s, order):
    return s.op("TRANSPOSE", [s.input((1, 2, 3, 4)), s.integers(order)], (1, 4, 2, 3))


def whole_slice(s, x):
    return s.op("SLICE", [x, s.integers([0] * 4), s.integers(x.shape)])


def sparse(s):
    weights = Sparse((4, 1, 1, 8), "float16").add_to(s.builder, s.rng, [])
    operands = [s.unary("TANH", s.input((1, 4, 4, 8))), weights, s.constant((4,))]
    return s.unary("SIN", s.op("CONV_2D", operands, MAP, "Conv2D", strideH=1, strideW=1))


def sparse_apart(s):
    """The repair of one layer stores the weights of both dense."""
    return [sparse(s), sparse(s)]


def leaky(s, slope):
    return s.op("LEAKY_RELU", [s.input()], kind="LeakyRelu", alpha=slope)


def bottomless(s):
    return pad(s, s.input(MAP), BORDER, "PADV2", s.builder.constant([-np.inf]))


def average(s, x):
    return s.pool(x, "AVERAGE_POOL_2D")


def after_sine(s, x):
    """The ADD is linked to the SIN, whose result is written last."""
    return s.binary("ADD", s.unary("SIN", s.input(x.shape)), x)


def reduced(s, name, x):
    return s.op(name, [x, s.integers([1])], (1, 1, *x.shape[2:]), "Reducer", keepDims=True)


def added(s, other=MAP, name="ADD"):
    return s.binary(name, s.input(MAP), s.input(other))


def prelu(s, x):
    return s.op("PRELU", [x, s.constant((1, 1, 4))])


def leaking(s, x):
    return s.op("LEAKY_RELU", [x], kind="LeakyRelu", alpha=0.1)


def mish(s):
    x = s.input()
    softplus = s.unary("LOG", s.binary("ADD", s.unary("EXP", x), 1.0))
    return [s.binary("MUL", x, s.unary("TANH", softplus)), softplus]


def with_its_variance(s, spelling):
    tensors = spelling(s, s.input(MAP))
    return [tensors["result"], tensors["variance"]]


def far_from_zero(s, shape=(1, 4, 4, 8)):
    x = s.input(shape)
    s.inputs[-1] += 300
    return x


def product(s, x):
    return s.op("BATCH_MATMUL", [x, s.constant((4, 4))], kind="BatchMatMul")


def int8_convolution(s, x, size=1, stride=1, groups=1):
    """Its bias and result are quantized if `x` is."""
    builder, scales, zeros = s.builder, s.rng.uniform(0.002, 0.004, 4), np.zeros(4, int)
    steps = s.rng.integers(-127, 128, (4, size, size, x.shape[3] // groups))
    weights = builder.constant(steps, "int8", quantization=(scales, zeros, 0))
    bias, grid = s.constant((4,)), None
    if x.dtype == "int8":
        bias = builder.constant(steps[:, 0, 0, 0], "int32", quantization=(scales * STEP, zeros, 0))
        grid = [STEP], [0], 0
    shape = 1, *(-(-side // stride) for side in x.shape[1:3]), 4
    table = options("Conv2D", strideH=stride, strideW=stride)
    return builder.op("CONV_2D", [x, weights, bias], shape, table, quantization=grid)


def rms_composite(s, x):
    def decomposition(inner, x, gain):
        axes, table = inner.constant([2], "int32"), options("Reducer", keepDims=True)
        power = inner.op("MEAN", [inner.op("SQUARE", [x]), axes], (1, 4, 1), table)
        unit = inner.op("MUL", [x, inner.op("RSQRT", [power])], table=options("Mul"))
        return [inner.op("MUL", [unit, gain], table=options("Mul"))]

    operands = [x, s.constant((8,))]
    inside = s.builder.subgraph(operands, decomposition)
    table = options("StableHLOComposite", name="odml.rms_norm", decompositionSubgraphIndex=inside)
    table.compositeAttributes = list(flexbuffers.Dumps({"epsilon": 0.0}))
    return s.builder.op("STABLEHLO_COMPOSITE", operands, table=table)


def on_steps(s, shape):
    """A float input that loses nothing when the CPU rounds it to 8 bits."""
    x, steps = s.input(shape), s.rng.integers(-128, 128, shape)
    steps.flat[:2] = -128, 127
    s.inputs[-1] = np.float32(steps * STEP)
    return x


def in_int8(s, shape=(1, 5, 4, 4), **fields):
    x = s.builder.op("QUANTIZE", [s.input(shape)], dtype="int8", quantization=([STEP], [0], 0))
    return s.builder.op("DEQUANTIZE", [int8_convolution(s, x, **fields)], dtype="float32")


# For each code: the models that have the fault, and their neighbours that do not.
PATTERNS = {
    "input_passed_through": (
        [
            lambda s: [s.unary("TANH", x := s.input()), x],
            lambda s: [s.input(), s.unary("TANH", s.input())],
        ],
        [lambda s: [s.unary("TANH", s.input()), s.constant((1, 3))]],
    ),
    "output_listed_twice": ([lambda s: [s.unary("TANH", s.input())] * 2], []),
    "activation_ignored": ([lambda s: transposed(s, 4, activation=1)], []),
    "add_merged_into_extremum": (
        [
            lambda s: reduced(s, "REDUCE_MAX", added(s)),
            lambda s: reduced(s, "REDUCE_MIN", s.reshape(added(s), MAP)),
        ],
        [
            lambda s: reduced(s, "SUM", added(s)),
            lambda s: reduced(s, "REDUCE_MAX", added(s, name="SUB")),
            lambda s: reduced(s, "REDUCE_MAX", added(s, (1, 1, 4, 4))),
        ],
    ),
    "cumsum_flags_ignored": (
        [
            lambda s: cumulative(s, MAP, 2, exclusive=True),
            lambda s: cumulative(s, MAP, 3, reverse=True),
            lambda s: cumulative(s, MAP, 1, reverse=True, exclusive=True),
        ],
        [lambda s: cumulative(s, MAP, 2)],
    ),
    "composite_crash": (
        [lambda s: rms_composite(s, s.input((1, 4, 8)))],
        [],
    ),
    "dequantized_constant_shape": (
        [
            lambda s: dense(s, s.input((3, 4)), 4, weights=dequantized(s, (5, 4))),
            lambda s: s.binary("ADD", s.input((2, 3, 4)), dequantized(s, (2, 3, 4))),
        ],
        [lambda s: s.binary("ADD", s.input((1, 3, 4)), dequantized(s, (1, 3, 4)))],
    ),
    "duplicate_input": (
        [lambda s: s.binary("MAXIMUM", x := s.input(), whole_slice(s, x))],
        [
            lambda s: s.binary("MAXIMUM", x := s.input(), s.reshape(x, x.shape)),
            lambda s: s.binary("MAXIMUM", x := s.input(), only_piece(s, x)),
        ],
    ),
    "first_axis_as_batch": (
        [
            lambda s: s.binary("ADD", s.input((3, 4)), (3, 4)),
            lambda s: s.binary("MUL", s.input((1, 2, 3, 4)), (2, 2, 3, 4)),
            lambda s: cumulative(s, (3, 4), 0),
            lambda s: s.op("SOFTMAX", [s.input((5,))], kind="Softmax", beta=1.0),
        ],
        [
            lambda s: s.binary("ADD", s.input((3, 4)), (4,)),
            lambda s: s.binary("MUL", s.input((2, 2, 3, 4)), (2, 2, 3, 4)),
        ],
    ),
    "fused_into_split": (
        [
            lambda s: halves(s, lambda a, b: s.binary("SUB", a, b)),
            lambda s: halves(s, lambda a, b: s.binary("MUL", b, s.unary("TANH", a))),
        ],
        [
            lambda s: halves(s, lambda a, b: s.binary("SUB", b, a)),
            lambda s: halves(s, lambda a, b: s.binary("MUL", a, b)),
            lambda s: halves(s, lambda a, b: s.binary("ADD", after_sine(s, a), b)),
        ],
    ),
    "groups_ignored": (
        [
            lambda s: int8_convolution(s, on_steps(s, (1, 4, 4, 8)), groups=2),
            lambda s: in_int8(s, (1, 4, 4, 8), groups=2),
        ],
        [lambda s: s.convolution(s.input((1, 4, 4, 8)), channels=8, groups=2)],
    ),
    "implicit_flatten": (
        [lambda s: dense(s, s.input(MAP), 64)],
        [lambda s: dense(s, s.reshape(s.input(MAP), (1, 64)), 64)],
    ),
    "infinite_pad_value": (
        [lambda s: s.unary("EXP", bottomless(s))],
        [lambda s: s.op("MAX_POOL_2D", [bottomless(s)], MAP, "Pool2D", **WINDOW)],
    ),
    "leaky_relu_slope": ([lambda s: leaky(s, 1.5)], [lambda s: leaky(s, 0.5)]),
    "matmul_same_operand": (
        [lambda s: gram(s, (1, 3, 4))],
        [lambda s: gram(s, (2, 3, 4)), lambda s: gram(s, (1, 3, 4), is_reshaped=True)],
    ),
    "negative_axis": (
        [lambda s: permuted(s, [0, -1, 1, 2]), lambda s: cumulative(s, (2, 5), -1)],
        [lambda s: permuted(s, [0, 3, 1, 2])],
    ),
    "norm_operands_confused": (
        [
            lambda s: centring(s, s.input(MAP), s.input(MAP))["result"],
            lambda s: halves(s, lambda a, b: centring(s, a, b)["result"]),
            lambda s: from_moments(s, s.input(MAP), is_swapped=True)["result"],
        ],
        [
            lambda s: centring(s, s.unary("SIN", s.input(MAP)), s.input(MAP))["result"],
            lambda s: from_moments(s, s.input(MAP), is_swapped=True, gain=2.0)["result"],
            lambda s: folding(s, s.input(MAP), s.input(MAP))["result"],
        ],
    ),
    "output_fused_away": (
        [
            lambda s: also_output(s, lambda y: s.binary("MUL", y, 2.0)),
            lambda s: [y := product(s, s.input(MAP)), s.binary("ADD", y, y)],
            lambda s: [y := s.binary("MUL", s.input((3, 4)), 2.0), dense(s, y, 4)],
            lambda s: [y := added(s), reduced(s, "MEAN", y)],
            mish,
            lambda s: with_its_variance(s, centring),
            lambda s: with_its_variance(s, from_moments),
        ],
        [
            lambda s: also_output(s, lambda y: s.binary("SUB", y, 2.0)),
            lambda s: also_output(s, lambda y: s.binary("MUL", y, y)),
            lambda s: [y := s.binary("ADD", s.input((3, 4)), 2.0), dense(s, y, 4)],
            lambda s: [y := int8_convolution(s, s.input(MAP)), s.binary("MUL", y, 2.0)],
        ],
    ),
    "integer_pad": (
        [
            lambda s: padded_numbers(s, "int32"),
            lambda s: padded_numbers(s, "int32", "PADV2", s.integers([7])),
            lambda s: padded_numbers(s, "bool"),
        ],
        [lambda s: padded_numbers(s, "float32")],
    ),
    "pad_axes_shifted": (
        [
            lambda s: pad(s, s.input((2, 3, 4)), [(0, 0), (1, 1), (0, 0)]),
            lambda s: pad(s, s.input(MAP), [(1, 1), (0, 1), (0, 0), (0, 0)]),
        ],
        [lambda s: pad(s, s.input((1, 3, 4)), [(0, 0), (1, 1), (0, 0)])],
    ),
    "pad_merged_into_pool": (
        [lambda s: average(s, pad(s, s.input(MAP), BORDER))],
        [
            lambda s: [average(s, x := pad(s, s.input(MAP), BORDER)), s.unary("TANH", x)],
            lambda s: average(s, pad(s, s.input(MAP), [(0, 0)] * 4)),
        ],
    ),
    "pad_value_ignored": (
        [
            lambda s: s.convolution(
                pad(s, s.input(MAP), BORDER, "PADV2", s.builder.constant([2.0]))
            ),
            lambda s: padded_sum(s, 4),
        ],
        [
            lambda s: pad(s, s.input(MAP), BORDER, "PADV2", s.builder.constant([2.0])),
            lambda s: padded_sum(s, 3),
        ],
    ),
    "pow_negative_base": (
        [lambda s: s.binary("POW", s.input(), 4.0)],
        [lambda s: s.binary("POW", s.input(), 3.0)],
    ),
    "reversed_channels": ([lambda s: reverse(s, 5)], [lambda s: reverse(s, 8)]),
    "runtime_operand_bias": (
        [
            lambda s: dense(s, s.input((3, 4)), 4, weights=s.input((5, 4))),
            lambda s: dense(s, s.input((1, 4)), 4, bias=s.input((5,))),
            lambda s: dense(s, s.input((1, 4)), 4, bias=s.unary("NEG", s.constant((5,)))),
        ],
        [],
    ),
    "slope_names_clash": (
        [
            lambda s: leaking(s, prelu(s, s.binary("MUL", s.convolution(s.input(MAP)), 2.0))),
            lambda s: s.binary("SUB", leaking(s, x := s.unary("SIN", s.input(MAP))), prelu(s, x)),
            lambda s: s.convolution(leaking(s, prelu(s, s.depthwise(s.input(MAP))))),
        ],
        [
            lambda s: prelu(s, leaking(s, s.convolution(s.input(MAP)))),
            lambda s: leaking(s, prelu(s, s.unary("SIN", s.convolution(s.input(MAP))))),
            lambda s: leaking(s, prelu(s, s.input(MAP))),
            lambda s: s.binary("SUB", prelu(s, x := s.unary("SIN", s.input(MAP))), leaking(s, x)),
        ],
    ),
    "spare_lanes": (
        [
            lambda s: s.convolution(logarithm(s, 3), 3),
            lambda s: dense(s, s.reshape(s.unary("NEG", logarithm(s, 3)), (1, 4, 4, 3)), 3),
            lambda s: s.convolution(s.op("GELU", [logarithm(s, 3)], kind="Gelu", approximate=True)),
            lambda s: s.convolution(s.unary("LOG", s.unary("ABS", shifted_layer(s)))),
        ],
        [
            lambda s: s.convolution(logarithm(s, 4), 3),
            lambda s: s.convolution(s.unary("RELU", logarithm(s, 3)), 3),
            lambda s: s.convolution(logarithm(s, 2), 3, groups=2),
        ],
    ),
    "sparse_weights_lost": ([sparse, sparse_apart], []),
    "split_halves_merged": (
        [
            lambda s: halves(s, lambda a, b: s.binary("ADD", a, b)),
            lambda s: halves(s, lambda a, b: s.concat([b, a])),
            lambda s: halves(s, lambda a, b: [s.binary("ADD", b, a), a]),
            unpacked_sum,
        ],
        [lambda s: halves(s, lambda a, b: s.concat([s.unary("TANH", b), a]))],
    ),
    "split_pieces_reordered": (
        [
            lambda s: halves(s, lambda a, b: [whole_slice(s, a), b]),
            lambda s: halves(s, lambda a, b: [s.unary("SIN", s.resize(a, (3, 3))), b]),
        ],
        [lambda s: halves(s, lambda a, b: [a, whole_slice(s, b)])],
    ),
    "stride_ignored": (
        [lambda s: int8_convolution(s, on_steps(s, MAP), stride=2), lambda s: in_int8(s, stride=2)],
        [lambda s: int8_convolution(s, s.input(MAP), size=3, stride=2), in_int8],
    ),
    "too_many_buffers": (
        [
            lambda s: constants(s, 17),
            lambda s: constants(s, 36),
            lambda s: subtractions(s, computed_product(s), 16),
            lambda s: subtractions(s, product(s, s.input(MAP)), 16),
        ],
        [
            lambda s: constants(s, 16),
            lambda s: constants(s, 15, s.convolution(s.input(MAP))),
            lambda s: subtractions(s, product(s, s.input(MAP)), 15),
            lambda s: subtractions(s, transposed(s, 4), 16),
            lambda s: prelu(s, constants(s, 16)),
        ],
    ),
    "transpose_conv_padding": (
        [lambda s: transposed(s, 3), lambda s: transposed(s, 3, has_computed_weights=True)],
        [lambda s: transposed(s, 4)],
    ),
    "variance_in_one_pass": (
        [
            lambda s: centring(s, far_from_zero(s))["result"],
            lambda s: centring(s, far_from_zero(s, (1, 5, 6)), square="MUL")["result"],
        ],
        [
            lambda s: centring(s, s.input(MAP))["result"],
            lambda s: centring(s, far_from_zero(s), axis=1)["result"],
            lambda s: folding(s, far_from_zero(s))["result"],
        ],
    ),
}
