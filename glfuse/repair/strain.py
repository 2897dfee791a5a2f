"""Finds the tensors for which a half float is, or nearly is, too narrow or too coarse."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from glfuse.checking.half_range import has_subnormals
from glfuse.faults.precision import FP16_OVERFLOW, FP16_ROUNDING, FP16_UNDERFLOW
from glfuse.importers.sample import Sample
from glfuse.ir import ops
from glfuse.ir.fault import Fault
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import LARGEST_HALF, LEAST_NORMAL_HALF, Tensor
from glfuse.reference import evaluate, evaluate_operator
from glfuse.reference.compare import largest_magnitude
from glfuse.reference.kinds import delicate_operand, function_of, terms_of
from glfuse.rewriting.rules.stable.sums import cuts_patches

_HIGH = LARGEST_HALF / 2
_CANCELLED = 16  # a result so much smaller than its operands has lost four of eleven bits
_LONG_SUM = 512  # terms; beside the sum of so many, one keeps two of its eleven bits

Strains = dict[Tensor, dict[Fault, int]]  # with the number of the first sample that shows it


def strains_in(graph: Graph[Operator], given: Sample, variations: Iterable[Sample]) -> Strains:
    """Digits count only on the given sample, since on a flat one everything cancels."""
    strains: Strains = defaultdict(dict)

    def step(number: int, node: Operator, operands: Sequence[Array], rounds: bool) -> list[Array]:
        results = evaluate_operator(node, operands, rounds)
        if node.output.value_dtype.kind not in "fb":
            return results
        found = list(_of_range(node, operands, results[0]))
        if not number and _cancels(node, operands, results[0]):
            found += ((tensor, FP16_ROUNDING) for tensor in (*node.inputs, node.output))
        if sums_patches(node) or (isinstance(node.op, ops.MatMul) and terms_of(node) >= _LONG_SUM):
            found.append((node.output, FP16_ROUNDING))
        for tensor, fault in found:
            strains[tensor].setdefault(fault, number)
        return results

    for number, sample in enumerate((given, *variations)):
        evaluate(graph, sample.arrays, keeps=(), step=partial(step, number))
    return strains


def sums_patches(node: Operator) -> bool:
    return cuts_patches(node) and terms_of(node) >= _LONG_SUM


def _of_range(
    node: Operator, operands: Sequence[Array], result: Array
) -> Iterator[tuple[Tensor, Fault]]:
    function = function_of(node.op) or ""
    if largest_magnitude(result) > _HIGH:
        yield node.output, FP16_OVERFLOW
    for tensor, values in zip(node.inputs, operands, strict=True):
        if tensor.data is None:
            is_faint = tensor is delicate_operand(node) and has_subnormals(values)
        else:
            size = largest_magnitude(values)
            # An epsilon counts only where it is most of what a root or a divisor gets.
            is_faint = 0 < size < LEAST_NORMAL_HALF and function not in ("add", "maximum")
            if size > LARGEST_HALF:
                yield tensor, FP16_OVERFLOW
        if is_faint:
            yield tensor, FP16_UNDERFLOW


def _cancels(node: Operator, operands: Sequence[Array], result: Array) -> bool:
    if isinstance(node.op, ops.Softmax):
        left = max(float(np.ptp(operands[0], axis=-1).max(initial=0)), 1)
    elif function_of(node.op) in ("add", "subtract"):
        left = largest_magnitude(result)
    else:
        return False
    return max(map(largest_magnitude, operands)) > _CANCELLED * left
