"""Where an engine has no booleans, conditions become masks of 0.0 and 1.0."""

import math
from collections.abc import Sequence

import numpy as np

from glfuse.faults.precision import FP16_OVERFLOW
from glfuse.ir import ops
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.gather import Gather
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, FLOAT32, LARGEST_HALF, Tensor
from glfuse.rewriting.rule import Site, floats, rule
from glfuse.rewriting.rules.guards import Guard

MOVEMENTS = (ops.Reshape, ops.Transpose, ops.Slice, ops.Tile, ops.Concat, ops.Pad)

MASKED_LOGIT = -30000.0  # gives a softmax of exactly 0, and a half float holds twice as much
_LARGEST = float(np.finfo(FLOAT32).max)
_STEP = 2.0**15  # the largest power of two that a half float holds
_STEPS_FROM_LEAST = 10  # so many take the least float32 past 1


def below(site: Site, a: Tensor | float, b: Tensor | float) -> Tensor:
    """1 where a < b, else 0."""
    if site.around.abilities.comparisons:
        return mask_of(site, site.elementwise("less", a, b))
    site.needs_finite(*(x for x in (a, b) if isinstance(x, Tensor)))
    if site.around.abilities.floor:
        difference = site.clamp(site.elementwise("subtract", a, b), -1, 0)
        return site.elementwise("abs", site.elementwise("floor", difference))
    gap = site.clamp(site.elementwise("subtract", b, a), 0, math.inf)
    # Without a bound after each, a driver joins the factors into an infinity, and 0 becomes NaN.
    for _ in range(_STEPS_FROM_LEAST):
        gap = site.elementwise("minimum", site.elementwise("mul", gap, _STEP), 1.0)
    return gap


def opposite(site: Site, mask: Tensor) -> Tensor:
    return site.elementwise("subtract", 1.0, mask)


def mask_of(site: Site, x: Tensor) -> Tensor:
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
            sign = float(np.sign(constant.data).item())
            is_equal = below(site, _LARGEST, site.elementwise("mul", x, sign))
            return is_equal if function == "equal" else opposite(site, is_equal)
    differs = below(site, 0.0, site.elementwise("abs", site.elementwise("subtract", a, b)))
    return opposite(site, differs) if function == "equal" else differs


@rule(ops.Elementwise, "computed the condition as a mask of 0 and 1")
def mask_of_condition(site: Site, op: ops.Elementwise) -> Tensor | None:
    return None if site.around.abilities.comparisons else moved_cast(site, op)


def moved_cast(site: Site, op: ops.Elementwise) -> Tensor | None:
    """Moves a cast to float up through whatever made its booleans."""
    if op.function != "cast" or site.x.dtype != BOOL or site.output.dtype != FLOAT32:
        return None
    if (source := site.around.producers.get(site.x)) is None:
        return None
    if isinstance(source.op, (*MOVEMENTS, ops.Reduce, Gather)):
        masks = [mask_of(site, x) if x.dtype == BOOL else x for x in source.inputs]
        return site.emit(source.op, masks, source.output.shape)
    if isinstance(source.op, ops.Elementwise):
        return _mask_of_function(site, source.op.function, source)
    return None


def _mask_of_function(site: Site, function: str, source: Operator) -> Tensor:
    operands = [mask_of(site, x) if x.dtype == BOOL else x for x in source.inputs]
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


