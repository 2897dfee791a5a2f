"""Tiny models at the border of what the real delegate claims, and its recorded answers to them.

`python -m benchmarks.record` writes the record.
"""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np

from glfuse.selftest.builder import options
from glfuse.selftest.cases.control import counted_loop
from tests.support.quirks import MAP, sketched

RECORD = Path(__file__).parents[1] / "data" / "blockers.json"
ROW, WIDE = (1, 4), (1, 2, 2, 4)
BLOCKERS = {}


def add(prefix, draws, wrap=lambda draw, s: draw(s)):
    for name, draw in draws.items():
        BLOCKERS[f"{prefix}-{name}"] = partial(sketched, partial(wrap, draw))


@cache
def recorded():
    """By name: if it `starts`, what it `declined`, and `on_gpu` unless that is everything."""
    return json.loads(RECORD.read_text())


def typed(s, dtype, shape=ROW):
    s.inputs.append(np.zeros(shape, dtype))
    return s.builder.input(shape, dtype)


def op(s, name, inputs, shape=None, dtype=None, kind=None, version=1, **fields):
    table = kind and options(kind, **fields)
    return s.builder.op(name, inputs, shape, table, dtype, version=version)


def cast(s, x, dtype="float32"):
    return op(s, "CAST", [x], dtype=dtype)


def less(s, dtype="float32"):
    return op(s, "LESS", [typed(s, dtype), typed(s, dtype)], dtype="bool")


def select(s, mask, shape=ROW, dtype="float32", name="SELECT_V2"):
    return op(s, name, [mask, typed(s, dtype, shape), typed(s, dtype)], ROW, dtype)


def gather(s, x, indices):
    return op(s, "GATHER", [x, indices], (*indices.shape, *x.shape[1:]), kind="Gather")


def one_hot(s, indices):
    operands = [indices, s.integers(4), s.builder.constant(1.0), s.builder.constant(0.0)]
    return op(s, "ONE_HOT", operands, (*indices.shape, 4), "float32", "OneHot", axis=-1)


def dequantized(s, shape, dtype="int8"):
    grid = None if dtype == "float16" else (0.1, 0)
    stored = s.builder.constant(np.ones(shape), dtype, quantization=grid)
    return op(s, "DEQUANTIZE", [stored], dtype="float32", version=2 + (grid is None))


def convolved(s, weights, bias=None, name="CONV_2D"):
    kind = "Conv2D" if name == "CONV_2D" else "DepthwiseConv2D"
    fields = {"strideH": 1, "strideW": 1} | ({} if name == "CONV_2D" else {"depthMultiplier": 1})
    operands = [s.input(WIDE), weights, bias or s.constant((4,))]
    return op(s, name, operands, kind=kind, **fields)


def dense(s, weights, bias):
    return op(s, "FULLY_CONNECTED", [s.input(ROW), weights, bias], kind="FullyConnected")


def arithmetic(s, name, x, integers):
    kind = None if name in ("MAXIMUM", "MINIMUM") else name.title()
    return op(s, name, [x, s.integers(integers)], kind=kind)


def leading(s, x, count):
    bounds = map(s.integers, ([0], [count], [1]))
    return op(s, "STRIDED_SLICE", [x, *bounds], (count,), kind="StridedSlice")


def reshaped(s, x, shape):
    return op(s, "RESHAPE", [x, s.integers(shape)], shape)


def unsized(s, x):
    """A converter marks the sizes that it does not know."""
    s.builder.graph.tensors[x.index].shapeSignature = [-1] * len(x.shape)
    return x


def shape_of(s, x):
    return op(s, "SHAPE", [x], (len(x.shape),), "int32", "Shape", outType=2)


def computed(s, shape):
    """A constant to glfuse, and the result of a declined operator to the delegate."""
    return s.unary("TANH", s.constant(shape))


