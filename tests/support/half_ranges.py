"""Models whose values leave the range of a half float, though their inputs and outputs do not."""

from dataclasses import replace

import numpy as np

from tests.support.quirks import sketched

SHAPE = 1, 4, 4, 8
RELU = 1


def layer(s, x, gain, size=1, activation=RELU, dtype="float32"):
    channels = x.shape[3]
    values = s.rng.uniform(-1, 1, (8, size, size, channels)) * gain / size
    weights = s.builder.constant(values, dtype)
    if dtype == "float16":
        weights = s.builder.op("DEQUANTIZE", [weights], dtype="float32", version=3)
    fields = {"strideH": 1, "strideW": 1, "fusedActivationFunction": activation}
    return s.op("CONV_2D", [x, weights, s.constant((8,))], (*x.shape[:3], 8), "Conv2D", **fields)


def _chain(s, x):
    wide = s.pool(layer(s, x, 30, 3))
    stream = s.binary("ADD", s.unary("RELU", s.depthwise(wide)), wide)
    stream = s.binary("ADD", layer(s, s.pad(stream, (0, 0), (0, 4)), 2, activation=0), stream)
    flat = s.reshape(s.concat([s.pool(stream, "AVERAGE_POOL_2D"), wide]), (1, 256))
    operands = [flat, s.constant((4, 256), -1e-4, 1e-4), s.constant((4,))]
    return s.op("FULLY_CONNECTED", operands, (1, 4), "FullyConnected")


def _gated(s, x):
    for gain in (10, 1):
        x = layer(s, x, gain, activation=0)
        x = s.binary("MUL", x, s.unary("LOGISTIC", x))
    return layer(s, x, 1e-3, activation=0)


def _half_weights(s, x):
    return layer(s, layer(s, x, 20, dtype="float16"), 1e-3, activation=0, dtype="float16")


def _summed(s, squares):
    """As lowering writes a sum over the channels."""
    operands = [squares, s.builder.constant(np.ones((1, 1, 1, 8))), s.builder.constant([0.0])]
    return s.op("CONV_2D", operands, (*SHAPE[:3], 1), "Conv2D", strideH=1, strideW=1)


def _tiled(s, x):
    return s.op("TILE", [x, s.integers(np.floor_divide(SHAPE, x.shape))], SHAPE)


def _mean(s, x):
    return s.op("MEAN", [x, s.integers([1, 2])], (1, 1, 1, 8), "Reducer", keepDims=True)


def _unit_vectors(square):
    def draw(s, x):
        length = s.unary("SQRT", s.binary("MAXIMUM", _summed(s, square(s, x)), 1e-12))
        return s.binary("DIV", x, _tiled(s, length))

    return draw


def _instance_norm(s, x):
    mean = _tiled(s, _mean(s, x))
    variance = _mean(s, s.binary("SQUARED_DIFFERENCE", x, mean))
    scale = s.unary("RSQRT", s.binary("ADD", variance, 1e-12))
    return s.binary("MUL", s.binary("SUB", x, mean), scale)


def _two_pooled_norms(s, x):
    def norm(x):
        fields = {"filterHeight": 1, "filterWidth": 4, "strideH": 1, "strideW": 4}
        mean = s.op("AVERAGE_POOL_2D", [s.unary("SQUARE", x)], (1, 4, 1, 8), "Pool2D", **fields)
        return s.binary("MUL", x, _tiled(s, s.unary("RSQRT", mean)))

    return s.binary("ADD", norm(x), norm(s.pool(x)))


_NORMS = {
    "square": _unit_vectors(lambda s, x: s.unary("SQUARE", x)),
    "mul": _unit_vectors(lambda s, x: s.binary("MUL", x, x)),
    "pow": _unit_vectors(lambda s, x: s.binary("POW", s.unary("ABS", x), 2.0)),
    "instance_norm": _instance_norm,
    "two_norms": _two_pooled_norms,
}
_MIXED = np.logspace(-4, 0, 16).reshape(1, 4, 4, 1)
# By name: the fault, the model, and the size of its input.
HALF_RANGES = {
    "chain": ("fp16_overflow", _chain, 1e4),
    "gated": ("fp16_overflow", _gated, 1e4),
    "half_weights": ("fp16_overflow", _half_weights, 1e4),
    "mixed_lengths": ("fp16_underflow", _NORMS["square"], _MIXED),
    **{f"large_{name}": ("fp16_overflow", draw, 1e3) for name, draw in _NORMS.items()},
    **{f"small_{name}": ("fp16_underflow", draw, 1e-4) for name, draw in _NORMS.items()},
}


def case_of(name):
    _, draw, size = HALF_RANGES[name]
    case = sketched(lambda s: draw(s, s.input(SHAPE)))
    return replace(case, inputs=[np.float32(case.inputs[0] * size)])
