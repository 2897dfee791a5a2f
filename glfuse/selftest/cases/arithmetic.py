"""Elementwise functions, reductions and matrix products."""

import numpy as np

from glfuse.selftest.builder import options
from glfuse.selftest.cases.table import (
    BATCH,
    EMPTY,
    MAP,
    ODD,
    RANK5,
    RANK6,
    Activation,
    Constant,
    Half,
    Input,
    Operand,
    case,
)

POSITIVE = (0.3, 3)
TIES = np.arange(-7, 8) / 2

for name in ["ABS", "NEG", "SIGN", "SQUARE", "CEIL", "FLOOR", "ROUND", "COS", "SIN", "EXP", "ELU"]:
    case(f"{name}-plain", [Input()])
for name in ["HARD_SWISH", "LOGISTIC", "TANH", "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"]:
    case(f"{name}-plain", [Input(span=(-8, 8))])
for name in ["LOG", "SQRT", "RSQRT"]:
    case(f"{name}-plain", [Input(span=POSITIVE)])
    case(f"{name}-odd", [Input(ODD, span=POSITIVE)])
for name in ["CEIL", "FLOOR", "ROUND", "SIGN"]:
    case(f"{name}-ties", [Input(ODD, values=TIES)])
for name in ["LOGISTIC", "TANH"]:
    case(f"{name}-saturated", [Input(ODD, span=(-200, 200))])
for name in ["ABS", "NEG", "SIGN"]:
    case(f"{name}-int32", [Input(ODD, "int32")])
case("NEG-int64", [Input(ODD, "int64", (-(2**40), 2**40))])
for shape in [(), (7,), (3, 5), (2, 3, 5), BATCH, RANK5, RANK6]:
    case(f"EXP-rank{len(shape)}", [Input(shape)])
case("RELU-empty", [Input(EMPTY)])
case("LEAKY_RELU-plain", [Input()], options("LeakyRelu", alpha=0.2))
case("LEAKY_RELU-steep", [Input(ODD)], options("LeakyRelu", alpha=1.5))
case("LEAKY_RELU-negative", [Input(ODD)], options("LeakyRelu", alpha=-0.5))
case("GELU-plain", [Input(span=(-5, 5))], options("Gelu"))
case("GELU-approximate", [Input(ODD, span=(-5, 5))], options("Gelu", approximate=True))

# Each operator's options table, and the spans of its two operands.
BINARY = {
    "ADD": ("Add", None, None),
    "SUB": ("Sub", None, None),
    "MUL": ("Mul", None, None),
    "DIV": ("Div", None, POSITIVE),
    "MAXIMUM": ("MaximumMinimum", None, None),
    "MINIMUM": ("MaximumMinimum", None, None),
    "SQUARED_DIFFERENCE": ("SquaredDifference", None, None),
    "POW": ("Pow", POSITIVE, None),
    "FLOOR_DIV": ("FloorDiv", (-6, 6), POSITIVE),
    "FLOOR_MOD": ("FloorMod", (-6, 6), POSITIVE),
}
for name, (kind, left, right) in BINARY.items():
    table = options(kind)
    case(f"{name}-plain", [Input(span=left), Input(span=right)], table)
    case(f"{name}-per_channel", [Input(ODD, span=left), Constant((7,), span=right)], table)
    if name in ("ADD", "SUB", "MUL", "DIV", "POW"):
        case(f"{name}-scalar_first", [Constant((), span=left), Input(ODD, span=right)], table)
    if name in ("ADD", "SUB", "MUL"):
        case(f"{name}-full_constant", [Input(ODD), Constant(ODD)], table)
        case(f"{name}-runtime_per_channel", [Input(ODD), Input((1, 1, 1, 7))], table)
        case(f"{name}-runtime_one_channel", [Input(ODD), Input((1, 3, 5, 1))], table)
    if name in ("ADD", "SUB", "MUL", "DIV"):
        fused = options(kind, fusedActivationFunction=Activation.RELU_N1_TO_1)
        case(f"{name}-activation", [Input(ODD), Input(ODD, span=right)], fused)
    if name != "POW":
        divisors = Input((4, 5), "int32", values=[-7, -3, -1, 1, 2, 5, 9])
        case(f"{name}-int32", [Input(BATCH, "int32"), divisors], table)
