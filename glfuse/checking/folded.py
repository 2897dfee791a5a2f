"""Finds the constants that the reader worked out, and that an engine may compute as it runs."""

import numpy as np

from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor
from glfuse.reference.compare import largest_magnitude

_UNPACKING = ("DENSIFY", "DEQUANTIZE", "EXPAND_DIMS", "FILL", "RESHAPE", "TRANSPOSE")
_PROPORTIONAL = ("ABS", "CONCATENATION", "DIV", "MUL", "NEG", "RSQRT", "SQRT", "SQUARE")


def folded_constants(model: Model) -> dict[Tensor, float]:
    """With the size of the numbers whose rounding each inherits, or 0 if it has only its own.

    A sine or a difference of large numbers is as coarse as they are, however small it is.
    """
    sizes: dict[Tensor, float] = {}
    for operator in (operator for operator in model.file_operators if not operator.parts):
        name = operator.origin.name
        operands = [x for x in operator.inputs if x and _is_float_constant(x)]
        if not operands or (name in _UNPACKING and sizes.keys().isdisjoint(operands)):
            continue
        for tensor in filter(_is_float_constant, operator.outputs):
            largest = _largest(tensor)
            passed_on = [sizes[x] / _largest(x) * largest for x in operands if sizes.get(x)]
            if name not in (*_UNPACKING, *_PROPORTIONAL):
                passed_on += [largest, *(max(_largest(x), sizes.get(x, 0)) for x in operands)]
            sizes[tensor] = max(passed_on, default=0)
    return sizes


def _is_float_constant(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.data.dtype.kind == "f"


def _largest(tensor: Tensor) -> float:
    assert tensor.data is not None
    return max(largest_magnitude(tensor.data), float(np.finfo(np.float32).tiny))
