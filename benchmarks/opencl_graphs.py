"""Seeded random graphs of every operator that the OpenCL back end claims."""

import numpy as np

from benchmarks import drift_graphs, lowering_graphs
from benchmarks.drift_graphs import Step, any_axis, drift_model, registering
from glfuse.selftest.builder import Ref, options
from glfuse.selftest.case import Case
from tests.support.random_steps import Draft

_WEIGHT = 2
_SHARED: list[Step] = [
    lowering_graphs.gather,
    lowering_graphs.with_a_constant_piece,
    lowering_graphs.logic,
    lowering_graphs.repeated,
    lowering_graphs.mirrored,
    lowering_graphs.windows,
    lowering_graphs.resize,
]
_STEPS: dict[Step, float] = dict.fromkeys(_SHARED, _WEIGHT)
step = registering(_STEPS, _WEIGHT)


@step
def rare_function(draft: Draft, x: Ref) -> Ref:
    match name := draft.pick(["RELU_0_TO_1", "SIGN", "GELU", "ADD_N", "CAST"]):
        case "GELU":
            return draft.op(name, [x], kind="Gelu", approximate=True)
        case "ADD_N":
            return draft.op(name, [x, draft.new_input(x.shape)])
        case "CAST":
            whole = draft.builder.op(name, [draft.new_input(x.shape)], dtype="int32")
            addend = draft.builder.op(name, [whole], dtype="float32")
            return draft.op("ADD", [x, addend], kind="Add")
    return draft.op(name, [x])


@step
def stacked(draft: Draft, x: Ref) -> Ref | None:
    if len(x.shape) > 3:
        return None
    axis = int(draft.rng.integers(len(x.shape) + 1))
    pieces = [x, draft.pick([x, drift_graphs.unary(draft, x), draft.new_input(x.shape)])]
    shape = (*x.shape[:axis], 2, *x.shape[axis:])
    return draft.op("PACK", pieces, shape, "Pack", valuesCount=2, axis=axis)


@step
def unstacked(draft: Draft, x: Ref) -> Ref | None:
    axis = any_axis(draft, x)
    if len(x.shape) < 2 or x.shape[axis] > 4:
        return None
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    pieces = [draft.builder.tensor(shape) for _ in range(x.shape[axis])]
    draft.builder.operator("UNPACK", [x], pieces, options("Unpack", num=len(pieces), axis=axis))
    draft.maps += pieces
    return drift_graphs.unary(draft, draft.pick(pieces))


@step
def uneven_split(draft: Draft, x: Ref) -> Ref | None:
    axis = any_axis(draft, x)
    if x.shape[axis] < 3:
        return None
    first = int(draft.rng.integers(1, x.shape[axis]))
    sizes = first, x.shape[axis] - first
    pieces = [draft.builder.tensor((*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in sizes]
    operands = [x, draft.integers(sizes), draft.integers(axis)]
    draft.builder.operator("SPLIT_V", operands, pieces, options("SplitV", numSplits=2))
    draft.maps += pieces
    return drift_graphs.unary(draft, draft.pick(pieces))


@step
def strided(draft: Draft, x: Ref) -> Ref:
    starts = [int(draft.rng.integers(size)) * draft.chance(0.3) for size in x.shape]
    strides = [draft.pick([1, 1, 2]) for _ in x.shape]
    sizes = [len(range(*bounds)) for bounds in zip(starts, x.shape, strides, strict=True)]
    operands = [x, *map(draft.integers, (starts, x.shape, strides))]
    return draft.op("STRIDED_SLICE", operands, sizes, "StridedSlice", endMask=draft.pick([0, 1]))


@step
def by_indices(draft: Draft, x: Ref) -> Ref:
    """With indices that are an input: a GATHER, or a product with a ONE_HOT."""
    is_gather, axis = draft.chance(0.5) or len(x.shape) < 2, any_axis(draft, x)
    shape = (draft.pick([1, 3]),) if is_gather else x.shape[:-1]
    count = x.shape[axis if is_gather else -1]
    indices = draft.builder.input(shape, "int32")
    draft.inputs.append(draft.rng.integers(count, size=shape).astype(np.int32))
    if is_gather:
        result = (*x.shape[:axis], *shape, *x.shape[axis + 1 :])
        return draft.op("GATHER", [x, indices], result, "Gather", axis=axis)
    operands = [indices, draft.integers(count), *map(draft.builder.constant, (1.0, 0.25))]
    hot = draft.builder.op(
        "ONE_HOT", operands, x.shape, options("OneHot", axis=-1), dtype="float32"
    )
    return draft.op("MUL", [x, hot], kind="Mul")


@step
def masked(draft: Draft, x: Ref) -> Ref:
    """By a condition that is smaller than its branches."""
    shape = tuple(size if draft.chance(0.5) else 1 for size in x.shape)[draft.pick([0, 0, 1]) :]
    operands = [draft.new_input(shape or (1,)), draft.constant(())]
    mask = draft.builder.op("GREATER", operands, dtype="bool")
    branches = [x, draft.pick([draft.constant(()), drift_graphs.unary(draft, x)])]
    return draft.op("SELECT_V2", [mask, *branches[:: draft.pick([1, -1])]], x.shape)


@step
def rounded_to_steps(draft: Draft, x: Ref) -> Ref:
    steps = draft.builder.op("QUANTIZE", [x], dtype="int8", quantization=(1 / 16, 3))
    return draft.builder.op("DEQUANTIZE", [steps], dtype="float32", version=2)


def opencl_model(seed: int) -> Case:
    return drift_model(seed, drift_graphs.STEPS | _STEPS)