for variant, shapes in {
    "both_broadcast": ((2, 1, 4, 1), (1, 3, 1, 5)),
    "mixed_rank": ((4, 1), BATCH),
    "rank0": ((), ()),
    "runtime_scalar": (ODD, ()),
    "rank5": (RANK5, (3, 2, 1, 3)),
    "rank6": (RANK6, (1, 2, 1, 2, 1, 5)),
    "empty": (EMPTY, (3,)),
}.items():
    case(f"ADD-{variant}", [Input(shape) for shape in shapes], options("Add"))
case("ADD-half_constant", [Input(), Half((8,))], options("Add"))
case("ADD-int64", [Input(ODD, "int64", (-(2**40), 2**40))] * 2, options("Add"))
case("MUL-int64", [Input(ODD, "int64", (-(2**20), 2**20))] * 2, options("Mul"))
case("MUL-constant_rows", [Input(ODD), Constant((3, 1, 1))], options("Mul"))
case("MUL-larger_constant", [Input((1, 1, 1, 7)), Constant(ODD)], options("Mul"))
case("POW-negative_base", [Input(ODD), Constant((7,), values=[2, 3, 0, 1])])
case("POW-int32", [Input(ODD, "int32", (-9, 9)), Input(ODD, "int32", (0, 8))])
for name in ["FLOOR_DIV", "FLOOR_MOD"]:
    case(f"{name}-negative_divisor", [Input(ODD), Input(ODD, span=(-3, -0.3))])
case("ATAN2-plain", [Input(), Input()])
case("PRELU-plain", [Input(), Constant((1, 1, 8))])
case("PRELU-full", [Input(ODD), Constant(ODD[1:])])
case("PRELU-runtime", [Input(BATCH), Input((4, 1))])
case("ADD_N-plain", [Input()] * 2)
case("ADD_N-four", [Input(BATCH)] * 4)

for name in ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]:
    case(f"{name}-plain", [Input(values=[0, 1, -1.5]), Input(values=[0, 1])], dtype="bool")
case("LESS-int32", [Input(BATCH, "int32"), Constant((4, 1), "int32")], dtype="bool")
case("EQUAL-int64", [Input(ODD, "int64", (2**40, 2**40 + 2))] * 2, dtype="bool")
case("NOT_EQUAL-bool", [Input(ODD, "bool")] * 2, dtype="bool")
case("LOGICAL_NOT-plain", [Input(dtype="bool")])
case("LOGICAL_AND-plain", [Input(dtype="bool")] * 2)
case("LOGICAL_OR-plain", [Input(dtype="bool")] * 2)
case("LOGICAL_OR-broadcast", [Input(BATCH, "bool"), Input((4, 1), "bool")])
for name in ["SELECT", "SELECT_V2"]:
    case(f"{name}-plain", [Input(dtype="bool"), Input(), Input()], dtype="float32")
rows = Input((2,), "bool", values=[True, False])
case("SELECT-rows", [rows, Input(BATCH), Input(BATCH)], dtype="float32")
choices = [Input((4, 1), "bool"), Input(BATCH, "int32"), Constant((), "int32")]
case("SELECT_V2-broadcast_int32", choices, dtype="int32")

case("CAST-plain", [Input(span=(-9, 9))], dtype="int32")
for source, target in [
    ("int32", "float32"),
    ("int64", "float32"),
    ("uint8", "float32"),
    ("bool", "float32"),
    ("float32", "int64"),
    ("int32", "int64"),
    ("int64", "int32"),
    ("int32", "bool"),
    ("int32", "uint8"),
    ("float32", "float16"),
    ("float16", "float32"),
]:
    case(f"CAST-{source}_to_{target}", [Input(ODD, source)], dtype=target)
case("CAST-float32_to_bool", [Input(ODD, values=TIES)], dtype="bool")
for variant, shape, axis in [("plain", (1, 3, 4), -1), ("first_axis", (2, 3), 0)]:
    operands: list[Operand] = [Input(shape, "int32", (-1, 5)), 5, np.float32(2), np.float32(-1)]
    case(f"ONE_HOT-{variant}", operands, options("OneHot", axis=axis), dtype="float32")