def split(s, x):
    pieces = [s.builder.tensor((*x.shape[:3], x.shape[3] // 2)) for _ in range(2)]
    s.builder.operator("SPLIT", [s.integers(3), x], pieces, options("Split", numSplits=2))
    return pieces


_CASTS = (
    "int32>float32 float32>int32 int32>int32 float32>float32 float32>bool bool>float32 "
    "int32>bool bool>int32 int64>float32 float32>int64 uint8>float32 float32>uint8"
)
add(
    "cast",
    {pair: pair.split(">") for pair in _CASTS.split()},
    lambda pair, s: cast(s, typed(s, pair[0]), pair[1]),
)
add(
    "mask",
    {
        "returned": less,
        "cast": lambda s: cast(s, less(s)),
        "cast_and_read": lambda s: s.unary("TANH", cast(s, less(s))),
        "cast_and_read_twice": lambda s: [s.unary("SIN", y := cast(s, less(s))), s.unary("COS", y)],
        "cast_and_returned": lambda s: [cast(s, mask := less(s)), mask],
        "cast_twice": lambda s: [cast(s, mask := less(s)), cast(s, mask)],
        "cast_to_integers": lambda s: cast(s, less(s), "int32"),
        "of_integers": lambda s: cast(s, less(s, "int32")),
        "selects": lambda s: select(s, less(s)),
        "and": lambda s: op(s, "LOGICAL_AND", [less(s), less(s)]),
        "and_cast": lambda s: cast(s, op(s, "LOGICAL_AND", [less(s), less(s)])),
    },
)
add(
    "select",
    {
        "first_version": lambda s: select(s, typed(s, "bool"), name="SELECT"),
        "integers": lambda s: select(s, typed(s, "bool"), dtype="int32"),
        "broadcast": lambda s: select(s, typed(s, "bool"), (4,)),
        "scalar": lambda s: select(s, typed(s, "bool"), (1,)),
    },
)
add(
    "indices",
    {
        "table": lambda s: gather(s, s.constant((5, 4)), typed(s, "int32", (1,))),
        "table_by_matrix": lambda s: gather(s, s.constant((5, 4)), typed(s, "int32", (1, 2))),
        "constant": lambda s: gather(s, s.input(ROW), s.integers([0])),
        "constant_int64": lambda s: gather(s, s.input(ROW), s.builder.constant([0], "int64")),
        "both_constant": lambda s: s.binary(
            "MUL", s.input(ROW), gather(s, s.constant((5, 4)), s.integers([0]))
        ),
        "scalar": lambda s: gather(s, s.input(ROW), s.integers(0)),
        "int64": lambda s: gather(s, s.input(ROW), typed(s, "int64", (1,))),
        "of_integers": lambda s: gather(s, typed(s, "int32"), s.integers([0])),
        "one_hot": lambda s: one_hot(s, typed(s, "int32", (1,))),
        "one_hot_row": lambda s: one_hot(s, typed(s, "int32", (1, 3))),
        "one_hot_rows": lambda s: one_hot(s, typed(s, "int32", (2, 3))),
        "one_hot_int64": lambda s: one_hot(s, typed(s, "int64", (1,))),
    },
)
add(
    "integers",
    {
        "transpose": lambda s: op(s, "TRANSPOSE", [typed(s, "int32"), s.integers([1, 0])], (4, 1)),
        "sum": lambda s: op(s, "SUM", [typed(s, "int32"), s.integers(0)], (4,), kind="Reducer"),
        "sign": lambda s: op(s, "SIGN", [typed(s, "int32")]),
    },
)
add(
    "constants",
    {
        **{
            name.lower(): lambda s, c, name=name: s.unary(name, c)
            for name in ("TANH", "HARD_SWISH", "RELU", "RELU6", "RELU_N1_TO_1")
        },
        **{
            name.lower(): lambda s, c, name=name: s.binary(name, c, (4,))
            for name in ("ADD", "MUL", "SUB")
        },
        "leaky_relu": lambda s, c: op(s, "LEAKY_RELU", [c], kind="LeakyRelu", alpha=0.1),
        "prelu": lambda s, c: op(s, "PRELU", [c, s.constant((1, 1, 4))]),
        "add_n": lambda s, c: op(s, "ADD_N", [c, s.constant(WIDE)]),
        "convolution": lambda s, c: s.convolution(c),
        "depthwise": lambda s, c: s.depthwise(c),
        "matmul": lambda s, c: op(s, "BATCH_MATMUL", [c, s.constant((4, 4))], kind="BatchMatMul"),
        "pool": lambda s, c: s.pool(c),
        "pad": lambda s, c: s.pad(c, (1, 1)),
        "reshape": lambda s, c: s.reshape(c, (1, 4, 1, 4)),
        "concat": lambda s, c: s.concat([c, s.constant(WIDE)]),
        "pack": lambda s, c: op(
            s, "PACK", [s.constant((1, 2, 4))] * 2, WIDE, kind="Pack", valuesCount=2, axis=1
        ),
        "split": lambda s, c: split(s, c)[0],
        "strided_slice": lambda s, c: s.strided(c, [1, 1, 2, 4], [1] * 4, (1, 1, 2, 4)),
        "softmax": lambda s, c: op(s, "SOFTMAX", [c], kind="Softmax", beta=1.0),
        "transpose": lambda s, c: op(s, "TRANSPOSE", [c, s.integers([0, 2, 1, 3])]),
        "sum": lambda s, c: op(
            s, "SUM", [c, s.integers([1])], (1, 1, 2, 4), kind="Reducer", keepDims=True
        ),
        "chain": lambda s, c: s.unary("ABS", s.unary("TANH", c)),
    },
    lambda draw, s: s.binary("MUL", y := draw(s, s.constant(WIDE)), s.input(y.shape)),
)
add(
    "operand",
    {
        "int8_weights": lambda s: convolved(s, dequantized(s, (4, 1, 1, 4))),
        "half_weights": lambda s: convolved(s, dequantized(s, (4, 1, 1, 4), "float16")),
        "uint8_summand": lambda s: s.binary("ADD", s.input(WIDE), dequantized(s, WIDE, "uint8")),
        "int8_table": lambda s: gather(s, dequantized(s, (5, 4)), typed(s, "int32", (1, 2))),
        "computed_weights": lambda s: convolved(s, computed(s, (4, 1, 1, 4))),
        "computed_filter": lambda s: convolved(
            s, computed(s, (1, 1, 1, 4)), name="DEPTHWISE_CONV_2D"
        ),
        "computed_bias": lambda s: convolved(s, s.constant((4, 1, 1, 4)), computed(s, (4,))),
        "computed_both": lambda s: convolved(s, computed(s, (4, 1, 1, 4)), computed(s, (4,))),
        "computed_matrix": lambda s: dense(s, computed(s, (4, 4)), s.constant((4,))),
        "computed_dense_bias": lambda s: dense(s, s.constant((4, 4)), computed(s, (4,))),
        "computed_vector": lambda s: s.binary("ADD", s.input(WIDE), computed(s, (4,))),
        "computed_map": lambda s: s.binary("SUB", s.input(WIDE), computed(s, WIDE)),
        "computed_piece": lambda s: s.concat([s.input(WIDE), computed(s, WIDE)]),
    },
)


def _binary_of_integers(name, neutral):
    return lambda s, sizes: arithmetic(s, name, sizes, [neutral] * 2)


def _packed(s, sizes):
    bounds = [1], [2], [1]
    operands = [sizes, *map(s.integers, bounds)]
    size = op(s, "STRIDED_SLICE", operands, (), kind="StridedSlice", shrinkAxisMask=1)
    return op(s, "PACK", [s.integers(1), size], (2,), kind="Pack", valuesCount=2)


add(
    "shape_through",
    {
        "nothing": lambda s, sizes: sizes,
        **{name.lower(): _binary_of_integers(name, 0) for name in ("ADD", "SUB", "MAXIMUM")},
        **{name.lower(): _binary_of_integers(name, 1) for name in ("MUL", "DIV")},
        "minimum": _binary_of_integers("MINIMUM", 99),
        "pack": _packed,
        "slice": lambda s, sizes: op(s, "SLICE", [sizes, s.integers([0]), s.integers([2])]),
        "strided_slice": lambda s, sizes: leading(s, sizes, 2),
        "gather": lambda s, sizes: gather(s, sizes, s.integers([0, 1])),
        "reshape": lambda s, sizes: reshaped(s, sizes, (2,)),
        "tile": lambda s, sizes: op(s, "TILE", [sizes, s.integers([1])]),
        "concat": lambda s, sizes: op(
            s, "CONCATENATION", [leading(s, sizes, 1), s.integers([12])], (2,), kind="Concatenation"
        ),
        "product": lambda s, sizes: op(
            s, "REDUCE_PROD", [reshaped(s, sizes, (2, 1)), s.integers([1])], (2,), kind="Reducer"
        ),
        "sum": lambda s, sizes: op(
            s, "SUM", [reshaped(s, sizes, (2, 1)), s.integers([1])], (2,), kind="Reducer"
        ),
        "squeeze": lambda s, sizes: op(s, "SQUEEZE", [sizes], kind="Squeeze"),
        "broadcast_args": lambda s, sizes: op(s, "BROADCAST_ARGS", [sizes, sizes]),
        "cast": lambda s, sizes: cast(s, cast(s, sizes, "int64"), "int32"),
    },
    lambda draw, s: op(
        s,
        "RESHAPE",
        [s.unary("TANH", s.input()), draw(s, shape_of(s, s.input((1, 12))))],
        (1, 12),
    ),
)


def _full_lstm(s):
    def state():
        ref = s.builder.tensor(ROW)
        s.builder.graph.tensors[ref.index].isVariable = True
        return ref

    weights, biases = [s.constant((4, 4)) for _ in range(8)], [s.constant((4,)) for _ in range(4)]
    operands = [s.input(ROW), *weights, *[None] * 3, *biases, None, None, state(), state()]
    return op(s, "LSTM", operands, kind="LSTM", fusedActivationFunction=4)


def _positives(s):
    x = s.unary("TANH", s.input(ROW))
    mask = op(s, "GREATER", [x, s.constant(())], dtype="bool")
    return [x, op(s, "WHERE", [mask], (1, 2), "int64")]


add(
    "foreign",
    {
        "full_lstm": _full_lstm,
        "where": _positives,
        "padding_as_input": lambda s: op(s, "PAD", [s.input(), typed(s, "int32", (4, 2))]),
        "sign_bit": lambda s: op(s, "MUL", [s.input()] * 2, kind="Mul", fusedActivationFunction=5),
        "slice_from_an_input": lambda s: op(
            s, "SLICE", [s.input(), typed(s, "int32", (4,)), s.integers(MAP)]
        ),
    },
)

# Each takes a map, and a function that turns integers into an operand.
_SIZED = {
    "tile": lambda s, x, of: op(s, "TILE", [x, of([1, 1, 1, 1])]),
    "broadcast_to": lambda s, x, of: op(s, "BROADCAST_TO", [x, of(MAP)], version=2),
    "fill": lambda s, x, of: s.binary(
        "ADD", x, op(s, "FILL", [of(MAP), s.builder.constant(1.0)], MAP, "float32")
    ),
    "slice": lambda s, x, of: unsized(s, op(s, "SLICE", [x, s.integers([0] * 4), of(MAP)])),
    "strided_slice": lambda s, x, of: op(
        s, "STRIDED_SLICE", [x, s.integers([0] * 4), of(MAP), of([1] * 4)], kind="StridedSlice"
    ),
    "bilinear": lambda s, x, of: op(s, "RESIZE_BILINEAR", [x, of([2, 2])], kind="ResizeBilinear"),
    "nearest": lambda s, x, of: op(
        s, "RESIZE_NEAREST_NEIGHBOR", [x, of([2, 2])], kind="ResizeNearestNeighbor"
    ),
    "transposed": lambda s, x, of: op(
        s,
        "TRANSPOSE_CONV",
        [of(MAP), s.constant((3, 1, 1, 3)), x],
        MAP,
        "float32",
        "TransposeConv",
        strideH=1,
        strideW=1,
    ),
    "pad": lambda s, x, of: op(s, "PAD", [x, of([[0, 0]] * 4)]),
    "mirror_pad": lambda s, x, of: op(s, "MIRROR_PAD", [x, of([[0, 0]] * 4)], kind="MirrorPad"),
    "transpose": lambda s, x, of: op(s, "TRANSPOSE", [x, of([0, 2, 1, 3])]),
    "mean": lambda s, x, of: op(s, "MEAN", [x, of([1, 2])], (1, 3), kind="Reducer"),
    "sum": lambda s, x, of: op(s, "SUM", [x, of([1, 2])], (1, 3), kind="Reducer"),
    "expand_dims": lambda s, x, of: op(s, "EXPAND_DIMS", [x, of([0])], (1, *MAP)),
    "arg_max": lambda s, x, of: op(
        s, "ARG_MAX", [x, of([3])], MAP[:3], "int32", "ArgMax", outputType=2
    ),
    "range": lambda s, x, of: [x, op(s, "RANGE", [of(0), of(3), of(1)], (3,))],
    "cumsum": lambda s, x, of: op(s, "CUMSUM", [x, of(1)], kind="Cumsum"),
}


def _sized_by(through, draw, s):
    def of(values):
        stored = s.integers(values)
        return arithmetic(s, through, stored, int(through == "MUL"))

    return draw(s, s.unary("TANH", s.input()), of)


add("size_from_mul", _SIZED, partial(_sized_by, "MUL"))
add("size_from_sub", _SIZED, partial(_sized_by, "SUB"))


def sliced_by_counter(s, slot):
    """A loop in which the counter decides a SLICE's start (slot 1) or its size (slot 2)."""

    def step(inner, i, y):
        operands = [y, inner.constant([0, 0], "int32"), inner.constant([1, 4], "int32")]
        zeros = inner.op("SUB", [i, i])
        operands[slot] = inner.op("ADD", [operands[slot], zeros])
        piece = inner.op("SLICE", operands, ROW)
        if slot == 2:
            inner.graph.tensors[piece.index].shapeSignature = [-1, -1]
        return [piece]

    return counted_loop(s.builder, 2, [s.unary("SIN", s.input(ROW))], step)
