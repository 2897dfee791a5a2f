"""Models that fail in fp16, in the spellings that people use, and that a stable form repairs."""

from dataclasses import replace

import numpy as np

from tests.support import normalizations
from tests.support.quirks import sketched

ROWS, PATCH, PICTURE = (1, 1, 6, 32), (1, 4, 4, 4), (1, 24, 24, 4)
LOWEST = float(np.finfo(np.float32).min)


def signal(s, size=1.0, shape=ROWS, offset=0.0, silent_rows=0):
    x = s.input(shape)
    s.inputs[-1] = np.float32(s.inputs[-1] * size + offset)
    s.inputs[-1][..., :silent_rows, :] = 0
    return x


def mask(s, shape):
    x = s.input(shape)
    s.inputs[-1] = np.float32(s.inputs[-1] > -0.5)
    return x


def reduced(s, name, x, axes=(3,)):
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return s.op(name, [x, s.integers(axes)], shape, "Reducer", keepDims=True)


def softmax(s, x):
    return s.op("SOFTMAX", [x], kind="Softmax", beta=1.0)


def long_attention(s, keys=8192):
    weights, values = softmax(s, signal(s, 0.2, (1, 1, 4, keys))), signal(s, 1, (1, 1, keys, 8), 50)
    return s.op("BATCH_MATMUL", [weights, values], (1, 1, 4, 8), "BatchMatMul")


def rms_norm(s, x, epsilon=1e-6):
    power = reduced(s, "MEAN", s.binary("MUL", x, x))
    return s.binary("MUL", x, s.unary("RSQRT", s.binary("ADD", power, epsilon)))


def summed_norm(s, x, epsilon, axes=(3,)):
    def mean(y):
        count = np.prod([y.shape[axis] for axis in axes])
        return s.binary("MUL", reduced(s, "SUM", y, axes), float(1 / count))

    centred = s.binary("SUB", x, mean(x))
    variance = mean(s.unary("SQUARE", centred))
    return s.binary("DIV", centred, s.unary("SQRT", s.binary("ADD", variance, epsilon)))


def unit_vectors(s, x):
    length = s.unary("SQRT", reduced(s, "SUM", s.unary("SQUARE", x)))
    return s.binary("DIV", x, s.binary("MAXIMUM", length, 1e-12))


def level(s, floor, *parts):
    first, *others = (s.unary("SQUARE", x) for x in parts)
    power = s.binary("ADD", first, *others) if others else first
    return s.unary("LOG", s.binary("ADD", power, floor))


def pooled(s, x):
    return s.binary("MUL", reduced(s, "SUM", x, (1, 2)), 1e-3)


def written_softmax(s, x):
    powers = s.unary("EXP", x)
    return s.binary("DIV", powers, reduced(s, "SUM", powers))


def masked_softmax(s, factor):
    hidden = s.binary("SUB", s.builder.constant(1.0), mask(s, (1, 1, 1, 32)))
    return softmax(s, s.binary("ADD", signal(s), s.binary("MUL", hidden, factor)))


def masked_fill(s):
    x = signal(s, shape=(1, 2, 8, 8))
    operands = [mask(s, (1, 1, 1, 8)), s.builder.constant(0.0)]
    is_off, low = s.builder.op("EQUAL", operands, dtype="bool"), s.builder.constant(-1e9)
    return softmax(s, s.op("SELECT_V2", [is_off, low, x], x.shape))


def cosine(s):
    a, b = signal(s), signal(s, offset=0.3)
    lengths = (s.unary("SQRT", reduced(s, "SUM", s.unary("SQUARE", x))) for x in (a, b))
    divisor = s.binary("MAXIMUM", s.binary("MUL", *lengths), 1e-8)
    return s.binary("DIV", reduced(s, "SUM", s.binary("MUL", a, b)), divisor)


def masked_mean(s):
    x, weights = signal(s), mask(s, (1, 1, 6, 1))
    count = s.binary("MAXIMUM", reduced(s, "SUM", weights, (2,)), 1e-9)
    return s.binary("DIV", reduced(s, "SUM", s.binary("MUL", x, weights), (2,)), count)


def biased(s, bias):
    operands = [signal(s, shape=PATCH), s.constant((4, 1, 1, 4)), s.builder.constant(bias)]
    return s.op("CONV_2D", operands, PATCH, "Conv2D", strideH=1, strideW=1)


def below_threshold(s):
    x = s.unary("ABS", signal(s, silent_rows=2))
    return s.unary("CAST", s.builder.op("LESS", [x, s.builder.constant(1e-8)], dtype="bool"))


