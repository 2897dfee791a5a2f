"""Converters for sort, top-k, random state, loops and branches."""

import numpy as np

from glfuse.base.errors import InputError, require
from glfuse.importers.hlo.site import (
    Site,
    Value,
    converts,
    one_or_tuple,
    structured,
    tensors_of,
    type_of,
)
from glfuse.importers.hlo.syntax import ArrayType, Type, describe, leaves
from glfuse.ir import xla
from glfuse.ir.comparators import why_not_descending
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.random_bits import bit_generator
from glfuse.ir.tensor import BOOL, INT32, Tensor

_ALGORITHMS: dict[str, xla.Algorithm] = {
    "rng_default": "philox",
    "rng_philox": "philox",
    "rng_three_fry": "threefry",
}
_AUTOMATIC, _PHILOX = 3, 1  # TensorFlow's ids


@converts("sort")
def _sort(site: Site) -> Value:
    operands = site.operands()
    xla.require_equal_dimensions(operands)
    site.flag("is_stable", True)  # it always is
    comparator = (
        site.region() if site.has("to_apply") else site.builder.comparator(operands, "less")
    )
    return one_or_tuple(site.builder.sort(operands, site.axis(operands[0].rank), comparator))


@converts("topk")
def _top_k(site: Site) -> Value:
    (x,) = site.operands(1)
    return site.builder.top_k(xla.TopK(site.flag("largest", True)), x, site.integer("k"))


def _two_results(site: Site) -> list[ArrayType]:
    declared = site.instruction.type
    is_pair = len(results := leaves(declared)) == 2 and declared == tuple(results)
    require(is_pair, f"its result must be a tuple of two arrays, not {describe(declared)}")
    return results


@converts("rng-bit-generator")
def _bit_generator(site: Site) -> Value:
    (state,), (_, bits) = site.operands(1), _two_results(site)
    algorithm = _ALGORITHMS[site.choice("algorithm", _ALGORITHMS)]
    return bit_generator(site.builder, algorithm, state, bits.shape, bits.dtype)


@converts("custom-call")
def _custom_call(site: Site) -> Value:
    target = site.choice("custom_call_target", ("TopK", "RngReadAndSkip", "Sharding"))
    if target == "Sharding":
        return site.operands(1)[0]
    first, _ = _two_results(site)
    if target == "RngReadAndSkip":
        return _read_and_skip(site, first)
    for attribute in filter(site.has, ("to_apply", "called_computations")):
        comparator, _ = site.scope.region(site.text(attribute).strip("{ }"))
        require(len(comparator.inputs) >= 2 and comparator.outputs, "its comparator takes no pair")
        if why := why_not_descending(comparator):
            raise InputError(f"its comparator is not a NaN-safe GT: {why}")
    return site.builder.top_k(xla.TopK(), site.operands(1)[0], (0, *first.shape)[-1])


def _read_and_skip(site: Site, result: ArrayType) -> Value:
    state, algorithm, delta = operands = site.operands(3)
    require(all(x.dtype.kind in "iu" for x in operands), "its operands must be integers")
    require(delta.size == 1, f"its delta must be one number, not {type_of(delta)}")
    if algorithm.data is not None and algorithm.size == 1 and algorithm.data.item() == _AUTOMATIC:
        algorithm = Tensor.constant(np.array(_PHILOX, INT32))
    types = [(result.shape, result.dtype), (state.shape, state.dtype)]
    return site.builder.emit_several(xla.RngReadAndSkip(), [state, algorithm, delta], types)


def _region(site: Site, name: str, takes: Value, gives: Type) -> Graph[Operator]:
    region, result = site.scope.region(name, [type_of(takes)])
    require(result == gives, f"{name} must return {describe(gives)}, not {describe(result)}")
    return region


def _controlled(site: Site, op: xla.Control, operands: list[Tensor], result: Type) -> Value:
    types = [(leaf.shape, leaf.dtype) for leaf in leaves(result)]
    return structured(result, iter(site.builder.emit_several(op, operands, types) if types else ()))


@converts("while")
def _while(site: Site) -> Value:
    require(len(site.values) == 1, f"it takes 1 operand, not {len(site.values)}")
    (state,) = site.values
    condition = _region(site, site.text("condition"), state, ArrayType(BOOL, ()))
    body = _region(site, site.text("body"), state, type_of(state))
    op = xla.While(site.instruction.name, (condition, body))
    return _controlled(site, op, tensors_of(state), type_of(state))


@converts("conditional")
def _conditional(site: Site) -> Value:
    index, *arguments = site.values or [()]
    if not isinstance(index, Tensor) or index.rank or index.dtype not in (BOOL, INT32):
        raise InputError(
            f"its first operand must be pred[] or s32[], not {describe(type_of(index))}"
        )
    if site.has("branch_computations"):
        names = [name.strip() for name in site.text("branch_computations").strip("{}").split(",")]
    else:
        names = [site.text("true_computation"), site.text("false_computation")]
    require(
        len(names) == len(arguments),
        f"it has {len(names)} branches, but operands for {len(arguments)}",
    )
    if index.dtype == BOOL:  # true picks the first
        index = site.builder.cast(site.builder.apply("logical_not", index), INT32)
    result = site.instruction.type
    regions = tuple(
        _region(site, name, x, result) for name, x in zip(names, arguments, strict=True)
    )
    op = xla.Conditional(site.instruction.name, regions)
    return _controlled(site, op, [index, *tensors_of(tuple(arguments))], result)
