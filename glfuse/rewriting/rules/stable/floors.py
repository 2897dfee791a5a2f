"""Epsilons and masks that a half float does not hold are moved to where it does."""

import math
from collections.abc import Iterator

from glfuse.faults.precision import FP16_OVERFLOW, FP16_UNDERFLOW
from glfuse.ir import ops
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.tensor import LARGEST_HALF, LEAST_NORMAL_HALF, Tensor
from glfuse.reference.compare import largest_magnitude
from glfuse.reference.kinds import function_of, only_moves
from glfuse.rewriting.rule import Site, rule
from glfuse.rewriting.rules.masks import MASKED_LOGIT
from glfuse.rewriting.rules.signs import least_sign
from glfuse.rewriting.rules.stable.matching import scalar_of, times, unrepeated, without_epsilon

# For each function, its value at a number, and the function that bounds it by that.
_MONOTONIC = {
    "log": (math.log, "maximum"),
    "sqrt": (math.sqrt, "maximum"),
    "rsqrt": (lambda x: x**-0.5, "minimum"),
}
_PASS_MASKS_ON = "add", "subtract", "mul", "div", "select"
_FURTHEST_MASK = 24  # operators before a softmax


@rule(ops.Elementwise, "bounded its result as its epsilon does", cures=[FP16_UNDERFLOW])
def floor_afterwards(site: Site, op: ops.Elementwise) -> Tensor | None:
    floored = without_epsilon(site, site.x)
    if op.function not in _MONOTONIC or not 0 < floored.epsilon < LEAST_NORMAL_HALF:
        return None
    at, bounding = _MONOTONIC[op.function]
    bound, readers = at(floored.epsilon), site.around.readers.get(site.output, ())
    is_done = any(function_of(reader.op) == bounding for reader in readers)
    if is_done or not LEAST_NORMAL_HALF <= abs(bound) <= LARGEST_HALF:
        return None
    if floored.function == "add" and least_sign(site, floored.x) < 0:
        site.condition = "what it adds its epsilon to is never negative"
    return site.elementwise(bounding, site.elementwise(op, site.x), bound)


@rule(ops.Elementwise, "raised the floor of its divisor to 0.00006", cures=[FP16_UNDERFLOW])
def raised_divisor(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "div":
        return None
    divisor = unrepeated(site, site.node.inputs[1])
    floored = without_epsilon(site, divisor)
    if not 0 < floored.epsilon < LEAST_NORMAL_HALF:
        return None
    site.condition = "its divisor is at least 0.00006 wherever what it divides is not 0"
    x = site.reshape(floored.x, divisor.shape) if floored.function == "maximum" else divisor
    quotient = site.elementwise("div", site.x, site.elementwise("maximum", x, LEAST_NORMAL_HALF))
    return site.expand(quotient, site.output.shape)


@rule(ops.Elementwise, "scaled both sides up, to fit its threshold", cures=[FP16_UNDERFLOW])
def scaled_comparison(site: Site, op: ops.Elementwise) -> Tensor | None:
    numbers = list(map(scalar_of, site.node.inputs))
    threshold = max((abs(number) for number in numbers if number is not None), default=0)
    if op.function not in COMPARISONS or not 0 < threshold < LEAST_NORMAL_HALF:
        return None
    factor = 2.0 ** math.ceil(math.log2(LEAST_NORMAL_HALF / threshold))
    pairs = zip(site.node.inputs, numbers, strict=True)
    sides = (times(site, x, factor) if n is None else n * factor for x, n in pairs)
    return site.expand(site.elementwise(op, *sides), site.output.shape)


def _reaches(site: Site, x: Tensor, depth: int, seen: set[Tensor]) -> Iterator[float]:
    """For each constant that goes into `x`, its size times the factors on the way."""
    if x.data is not None:
        yield largest_magnitude(x.data)
    if x in seen or not depth or (node := site.float_source(x)) is None:
        return
    seen.add(x)
    function = function_of(node.op)
    if function not in _PASS_MASKS_ON and not only_moves(node.op):
        return
    factors = map(scalar_of, node.inputs) if function == "mul" else ()
    gain = math.prod(abs(factor) for factor in factors if factor)
    for operand in node.inputs:
        is_factor = function == "mul" and operand.data is not None and operand.size == 1
        sizes = [1.0] if is_factor else _reaches(site, operand, depth - 1, seen)
        yield from (gain * size for size in sizes)


@rule(ops.Softmax, f"raised its masked logits to {MASKED_LOGIT:,.0f}", cures=[FP16_OVERFLOW])
def floored_logits(site: Site, op: ops.Softmax) -> Tensor | None:
    """As halves, all the logits of a row that is masked whole are infinite, and give NaN."""
    if op.logarithm or op.beta < 1:
        return None
    if max(_reaches(site, site.x, _FURTHEST_MASK, set()), default=0) <= LARGEST_HALF:
        return None
    site.condition = "each row has a logit above -29,000, or all are hidden equally deep"
    return site.again([site.elementwise("maximum", site.x, MASKED_LOGIT)], site.output.shape)


RULES = (floor_afterwards, raised_divisor, scaled_comparison, floored_logits)
