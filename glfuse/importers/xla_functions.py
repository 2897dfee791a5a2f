"""XLA's elementwise opcodes, which HLO text and the STABLEHLO operators of .tflite share."""

from glfuse.base.errors import require
from glfuse.ir.builder import Builder
from glfuse.ir.tensor import BOOL, Tensor, is_float

_FLOATS, _INTEGERS, _NUMBERS, _BITS, _ANY = "f", "iu", "fiu", "iub", "fiub"

# opcode: the function, how many operands it takes, and of which kinds
OPCODES = {
    "abs": ("abs", 1, _NUMBERS),
    "add": ("add", 2, _ANY),
    "and": ("and", 2, _BITS),
    "atan2": ("atan2", 2, _FLOATS),
    "cbrt": ("cbrt", 1, _FLOATS),
    "ceil": ("ceil", 1, _FLOATS),
    "cosine": ("cos", 1, _FLOATS),
    "count-leading-zeros": ("leading_zeros", 1, _INTEGERS),
    "divide": ("div", 2, _NUMBERS),
    "erf": ("erf", 1, _FLOATS),
    "exponential": ("exp", 1, _FLOATS),
    "exponential-minus-one": ("expm1", 1, _FLOATS),
    "floor": ("floor", 1, _FLOATS),
    "is-finite": ("is_finite", 1, _FLOATS),
    "log": ("log", 1, _FLOATS),
    "log-plus-one": ("log1p", 1, _FLOATS),
    "logistic": ("sigmoid", 1, _FLOATS),
    "maximum": ("maximum", 2, _ANY),
    "minimum": ("minimum", 2, _ANY),
    "multiply": ("mul", 2, _ANY),
    "negate": ("neg", 1, _NUMBERS),
    "not": ("not", 1, _BITS),
    "or": ("or", 2, _BITS),
    "popcnt": ("popcount", 1, _INTEGERS),
    "power": ("pow", 2, _NUMBERS),
    "remainder": ("remainder", 2, _NUMBERS),
    "round-nearest-afz": ("round_away", 1, _FLOATS),
    "round-nearest-even": ("round", 1, _FLOATS),
    "rsqrt": ("rsqrt", 1, _FLOATS),
    "shift-left": ("shift_left", 2, _INTEGERS),
    "shift-right-arithmetic": ("shift_right_arithmetic", 2, _INTEGERS),
    "shift-right-logical": ("shift_right_logical", 2, _INTEGERS),
    "sign": ("sign", 1, _NUMBERS),
    "sine": ("sin", 1, _FLOATS),
    "sqrt": ("sqrt", 1, _FLOATS),
    "subtract": ("subtract", 2, _NUMBERS),
    "tan": ("tan", 1, _FLOATS),
    "tanh": ("tanh", 1, _FLOATS),
    "xor": ("xor", 2, _BITS),
}
DIRECTIONS = {
    "EQ": "equal",
    "NE": "not_equal",
    "GE": "greater_equal",
    "GT": "greater",
    "LE": "less_equal",
    "LT": "less",
}
_ON_TRUTHS = {"add": "or", "mul": "and", "not": "logical_not"}


def apply_opcode(builder: Builder, opcode: str, *operands: Tensor) -> Tensor:
    (function, count, kinds), dtype = OPCODES[opcode], operands[0].value_dtype
    require(len(operands) == count, f"it takes {count} operands, not {len(operands)}")
    require(("f" if is_float(dtype) else dtype.kind) in kinds, f"it does not take {dtype}")
    function = _ON_TRUTHS.get(function, function) if dtype == BOOL else function
    return builder.apply(function, *operands, dtype=BOOL if function == "is_finite" else None)


def compare(builder: Builder, direction: str, a: Tensor, b: Tensor, is_total: bool) -> Tensor:
    operands = [builder.total_order(x) if is_total else x for x in (a, b)]
    return builder.apply(DIRECTIONS[direction], *operands)
