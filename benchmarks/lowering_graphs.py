"""Seeded random graphs for lowering: those for ML Drift, and what neither engine takes as it is."""

import numpy as np

from benchmarks import drift_graphs
from benchmarks.drift_graphs import Step, any_axis, drift_model, registering
from glfuse.module.reader import read_module
from glfuse.selftest.builder import ModelBuilder, Ref, options
from glfuse.selftest.case import Case
from tests.support.random_steps import Draft

_STEPS: dict[Step, float] = {}
step = registering(_STEPS, weight=5)


def _reshaped(draft: Draft, x: Ref, shape: list[int]) -> Ref:
    return draft.op("RESHAPE", [x, draft.integers(shape)], shape)


@step
def at_rank_five(draft: Draft, x: Ref) -> Ref:
    """As in a group norm, or in the windows of an attention."""
    factors, rest = [], int(np.prod(x.shape))
    for _ in range(4):
        factors.append(draft.pick([n for n in range(1, 6) if rest % n == 0]))
        rest //= factors[-1]
    inner = draft.pick(
        [
            drift_graphs.transpose,
            drift_graphs.reduction,
            drift_graphs.with_a_constant,
            drift_graphs.cut,
            drift_graphs.pad,
            drift_graphs.concatenation,
        ]
    )(draft, _reshaped(draft, x, [*factors, rest]))
    assert inner
    return _reshaped(draft, inner, [1, int(np.prod(inner.shape[:-1])), inner.shape[-1]])


@step
def gather(draft: Draft, x: Ref) -> Ref:
    axis = any_axis(draft, x)
    indices = draft.rng.integers(x.shape[axis], size=draft.pick([1, 2, 5, 40]))
    shape = (*x.shape[:axis], len(indices), *x.shape[axis + 1 :])
    return draft.op("GATHER", [x, draft.integers(indices)], shape, "Gather", axis=axis)


@step
def with_a_constant_piece(draft: Draft, x: Ref) -> Ref:
    axis, size = any_axis(draft, x), draft.pick([1, 2])
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    pieces = [draft.constant((*before, size, *after)), x][:: draft.pick([1, -1])]
    shape = (*before, x.shape[axis] + size, *after)
    return draft.op("CONCATENATION", pieces, shape, "Concatenation", axis=axis)


@step
def missing_function(draft: Draft, x: Ref) -> Ref:
    name = draft.pick(["RELU_0_TO_1", "LOG_SOFTMAX", "L2_NORMALIZATION", "SOFTMAX", "ATAN2"])
    if name == "SOFTMAX":
        return draft.op(name, [x], kind="Softmax", beta=0.5)
    if name == "ATAN2":
        return draft.op(name, [draft.new_input(x.shape), x])
    return draft.op(name, [x], kind="L2Norm" if name == "L2_NORMALIZATION" else None)


@step
def logic(draft: Draft, x: Ref) -> Ref:
    def condition() -> Ref:
        operands = [draft.new_input(x.shape), draft.constant(())]
        return draft.builder.op(draft.pick(["LESS", "GREATER_EQUAL"]), operands, dtype="bool")

    mask = draft.builder.op(draft.pick(["LOGICAL_AND", "LOGICAL_OR"]), [condition(), condition()])
    mask = draft.builder.op("LOGICAL_NOT", [mask]) if draft.chance(0.3) else mask
    return draft.op("SELECT_V2", [mask, x, draft.constant(())], x.shape)


@step
def repeated(draft: Draft, x: Ref) -> Ref:
    if draft.chance(0.5) and len(x.shape) < 4:
        shape = [2, *(draft.pick([1, 3]) if size == 1 else size for size in x.shape)]
        return draft.builder.op("BROADCAST_TO", [x, draft.integers(shape)], shape, version=2)
    times = [draft.pick([1, 1, 2]) for _ in x.shape]
    return draft.op("TILE", [x, draft.integers(times)], np.multiply(x.shape, times))


@step
def mirrored(draft: Draft, x: Ref) -> Ref:
    mode = draft.pick([0, 1])
    amounts = np.array([draft.rng.integers(min(size + mode, 3), size=2) for size in x.shape])
    operands, shape = [x, draft.integers(amounts)], x.shape + amounts.sum(1)
    return draft.op("MIRROR_PAD", operands, shape, "MirrorPad", mode=mode)


@step
def windows(draft: Draft, x: Ref) -> Ref | None:
    """With any batch: a pool, a grouped convolution, or one with a depth multiplier."""
    if len(x.shape) != 4:
        return None
    (batch, height, width, depth), stride = x.shape, draft.pick([1, 2])
    sides = batch, -(-height // stride), -(-width // stride)
    fields = {"strideH": stride, "strideW": stride}
    if draft.chance(0.3):
        table = options("Pool2D", filterHeight=2, filterWidth=3, **fields)
        name = draft.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
        return draft.builder.op(name, [x], (*sides, depth), table)
    if draft.chance(0.3):
        operands = [x, draft.weights((1, 3, 3, 2 * depth), 9), draft.constant((2 * depth,))]
        table = options("DepthwiseConv2D", depthMultiplier=2, **fields)
        return draft.builder.op("DEPTHWISE_CONV_2D", operands, (*sides, 2 * depth), table)
    groups = draft.pick([n for n in range(1, 5) if depth % n == 0])
    weights = draft.weights((2 * groups, 3, 3, depth // groups), 9 * depth // groups)
    operands = [x, weights, draft.constant((2 * groups,))]
    return draft.op("CONV_2D", operands, (*sides, 2 * groups), "Conv2D", **fields)


@step
def resize(draft: Draft, x: Ref) -> Ref | None:
    if len(x.shape) != 4:
        return None
    sides = draft.rng.integers(1, 8, 2).tolist()
    shape, centers = (x.shape[0], *sides, x.shape[3]), bool(draft.chance(0.5))
    operands = [x, draft.integers(sides)]
    return draft.op("RESIZE_BILINEAR", operands, shape, "ResizeBilinear", halfPixelCenters=centers)


def lowering_model(seed: int) -> Case:
    """Three in four have only inputs and outputs that the delegate can take from the caller."""
    case = drift_model(seed, drift_graphs.STEPS | _STEPS)
    return _with_one_batch_item(case) if seed % 4 else case


def _with_one_batch_item(case: Case) -> Case:
    builder = ModelBuilder()
    builder.model = read_module(case.content).root
    graph = builder.graph = builder.model.subgraphs[0]

    def known(index: int) -> Ref:
        return Ref(index, tuple(graph.tensors[index].shape), np.dtype(np.float32))

    def at_the_edge(x: Ref) -> Ref:
        return builder.tensor((1, int(np.prod(x.shape[:-2])), *x.shape[-2:]))

    def reshape(x: Ref, result: Ref) -> Ref:
        builder.operator("RESHAPE", [x, builder.constant(result.shape, "int32")], [result])
        return result

    body, graph.operators = graph.operators, []
    inputs = [at_the_edge(x) if x.shape[0] > 1 else x for x in map(known, graph.inputs)]
    for new, old in zip(inputs, map(known, graph.inputs), strict=True):
        if new != old:
            reshape(new, old)
    graph.inputs = [x.index for x in inputs]
    graph.operators += body
    results = map(known, graph.outputs)
    outputs = [reshape(x, at_the_edge(x)) if x.shape[0] > 1 else x for x in results]
    arrays = [array.reshape(x.shape) for array, x in zip(case.inputs, inputs, strict=True)]
    return Case(builder.build(*outputs), arrays)
