"""How an operator's result scales when its operands are scaled by positive factors."""

import math
from dataclasses import dataclass

from glfuse.ir import ops
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import FLOAT32

_POWERS = {
    **dict.fromkeys(("abs", "add", "leaky_relu", "maximum", "minimum", "neg", "subtract"), 1),
    "square": 2,
    "squared_diff": 2,
    "sqrt": 0.5,
    "rsqrt": -0.5,
}
_MOVERS = (
    *(ops.Concat, ops.DepthToSpace, ops.Pad, ops.Reshape, ops.Resize, ops.Slice),
    *(ops.CumulativeSum, ops.SpaceToDepth, ops.Tile, ops.Transpose),
)
_LAYERS = {  # the slots of the input, the weights and the bias
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (0, 1, 2)),
    "Convolution2DTransposeBias": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}


@dataclass(frozen=True)
class Power:
    """If the operands in `slots` take one factor, the result takes this power of it."""

    slots: tuple[int, ...]
    power: float = 1


@dataclass(frozen=True)
class Product:
    """The result takes the factor of `left` times, or over, that of `right`. So must the bias."""

    left: int
    right: int
    sign: int = 1
    bias: tuple[int, ...] = ()
    is_clamped: bool = False  # its activation allows no factor on the result


Law = Power | Product


def law_of(operator: FileOperator) -> Law | None:
    """None if the operator needs its operands as they are."""
    operands = [tensor for tensor in operator.inputs if tensor]
    is_float = all(tensor.dtype == FLOAT32 for tensor in operator.outputs)
    if not (operator.parts and is_float) or any(tensor.quantization for tensor in operands):
        return None
    main, *rest = (part.op for part in operator.parts)
    slots = tuple(n for n, x in enumerate(operator.inputs) if x and x.dtype == FLOAT32)
    commutes = all(map(_commutes, rest))
    if layer := _LAYERS.get(operator.origin.name):
        x, weights, bias = layer
        biases = (bias,) if bias in slots else ()
        matrix = operator.inputs[weights]
        if matrix and matrix.scales is not None:  # the CPU rounds such a layer in its own way
            return Power((x, *biases)) if commutes else None
        return Product(x, weights, bias=biases, is_clamped=not commutes)
    if not slots:
        return None
    match main:
        case ops.Elementwise("mul") if operator.origin.name == "MUL" and operands[0] is operands[1]:
            return Power(slots, 2) if commutes else None
        case ops.Elementwise("mul" | "div" as function) if operator.origin.name in ("MUL", "DIV"):
            return Product(0, 1, 1 if function == "mul" else -1, is_clamped=not commutes)
        case ops.MatMul() if operator.origin.name == "BATCH_MATMUL":
            return Product(0, 1)
        case _ if not commutes:
            return None
        case ops.Elementwise("pow") if (exponent := operands[1].data) is not None:
            fits = exponent.size == 1 and exponent.item() and (2 * exponent.item()).is_integer()
            return Power((0,), exponent.item()) if fits else None
        case ops.Elementwise("prelu"):
            return Power((0,))
        case ops.Elementwise(function) if function in _POWERS:
            return Power(slots, _POWERS[function])
    return Power(slots) if _commutes(main) and not _returns_places(operator) else None


def _commutes(op: ops.Op) -> bool:
    match op:
        case ops.Elementwise("clamp", bounds):
            return (bounds["low"], bounds["high"]) == (0, math.inf)
        case ops.Elementwise(function):
            return function == "add"
        case ops.Reduce(function):
            return function != "prod"
    return isinstance(op, (ops.Pool, *_MOVERS))


def _returns_places(operator: FileOperator) -> bool:
    return len(operator.parts[0].outputs) > 1
