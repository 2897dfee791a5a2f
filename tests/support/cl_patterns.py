"""Tiny models on either side of the boundary of each fault of the OpenCL back end."""

import numpy as np

from glfuse.selftest.builder import options
from tests.support import drift_patterns as shared
from tests.support.drift_patterns import BORDER, MAP, cumulative, halves, pad
from tests.support.normalizations import centring

GRID = 0.02, 3
ROW = 1, 1, 4, 4


def product(s, left, right, shape, **flags):
    return s.op("BATCH_MATMUL", [left, right], shape, "BatchMatMul", **flags)


def softmax(s, x):
    return s.op("SOFTMAX", [x], kind="Softmax", beta=1.0)


def low_logits(s, shape, depth):
    """The spare lanes of an input hold 1, 2 and 3, whatever its values are."""
    x = s.input(shape)
    s.inputs[-1] -= depth
    return softmax(s, x)


def mean(s, shape, axes):
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    return s.op("MEAN", [s.input(shape), s.integers(axes)], kept, "Reducer")


def indices(s, shape, count):
    s.inputs.append(s.rng.integers(count, size=shape).astype(np.int32))
    return s.builder.input(shape, "int32")


def one_hot(s, shape):
    operands = [indices(s, shape, 5), s.integers(5), *map(s.builder.constant, (1.0, 0.25))]
    return s.op("ONE_HOT", operands, (*shape, 5), "OneHot", axis=-1)


def gathered(s, axis, count):
    shape = (*MAP[:axis], count, *MAP[axis + 1 :])
    return s.op("GATHER", [s.input(MAP), indices(s, (count,), 4)], shape, "Gather", axis=axis)


def with_zero_lanes(s, shape):
    return s.reshape(s.input((1, int(np.prod(shape)))), shape)


def selected(s, shape):
    mask = s.builder.op(
        "GREATER", [with_zero_lanes(s, shape), s.builder.constant(0.0)], dtype="bool"
    )
    return s.op("SELECT_V2", [mask, s.input(MAP), s.input(MAP)], MAP)


def thresholded(s, x, bound=None):
    is_above = s.builder.op("GREATER", [x, bound or s.builder.constant(0.1)], MAP, dtype="bool")
    return (
        s.unary("SIN", s.unary("CAST", is_above))
        if bound
        else s.op("SELECT_V2", [is_above, s.input(MAP), s.input(MAP)], MAP)
    )


def scaled_groups(s, factors):
    return s.convolution(s.binary("MUL", s.input((1, 4, 4, 8)), factors), 3, 8, groups=2)


def magnified_gelu(s, is_approximate):
    """Near -2.7 the two forms differ by several percent."""
    x = s.input()
    s.inputs[-1] = s.inputs[-1] / 10 - 2.7
    return s.op("GELU", [x], kind="Gelu", approximate=is_approximate)


def sunken(s, depth):
    x = s.input(MAP)
    s.inputs[-1] = (s.inputs[-1] - 2) * depth
    return s.pool(x)


def with_unread_piece(s, is_read_again):
    def join(first, _):
        y = s.unary("SIN", first)
        return [y, s.pool(y)] if is_read_again else y

    return halves(s, join)


def in_steps(s, name, operands, shape, table=None, of=MAP):
    """The operator, in int8, of an input and of these further operands."""
    steps = s.builder.op("QUANTIZE", [s.input(of)], dtype="int8", quantization=GRID)
    result = s.builder.op(name, [steps, *operands], shape, table, "int8", GRID, version=2)
    return s.builder.op("DEQUANTIZE", [result], dtype="float32", version=2)


def padded_in_steps(s, value):
    operands = [s.integers(BORDER), s.builder.constant(value, "int8", quantization=GRID)]
    return in_steps(s, "PADV2", operands, (1, 6, 6, 4))


def padded_by_a_half(s, value):
    half = s.builder.constant(value, "float16")
    value = s.builder.op("DEQUANTIZE", [half], dtype="float32", version=3)
    return pad(s, s.input(MAP), BORDER, "PADV2", value)


def cell(s, units):
    layer = [s.constant((4 * units, 4 + units)), s.constant((4 * units,))]
    operands = [s.input((1, 4)), s.input((1, units)), *layer, s.input((1, units))]
    results = [s.builder.tensor((1, width)) for width in (units, units, 4 + units, 4 * units)]
    table = options("LSTM", fusedActivationFunction=4, kernelType=1)
    s.builder.operator("LSTM", operands, results, table, version=2)
    return results


