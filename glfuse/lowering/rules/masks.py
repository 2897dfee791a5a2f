"""The delegate has no booleans, so conditions become masks of 0.0 and 1.0."""

import numpy as np

from glfuse.ir import ops
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, FLOAT32, Tensor
from glfuse.lowering.rewriting import Site, floats, rule

MOVEMENTS = (ops.Reshape, ops.Transpose, ops.Slice, ops.Tile, ops.Concat, ops.Pad)

_MASKED_LOGIT = -30000.0  # gives a softmax of exactly 0, and a half float holds twice as much
# The operand that can make each function infinite or NaN. A 1 is safe for all.
_RISKY_OPERAND = {"div": 1, "exp": 0, "log": 0, "pow": 0, "rsqrt": 0, "sqrt": 0}
_DEEPEST_GUARD = 4


def below(site: Site, a: Tensor | float, b: Tensor | float) -> Tensor:
    """1 where a < b, else 0."""
    difference = site.clamp(site.elementwise("subtract", a, b), -1, 0)
    return site.elementwise("abs", site.elementwise("floor", difference))


def opposite(site: Site, mask: Tensor) -> Tensor:
    return site.elementwise("subtract", 1.0, mask)


def _mask(site: Site, x: Tensor) -> Tensor:
    if x.data is not None:
        return floats(x.data)
    return site.elementwise("cast", x, dtype=FLOAT32)


def _compared(site: Site, function: str, a: Tensor, b: Tensor) -> Tensor:
    if function in ("equal", "not_equal"):
        return _equality(site, function, a, b)
    if function in ("greater", "less_equal"):
        a, b = b, a
    mask = below(site, a, b)
    return opposite(site, mask) if function.endswith("_equal") else mask


def _equality(site: Site, function: str, a: Tensor, b: Tensor) -> Tensor:
    for x, constant in ((a, b), (b, a)):
        if constant.data is not None and constant.size == 1 and np.isinf(constant.data).all():
            # The difference of two infinities is NaN, but nothing else lies beyond these.
            sign, largest = float(np.sign(constant.data).item()), float(np.finfo(FLOAT32).max)
            is_equal = below(site, largest, site.elementwise("mul", x, sign))
            return is_equal if function == "equal" else opposite(site, is_equal)
    differs = below(site, 0.0, site.elementwise("abs", site.elementwise("subtract", a, b)))
    return opposite(site, differs) if function == "equal" else differs


@rule(ops.Elementwise, "computed the condition as a mask of 0 and 1 (finite values only)")
def mask_of_condition(site: Site, op: ops.Elementwise) -> Tensor | None:
    """Moves a cast to float up through whatever made its booleans."""
    if op.function != "cast" or site.x.dtype != BOOL or site.output.dtype != FLOAT32:
        return None
    if (source := site.producers.get(site.x)) is None:
        return None
    if isinstance(source.op, (*MOVEMENTS, ops.Reduce)):
        masks = [_mask(site, operand) for operand in source.inputs]
        return site.emit(source.op, masks, source.output.shape)
    if isinstance(source.op, ops.Elementwise):
        return _mask_of_function(site, source.op.function, source)
    return None


def _mask_of_function(site: Site, function: str, source: Operator) -> Tensor:
    operands = [_mask(site, x) if x.dtype == BOOL else x for x in source.inputs]
    if function in COMPARISONS:
        return _compared(site, function, *operands)
    match function:
        case "logical_not":
            return opposite(site, *operands)
        case "logical_and":
            return site.elementwise("mul", *operands)
        case "logical_or":
            return site.elementwise("maximum", *operands)
        case "select":
            return _blend(site, *operands)
    return _equality(site, "not_equal", operands[0], floats(0))  # a cast or a copy


@rule(ops.Elementwise, "blended its two sides by a mask (finite values only)")
def select_as_blend(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "select" or site.output.dtype == BOOL:
        return None
    condition, *sides = site.node.inputs
    if _feeds_softmax(site, site.output):
        sides = [x if x.data is None else floats(np.maximum(x.data, _MASKED_LOGIT)) for x in sides]
    mask = _mask(site, condition)
    chosen = _guarded(site, sides[0], mask, _DEEPEST_GUARD)
    other = _guarded(site, sides[1], opposite(site, mask), _DEEPEST_GUARD)
    return site.expand(_blend(site, mask, chosen, other), site.output.shape)


def _blend(site: Site, mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    terms = _masked(site, chosen, mask), _masked(site, other, opposite(site, mask))
    return site.elementwise("add", *terms)


def _masked(site: Site, x: Tensor, mask: Tensor) -> Tensor:
    """`x` where the mask is 1, else 0."""
    if x.data is None or not np.isinf(x.data).any():
        return site.elementwise("mul", x, mask)
    # 0 times infinity is NaN, so the infinities are made by dividing by 0.
    is_infinite = np.isinf(x.data)
    finite = site.elementwise("mul", floats(np.where(is_infinite, np.sign(x.data), x.data)), mask)
    divisor = opposite(site, site.elementwise("mul", floats(is_infinite), mask))
    return site.elementwise("div", finite, divisor)


def _guarded(site: Site, x: Tensor, mask: Tensor, depth: int) -> Tensor:
    """`x` again, but finite where it is not chosen: a select often hides a division by zero."""
    source = site.produced_by(x, ops.Elementwise)
    if not depth or not source or not isinstance(op := source.op, ops.Elementwise):
        return x
    if any(tensor.dtype != FLOAT32 for tensor in source.inputs):
        return x
    operands = [_guarded(site, operand, mask, depth - 1) for operand in source.inputs]
    slot = _RISKY_OPERAND.get(op.function)
    if slot is not None and operands[slot].data is None:
        operands[slot] = _blend(site, mask, operands[slot], floats(1))
    return x if tuple(operands) == source.inputs else site.elementwise(op, *operands)


def _feeds_softmax(site: Site, x: Tensor) -> bool:
    def passes_on(reader: Operator) -> bool:
        if isinstance(reader.op, ops.Softmax):
            return not reader.op.logarithm and reader.op.beta >= 1
        return reader.label in ("add", "reshape") and _feeds_softmax(site, reader.output)

    readers = site.readers[x]
    return x not in site.outputs and len(readers) == 1 and passes_on(readers[0])


@rule(ops.Elementwise, "made its mask finite, so that it fits a half float")
def finite_logit_mask(site: Site, op: ops.Elementwise) -> Tensor | None:
    def is_mask(values: Array | None) -> bool:
        if values is None or values.min() >= _MASKED_LOGIT:
            return False
        # In a row that is masked whole, the size of the mask would decide the result.
        return bool((np.atleast_1d(values).max(axis=-1) > _MASKED_LOGIT / 2).all())

    if op.function != "add" or not any(is_mask(x.data) for x in site.node.inputs):
        return None
    if not _feeds_softmax(site, site.output):
        return None
    operands = (
        x if x.data is None else floats(np.maximum(x.data, _MASKED_LOGIT)) for x in site.node.inputs
    )
    return site.elementwise("add", *operands)


RULES = (mask_of_condition, select_as_blend, finite_logit_mask)