@rule(ops.Elementwise, "blended its two sides by a mask")
def select_as_blend(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "select" or site.output.dtype != FLOAT32:
        return None
    condition, *sides = site.node.inputs
    site.needs_finite(*(x for x in sides if x.data is None))
    mask, guard = mask_of(site, condition), Guard(site, _one_unless_chosen)
    masks = mask, opposite(site, mask)
    chosen, other = (
        x if x.data is not None else guard.guarded(x, where)
        for x, where in zip(sides, masks, strict=True)
    )
    return site.expand(_blend(site, mask, chosen, other), site.output.shape)


def _one_unless_chosen(site: Site, x: Tensor, mask: Tensor) -> Tensor:
    finite = x if x.data is not None else Guard(site, _one_unless_chosen).guarded(x, mask)
    return site.elementwise("add", _masked(site, finite, mask), opposite(site, mask))


def _blend(site: Site, mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    terms = _masked(site, chosen, mask), _masked(site, other, opposite(site, mask))
    return site.elementwise("add", *terms)


def _masked(site: Site, x: Tensor, mask: Tensor) -> Tensor:
    """`x` where the mask is 1, else 0. No constant may be infinite, not even as a half float."""
    if x.data is None:
        return site.elementwise("mul", x, mask)
    is_infinite = np.isinf(x.data)
    largest = np.abs(np.where(is_infinite, 0, x.data)).max()
    steps = math.ceil(math.log(largest / LARGEST_HALF, _STEP)) if largest > LARGEST_HALF else 0
    small = np.where(is_infinite, np.sign(x.data), x.data.astype(np.float64) / _STEP**steps)
    result = site.elementwise("mul", floats(small), mask)
    for _ in range(steps):
        result = site.elementwise("mul", result, _STEP)
    if not is_infinite.any():
        return result
    divisor = opposite(site, site.elementwise("mul", floats(is_infinite), mask))
    return site.elementwise("div", result, divisor)


def _raised(x: Tensor) -> Tensor:
    return x if x.data is None else floats(np.maximum(x.data, MASKED_LOGIT))


def _is_only_mask_of_softmax(site: Site, operands: Sequence[Tensor]) -> bool:
    """Of two masks the larger wins in a row that they hide whole, so then both stay as they are."""
    x = site.output
    while True:
        if x in site.around.outputs or len(readers := site.around.readers[x]) != 1:
            return False
        if not isinstance(op := readers[0].op, ops.Reshape):
            break
        x = readers[0].output
    logits = [x for x in operands if x.data is None]
    if not isinstance(op, ops.Softmax) or op.logarithm or op.beta < 1 or len(logits) != 1:
        return False
    source = site.around.producers.get(logits[0])
    while source and source.label in ("reshape", "transpose", "mul", "div"):
        source = site.around.producers.get(source.inputs[0])
    return not source or source.label not in ("add", "subtract")


@rule(ops.Elementwise, "made its mask finite, so that it fits a half float", cures=[FP16_OVERFLOW])
def finite_logit_mask(site: Site, op: ops.Elementwise) -> Tensor | None:
    def is_mask(values: Array | None) -> bool:
        if values is None or values.min() >= MASKED_LOGIT:
            return False
        # In a row that is masked whole, the size of the mask would decide the result.
        return bool((np.atleast_1d(values).max(axis=-1) > MASKED_LOGIT / 2).all())

    operands = site.node.inputs
    if op.function != "add" or not any(is_mask(x.data) for x in operands):
        return None
    if not _is_only_mask_of_softmax(site, operands):
        return None
    site.condition = f"the logits of a row lie within {-MASKED_LOGIT / 4:,.0f} of each other"
    return site.elementwise("add", *map(_raised, operands))


@rule(ops.Elementwise, "split its factor into some that fit a half float", cures=[FP16_OVERFLOW])
def huge_factor_in_steps(site: Site, op: ops.Elementwise) -> Tensor | None:
    """As a half float the -1e9 of `(1 - mask) * -1e9` is infinite, and 0 times that is NaN."""
    if op.function != "mul" or site.output.dtype != FLOAT32:
        return None
    for factor, x in (site.node.inputs, site.node.inputs[::-1]):
        is_scalar = factor.data is not None and factor.size == 1
        if is_scalar and LARGEST_HALF < np.abs(np.asarray(factor.data)).item() < math.inf:
            return _masked(site, factor, x)
    return None


RULES = (mask_of_condition, select_as_blend)