def like_drift(code, faulty=(0,), right=(0,)):
    """Those of ML Drift's patterns that hold here too, by their places."""
    sides = zip(shared.PATTERNS[code], (faulty, right), strict=True)
    return tuple([draws[place] for place in places] for draws, places in sides)


# For each code: the models that have the fault, and their neighbours that do not.
PATTERNS = {
    "activation_ignored": like_drift("activation_ignored", right=()),
    "cumsum_flags_ignored": like_drift("cumsum_flags_ignored", (0, 1)),
    "depth_multiplier_garbled": (
        [lambda s: s.depthwise(s.input(MAP), 2)],
        [lambda s: s.depthwise(s.input((1, 4, 4, 1)), 4)],
    ),
    "duplicate_input": (
        [lambda s: s.binary("MAXIMUM", x := s.input(), s.reshape(x, x.shape))],
        [lambda s: s.binary("MAXIMUM", x := s.input(), s.unary("SIN", x))],
    ),
    "first_axis_as_batch": (
        [
            lambda s: s.binary("ADD", s.input((3, 4)), (3, 4)),
            lambda s: s.binary("MUL", s.input(MAP), s.input((4,))),
            lambda s: cumulative(s, (3, 4), 0),
            lambda s: selected(s, (4, 4, 1)),
            lambda s: product(s, s.input((3, 4)), s.input((4, 5)), (3, 5)),
        ],
        [
            lambda s: s.binary("ADD", s.input((3, 4)), (4,)),
            lambda s: product(s, s.input((1, 3, 4)), s.input((1, 4, 5)), (1, 3, 5)),
        ],
    ),
    "gelu_approximation_ignored": (
        [lambda s: magnified_gelu(s, True)],
        [lambda s: magnified_gelu(s, False)],
    ),
    "implicit_flatten": (
        [lambda s: shared.dense(s, s.input(MAP), 4)],
        [lambda s: shared.dense(s, s.reshape(s.input(MAP), (16, 4)), 4)],
    ),
    "indices_overrun": (
        [lambda s: gathered(s, 3, 3)],
        [lambda s: gathered(s, 3, 4), lambda s: gathered(s, 2, 3), lambda s: gathered(s, 3, 1)],
    ),
    "infinite_pad_value": like_drift("infinite_pad_value"),
    "leaky_relu_slope": like_drift("leaky_relu_slope"),
    "linked_type_change": (
        [
            lambda s: thresholded(s, s.binary("MUL", s.input(ROW), MAP)),
        ],
        [
            lambda s: thresholded(s, s.binary("MUL", s.input(MAP), ROW)),
            lambda s: thresholded(s, s.input(ROW), s.input(MAP)),
        ],
    ),
    "linked_without_batch": (
        [lambda s: s.binary("ADD", s.input((2, 4, 4, 4)), s.convolution(s.input(MAP)))],
        [lambda s: s.binary("ADD", s.convolution(s.input(MAP)), s.input((2, 4, 4, 4)))],
    ),
    "lstm_units": ([lambda s: cell(s, 3)], [lambda s: cell(s, 4)]),
    "matmul_transpose_ignored": (
        [
            lambda s: product(s, s.input(MAP), s.input(MAP), MAP, adjY=True),
            lambda s: product(s, s.input(MAP), s.input(MAP), MAP, adjX=True),
            lambda s: product(s, s.input(MAP), s.constant((4, 4)), MAP, adjY=True),
        ],
        [shared.computed_product],
    ),
    "max_pool_floor": ([lambda s: sunken(s, 20000)], [lambda s: sunken(s, 2000)]),
    "mean_misplaced": (
        [
            lambda s: mean(s, MAP, [3]),
            lambda s: mean(s, (2, 3, 4), [2]),
            lambda s: in_steps(
                s, "MEAN", [s.integers([3])], (1, 4, 4), options("Reducer"), (1, 4, 4, 5)
            ),
        ],
        [lambda s: mean(s, MAP, [1, 2]), lambda s: mean(s, MAP, [1])],
    ),
    "negative_axis": like_drift("negative_axis", (0, 1)),
    "norm_operands_confused": like_drift("norm_operands_confused", (0, 1)),
    "one_hot_first_index": ([lambda s: one_hot(s, (1, 4))], [lambda s: one_hot(s, (4,))]),
    "operand_not_repeated": (
        [
            lambda s: s.binary("ADD", with_zero_lanes(s, (1, 4, 4, 1)), s.input(MAP)),
            lambda s: selected(s, (1, 4, 4, 1)),
            lambda s: product(s, s.input((2, 3, 4)), s.input((1, 4, 5)), (2, 3, 5)),
        ],
        [
            lambda s: s.binary("ADD", s.input(MAP), s.input((1, 4, 4, 1))),
            lambda s: s.binary("SUB", s.input((1, 4, 4, 1)), s.input(MAP)),
            lambda s: selected(s, (1, 1, 4, 4)),
        ],
    ),
    "output_displaced": (
        [lambda s: with_unread_piece(s, True)],
        [lambda s: with_unread_piece(s, False)],
    ),
    "output_fused_away": (
        [
            lambda s: shared.also_output(s, lambda y: s.binary("MUL", y, 2.0)),
            lambda s: [y := s.unary("SIN", s.input()), s.unary("RELU", y)],
        ],
        [lambda s: [y := s.unary("SIN", s.input()), s.unary("RELU", y), s.unary("COS", y)]],
    ),
    "pad_axes_shifted": like_drift("pad_axes_shifted"),
    "pad_merged_into_pool": like_drift("pad_merged_into_pool"),
    "pad_value_ignored": (
        [
            *shared.PATTERNS["pad_value_ignored"][0],
            lambda s: padded_in_steps(s, 50),
            lambda s: padded_by_a_half(s, -2.5),
        ],
        [
            shared.PATTERNS["pad_value_ignored"][1][0],
            lambda s: padded_in_steps(s, GRID[1]),
            lambda s: s.op(
                "MAX_POOL_2D", [padded_by_a_half(s, -np.inf)], MAP, "Pool2D", **shared.WINDOW
            ),
        ],
    ),
    "scale_folded_wrongly": (
        [
            lambda s: scaled_groups(s, (8,)),
            lambda s: s.binary("MUL", s.convolution(s.input(MAP), channels=1), (4,)),
            lambda s: s.convolution(s.binary("MUL", s.input((1, 4, 4, 1)), (4,))),
        ],
        [lambda s: scaled_groups(s, 2.0)],
    ),
    "slope_names_clash": like_drift("slope_names_clash"),
    "softmax_spare_lanes": (
        [
            lambda s: low_logits(s, (1, 1, 3, 6), 90),
            lambda s: softmax(s, low_logits(s, (1, 1, 3, 6), 5)),
            lambda s: softmax(s, s.binary("DIV", s.input((1, 1, 2, 3)), (3,))),
        ],
        [
            lambda s: low_logits(s, (1, 1, 3, 6), 80),
            lambda s: low_logits(s, (1, 1, 7, 6), 90),
            lambda s: low_logits(s, (1, 1, 3, 8), 90),
            lambda s: softmax(s, low_logits(s, (1, 1, 3, 6), 0)),
        ],
    ),
    "spare_lanes": (
        [
            lambda s: s.convolution(s.unary("LOG", s.unary("ABS", shared.shifted_layer(s)))),
            lambda s: s.pad(s.input(), channels=(0, 1)),
            lambda s: s.pad(s.input((1, 2, 3, 1)), channels=(0, 1)),
        ],
        [
            lambda s: s.convolution(shared.logarithm(s, 3), 3),
            lambda s: s.pad(s.input(), channels=(1, 0)),
            lambda s: pad(s, s.input(), BORDER),
        ],
    ),
    "split_halves_merged": (
        [
            lambda s: halves(s, lambda a, b: s.binary("ADD", a, b)),
            shared.unpacked_sum,
            lambda s: halves(s, lambda a, b: [b, s.unary("SIN", s.concat([a, b]))]),
            lambda s: halves(s, lambda a, b: [b, s.concat([b, a])]),
        ],
        [lambda s: halves(s, lambda a, b: s.binary("SUB", a, b))],
    ),
    "split_pieces_reordered": like_drift("split_pieces_reordered"),
    "transpose_conv_padding": like_drift("transpose_conv_padding", (0, 1)),
    "variance_in_one_pass": (
        [lambda s: centring(s, shared.far_from_zero(s))["result"]],
        [lambda s: centring(s, s.input(MAP))["result"]],
    ),
}