# By name: the fault, words of the change that cures it, and the model.
HALF_PATTERNS = {
    "rms_norm": ("fp16_overflow", "largest of them", lambda s: rms_norm(s, signal(s, 600))),
    "keras_norm": (
        "fp16_overflow",
        "largest of them",
        lambda s: normalizations.folding(s, signal(s, 600))["result"],
    ),
    "flax_norm": (
        "fp16_overflow",
        "mean off before squaring",
        lambda s: normalizations.from_moments(s, signal(s, 600), gain=0.5)["result"],
    ),
    "silent_rows": (
        "fp16_underflow",
        "largest of them",
        lambda s: summed_norm(s, signal(s, silent_rows=2), 1e-5),
    ),
    "tiny_epsilon": ("fp16_underflow", "largest of them", lambda s: rms_norm(s, signal(s), 1e-12)),
    "unit_vectors": ("fp16_underflow", "largest of them", lambda s: unit_vectors(s, signal(s))),
    "instance_norm": (
        "fp16_overflow",
        "largest of them",
        lambda s: summed_norm(s, signal(s, 100, PICTURE, 200), 1e-3, (1, 2)),
    ),
    "level": (
        "fp16_underflow",
        "largest of them",
        lambda s: level(s, 1e-10, signal(s, silent_rows=2)),
    ),
    "spectrum": (
        "fp16_overflow",
        "largest of them",
        lambda s: level(s, 1e-20, signal(s, 400), signal(s, 400)),
    ),
    "log_floor": (
        "fp16_underflow",
        "bounded its result",
        lambda s: s.unary("LOG", s.binary("MAXIMUM", signal(s, 30), 1e-10)),
    ),
    "pooled": ("fp16_overflow", "took a MEAN", lambda s: pooled(s, signal(s, 50, PICTURE, 200))),
    "log_of_sum": (
        "fp16_overflow",
        "took a MEAN",
        lambda s: s.unary("LOG", reduced(s, "SUM", signal(s, 50, PICTURE, 200), (1, 2))),
    ),
    "shares": (
        "fp16_overflow",
        "took a MEAN",
        lambda s: s.binary("DIV", x := signal(s, 500, offset=2100), reduced(s, "SUM", x)),
    ),
    "softmax": ("fp16_overflow", "largest value off", lambda s: written_softmax(s, signal(s, 9))),
    "log_sum_exp": (
        "fp16_overflow",
        "largest value off",
        lambda s: s.unary("LOG", reduced(s, "SUM", s.unary("EXP", signal(s, 9)))),
    ),
    "log_softmax": (
        "fp16_underflow",
        "from its logits",
        lambda s: s.unary("LOG", softmax(s, signal(s, 9))),
    ),
    "softplus": (
        "fp16_overflow",
        "exponent of at most 0",
        lambda s: s.unary("LOG", s.binary("ADD", s.unary("EXP", signal(s, 9)), 1.0)),
    ),
    "lowest_mask": ("fp16_overflow", "masked logits", lambda s: masked_softmax(s, LOWEST)),
    "billion_mask": ("fp16_overflow", "masked logits", lambda s: masked_softmax(s, -1e9)),
    "masked_fill": ("fp16_overflow", "masked logits", masked_fill),
    "cosine": ("fp16_underflow", "largest of them", cosine),
    "masked_mean": ("fp16_underflow", "floor of its divisor", masked_mean),
    "threshold": ("fp16_underflow", "both sides", below_threshold),
    "bias_before_norm": (
        "fp16_rounding",
        "left out the offset",
        lambda s: summed_norm(s, biased(s, [900, -900, 1200, 700]), 1e-3, (1, 2)),
    ),
    "offset_before_softmax": (
        "fp16_rounding",
        "left out the offset",
        lambda s: softmax(s, s.binary("ADD", signal(s), 2000.0)),
    ),
    "offset_and_back": (
        "fp16_rounding",
        "joined its constant",
        lambda s: s.binary("SUB", s.binary("ADD", signal(s), 3000.0), 2999.0),
    ),
    "bias_and_back": (
        "fp16_rounding",
        "joined its constant",
        lambda s: s.binary("SUB", biased(s, [3000] * 4), 3000.0),
    ),
}


def case_of(name):
    return sketched(HALF_PATTERNS[name][2])


def louder(case, factor):
    """Its masks stay as they are."""
    inputs = (x if np.isin(x, (0, 1)).all() else np.float32(x * factor) for x in case.inputs)
    return replace(case, inputs=list(inputs))
