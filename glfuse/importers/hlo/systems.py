"""Converters for sort, top-k, random state, loops and branches."""

import numpy as np

from glfuse.base.errors import InputError, require
from glfuse.importers.hlo.reader import (
    InstructionReader,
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
def _sort(reader: InstructionReader) -> Value:
    operands = reader.operands()
    xla.require_equal_dimensions(operands)
    reader.flag("is_stable", True)  # it always is
    comparator = (
        reader.region() if reader.has("to_apply") else reader.builder.comparator(operands, "less")
    )
    return one_or_tuple(reader.builder.sort(operands, reader.axis(operands[0].rank), comparator))


@converts("topk")
def _top_k(reader: InstructionReader) -> Value:
    (x,) = reader.operands(1)
    return reader.builder.top_k(xla.TopK(reader.flag("largest", True)), x, reader.integer("k"))


def _two_results(reader: InstructionReader) -> list[ArrayType]:
    declared = reader.instruction.type
    is_pair = len(results := leaves(declared)) == 2 and declared == tuple(results)
    require(is_pair, f"its result must be a tuple of two arrays, not {describe(declared)}")
    return results


@converts("rng-bit-generator")
def _bit_generator(reader: InstructionReader) -> Value:
    (state,), (_, bits) = reader.operands(1), _two_results(reader)
    algorithm = _ALGORITHMS[reader.choice("algorithm", _ALGORITHMS)]
    return bit_generator(reader.builder, algorithm, state, bits.shape, bits.dtype)


@converts("custom-call")
def _custom_call(reader: InstructionReader) -> Value:
    target = reader.choice("custom_call_target", ("TopK", "RngReadAndSkip", "Sharding"))
    if target == "Sharding":
        return reader.operands(1)[0]
    first, _ = _two_results(reader)
    if target == "RngReadAndSkip":
        return _read_and_skip(reader, first)
    for attribute in filter(reader.has, ("to_apply", "called_computations")):
        comparator, _ = reader.scope.region(reader.text(attribute).strip("{ }"))
        require(len(comparator.inputs) >= 2 and comparator.outputs, "its comparator takes no pair")
        if why := why_not_descending(comparator):
            raise InputError(f"its comparator is not a NaN-safe GT: {why}")
    return reader.builder.top_k(xla.TopK(), reader.operands(1)[0], (0, *first.shape)[-1])


def _read_and_skip(reader: InstructionReader, result: ArrayType) -> Value:
    state, algorithm, delta = operands = reader.operands(3)
    require(all(x.dtype.kind in "iu" for x in operands), "its operands must be integers")
    require(delta.size == 1, f"its delta must be one number, not {type_of(delta)}")
    if algorithm.data is not None and algorithm.size == 1 and algorithm.data.item() == _AUTOMATIC:
        algorithm = Tensor.constant(np.array(_PHILOX, INT32))
    types = [(result.shape, result.dtype), (state.shape, state.dtype)]
    return reader.builder.emit_several(xla.RngReadAndSkip(), [state, algorithm, delta], types)


def _region(reader: InstructionReader, name: str, takes: Value, gives: Type) -> Graph[Operator]:
    region, result = reader.scope.region(name, [type_of(takes)])
    require(result == gives, f"{name} must return {describe(gives)}, not {describe(result)}")
    return region


def _controlled(
    reader: InstructionReader, op: xla.Control, operands: list[Tensor], result: Type
) -> Value:
    types = [(leaf.shape, leaf.dtype) for leaf in leaves(result)]
    return structured(
        result, iter(reader.builder.emit_several(op, operands, types) if types else ())
    )


@converts("while")
def _while(reader: InstructionReader) -> Value:
    require(len(reader.values) == 1, f"it takes 1 operand, not {len(reader.values)}")
    (state,) = reader.values
    condition = _region(reader, reader.text("condition"), state, ArrayType(BOOL, ()))
    body = _region(reader, reader.text("body"), state, type_of(state))
    op = xla.While(reader.instruction.name, (condition, body))
    return _controlled(reader, op, tensors_of(state), type_of(state))


@converts("conditional")
def _conditional(reader: InstructionReader) -> Value:
    index, *arguments = reader.values or [()]
    if not isinstance(index, Tensor) or index.rank or index.dtype not in (BOOL, INT32):
        raise InputError(
            f"its first operand must be pred[] or s32[], not {describe(type_of(index))}"
        )
    if reader.has("branch_computations"):
        names = [name.strip() for name in reader.text("branch_computations").strip("{}").split(",")]
    else:
        names = [reader.text("true_computation"), reader.text("false_computation")]
    require(
        len(names) == len(arguments),
        f"it has {len(names)} branches, but operands for {len(arguments)}",
    )
    if index.dtype == BOOL:  # true picks the first
        index = reader.builder.cast(reader.builder.apply("logical_not", index), INT32)
    result = reader.instruction.type
    regions = tuple(
        _region(reader, name, x, result) for name, x in zip(names, arguments, strict=True)
    )
    op = xla.Conditional(reader.instruction.name, regions)
    return _controlled(reader, op, [index, *tensors_of(tuple(arguments))], result)
