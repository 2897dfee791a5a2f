"""Functions of single elements."""

import math
from collections.abc import Callable

import numpy as np

from glfuse.ir.builder import COMPARISONS
from glfuse.ir.layout import Array, Shape
from glfuse.ir.ops import Elementwise
from glfuse.ir.tensor import bfloat16
from glfuse.reference.registry import Operands, compute


def _erf(x: Array) -> Array:
    from scipy.special import erf  # slow to import, and few models need it

    return np.asarray(erf(x))


def _divide(a: Array, b: Array) -> Array:
    """An integer quotient is truncated, and all ones if the divisor is zero."""
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


def _remainder(a: Array, b: Array) -> Array:
    return np.where((b == 0) & (a.dtype.kind != "f"), a, np.fmod(a, b))


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(np.power(a, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))


def _viewed(x: Array, kind: str) -> Array:
    return np.asarray(x).view(f"{kind}{x.dtype.itemsize}")


def _shift(move: Callable[[Array, Array], Array], kind: str) -> Callable[[Array, Array], Array]:
    """Two moves, so that a count of the width or more shifts everything out."""

    def shift(a: Array, b: Array) -> Array:
        count = np.minimum(_viewed(b, "u"), 8 * a.dtype.itemsize).astype(np.int8)
        x = _viewed(a, kind)
        return move(move(x, (count // 2).astype(x.dtype)), (count - count // 2).astype(x.dtype))

    return shift


def _leading_zeros(x: Array) -> Array:
    bits, width = _viewed(x, "u"), 8 * x.dtype.itemsize
    return np.asarray(np.sum([bits >> count == 0 for count in range(width)], axis=0))


def total_order(x: Array) -> Array:
    bits = np.asarray(x, np.float32).view(np.int32)
    return np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def _flushed(x: Array) -> Array:
    """XLA on a CPU compares a denormal as a zero."""
    if x.dtype.kind != "f":
        return x
    return np.where(np.abs(x) < np.finfo(np.float32).tiny, np.copysign(0, x), x)


def _extreme(pick: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """-0 counts as below +0."""

    def extreme(a: Array, b: Array) -> Array:
        if a.dtype.kind != "f":
            return pick(a, b)
        sign = pick(np.copysign(1, a), np.copysign(1, b))
        return np.where(a == b, np.copysign(a, sign), pick(a, b))

    return extreme


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "add": np.add,
    "atan2": np.arctan2,
    "cast": np.asarray,
    "ceil": np.ceil,
    "clamp": lambda x, low, high: np.clip(x, low, high),
    "copy": np.asarray,
    "cos": np.cos,
    "div": _divide,
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "equal": np.equal,
    "exp": np.exp,
    "floor": np.floor,
    "floor_div": lambda a, b: np.floor(a / b) if a.dtype.kind == "f" else a // b,
    "floor_mod": np.mod,
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "leaky_relu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "less": np.less,
    "less_equal": np.less_equal,
    "log": np.log,
    "logical_and": np.logical_and,
    "logical_not": np.logical_not,
    "logical_or": np.logical_or,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mul": np.multiply,
    "neg": np.negative,
    "not_equal": np.not_equal,
    "pow": _power,
    "prelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "select": np.where,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sign": np.sign,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "square": np.square,
    "squared_diff": lambda a, b: np.square(a - b),
    "subtract": np.subtract,
    "tanh": np.tanh,
    # Those that only HLO has.
    "and": np.bitwise_and,
    "bfloat_to_bits": lambda x: np.asarray(x, bfloat16()).view(np.uint16),
    "bits_to_bfloat": lambda x: np.asarray(x).view(bfloat16()),
    "bits_to_float": lambda x: np.asarray(x).view(np.float32),
    "bits_to_half": lambda x: np.asarray(x).view(np.float16),
    "cbrt": np.cbrt,
    "erf": _erf,
    "expm1": np.expm1,
    "float_to_bits": lambda x: np.asarray(x, np.float32).view(np.uint32),
    "half_to_bits": lambda x: np.asarray(x, np.float16).view(np.uint16),
    "is_finite": np.isfinite,
    "leading_zeros": _leading_zeros,
    "log1p": np.log1p,
    "not": np.invert,
    "or": np.bitwise_or,
    "popcount": lambda x: np.bitwise_count(_viewed(x, "u")),
    "remainder": _remainder,
    "round_away": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "shift_left": _shift(np.left_shift, "u"),
    "shift_right_arithmetic": _shift(np.right_shift, "i"),
    "shift_right_logical": _shift(np.right_shift, "u"),
    "tan": np.tan,
    "total_order": total_order,
    "xor": np.bitwise_xor,
}
_STRICT: dict[str, Callable[..., Array]] = {
    "maximum": _extreme(np.maximum),
    "minimum": _extreme(np.minimum),
    "sign": lambda x: np.asarray(np.where(x == 0, x, np.sign(x))),
}


@compute.register
def _elementwise(op: Elementwise, operands: Operands, shape: Shape) -> Array:
    function = FUNCTIONS[op.function]
    if op.strict:
        function = _STRICT.get(op.function, function)
        if op.function in (*COMPARISONS, "sign"):
            operands = [_flushed(x) for x in operands]
    return function(*operands, **op.parameters)