KEEP, DROP = options("Reducer", keepDims=True), options("Reducer")
for name in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]:
    case(f"{name}-plain", [Input(), [1, 2]], KEEP)
    span = (-3, -1) if name == "REDUCE_MAX" else (0.5, 2)  # so that a spare lane would win
    case(f"{name}-odd_channels", [Input(BATCH, span=span), [-1]], DROP)
for name, common in [("REDUCE_ANY", False), ("REDUCE_ALL", True)]:
    flags = [common] * 46 + [not common]
    case(f"{name}-plain", [Input(MAP, "bool", values=flags), [1, 2]], KEEP)
    case(f"{name}-odd_channels", [Input(ODD, "bool", values=flags), [3]], DROP)
case("MEAN-drop_axes", [Input(ODD), [1, 2]], DROP)
case("MEAN-large", [Input((1, 40, 48, 3), span=POSITIVE), [1, 2]], KEEP)
case("MEAN-everything", [Input(BATCH, span=POSITIVE), [0, 1, 2, 3]], DROP)
case("MEAN-int32", [Input(BATCH, "int32"), [1]], DROP)
case("SUM-repeated_axes", [Input(BATCH), [0, 2, -2]], DROP)
case("SUM-no_axes", [Input(ODD), []], DROP)
case("SUM-rank6", [Input(RANK6), [0, 3, 5]], KEEP)
case("SUM-long_rows", [Input((2, 4099), span=POSITIVE), 1], DROP)
case("SUM-empty", [Input(EMPTY), [1]], DROP)
case("SUM-int64", [Input(ODD, "int64", (0, 2**40)), [3]], DROP)
case("REDUCE_MAX-int32", [Input(ODD, "int32", (-99, -1)), [1, 3]], DROP)

case("CUMSUM-plain", [Input(), 2], options("Cumsum"))
case("CUMSUM-exclusive", [Input(ODD), -1], options("Cumsum", exclusive=True))
case("CUMSUM-reverse", [Input(BATCH), 0], options("Cumsum", reverse=True))
case("CUMSUM-int32", [Input(ODD, "int32"), 3], options("Cumsum", exclusive=True, reverse=True))

for variant, operand in {
    "plain": Input(),
    "odd": Input(ODD, span=(-9, -5)),
    "one_pixel": Input((1, 1, 1, 37)),
    "rank2": Input((3, 301)),
    "large_logits": Input(BATCH, span=(200, 210)),
}.items():
    case(f"SOFTMAX-{variant}", [operand], options("Softmax", beta=1))
case("SOFTMAX-beta", [Input(ODD)], options("Softmax", beta=0.4))
case("LOG_SOFTMAX-plain", [Input()])
case("LOG_SOFTMAX-rank2", [Input((3, 7), span=(-60, 60))])
case("L2_NORMALIZATION-plain", [Input()], options("L2Norm"))
case("L2_NORMALIZATION-zero_row", [Input((2, 3), values=[0, 0, 0, 1, -2, 3])], options("L2Norm"))
for variant, shape, radius in [("plain", MAP, 2), ("wide", BATCH, 9)]:
    table = options("LocalResponseNormalization", radius=radius, bias=1.5, alpha=0.3, beta=0.75)
    case(f"LOCAL_RESPONSE_NORMALIZATION-{variant}", [Input(shape)], table)

for variant, (first, second, fields) in {
    "plain": (Input(), Constant((8, 4)), {}),
    "runtime": (Input((2, 3, 5)), Input((2, 5, 7)), {}),
    "adj_x": (Input((2, 5, 3)), Input((2, 5, 7)), {"adjX": True}),
    "adj_y": (Input((3, 5)), Constant((7, 5)), {"adjY": True}),
    "adj_both": (Input((5, 3)), Input((7, 5)), {"adjX": True, "adjY": True}),
    "broadcast": (Input((2, 1, 2, 3, 5)), Input((3, 1, 5, 2)), {}),
    "constant_left": (Constant((3, 5)), Input((2, 5, 6)), {}),
}.items():
    case(f"BATCH_MATMUL-{variant}", [first, second], options("BatchMatMul", **fields))
