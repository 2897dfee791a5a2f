"""What the graph alone shows of the sign of a tensor."""

import numpy as np

from glfuse.ir import ops
from glfuse.ir.tensor import Tensor
from glfuse.reference.kinds import function_of, only_moves
from glfuse.rewriting.rule import Site

_NEVER_NEGATIVE = {"abs", "exp", "rsqrt", "sigmoid", "sqrt", "square", "squared_diff"}
_FURTHEST = 8


def least_sign(site: Site, x: Tensor, depth: int = _FURTHEST) -> int:
    """1 if it is positive, 0 if never negative, and else -1."""
    if x.data is not None:
        return int(np.sign(np.nan_to_num(x.data, nan=-1).min(initial=1)))
    if not depth or (node := site.float_source(x)) is None:
        return -1
    op, function = node.op, function_of(node.op)
    if function in _NEVER_NEGATIVE or (function == "mul" and node.inputs[0] is node.inputs[1]):
        return 0
    if isinstance(op, ops.Softmax):
        return -1 if op.logarithm else 0
    if isinstance(op, ops.Elementwise) and function == "clamp":
        return int(np.sign(op.parameters["low"]))
    signs = [least_sign(site, operand, depth - 1) for operand in node.inputs]
    if function == "maximum" or (function == "add" and min(signs) >= 0):
        return max(signs)
    if function == "mul" or isinstance(op, ops.Pad):
        return min(*signs, 0 if getattr(op, "value", 0) >= 0 else -1)
    return min(signs) if only_moves(op) or isinstance(op, ops.Reduce) else -1
