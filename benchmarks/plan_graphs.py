"""Seeded random graphs for ML Drift's planner. They are never run, so their values do not matter.

A third are those of the campaign on the real engine, a third those for the GL delegate, and a third
mix in what decides a plan: thin blocks, diamonds, special kernels, and sizes beyond its limits.
"""

import numpy as np
from flatbuffers import flexbuffers

from benchmarks import drift_graphs
from benchmarks.drift_graphs import Step, unary
from glfuse.selftest.builder import Ref, options
from glfuse.selftest.case import Case
from tests.support.random_models import any_model
from tests.support.random_steps import Draft

STEPS: dict[Step, float] = {step: weight / 4 for step, weight in drift_graphs.STEPS.items()}


def step(function: Step) -> Step:
    STEPS[function] = 2
    return function


def _layer(draft: Draft, x: Ref, channels: int, size: int = 1) -> Ref:
    operands = [x, draft.constant((channels, size, size, x.shape[3])), draft.constant((channels,))]
    fields = {"strideH": 1, "strideW": 1, "fusedActivationFunction": draft.activation()}
    return draft.op("CONV_2D", operands, (*x.shape[:3], channels), "Conv2D", **fields)


def _any_map(draft: Draft, x: Ref) -> Ref:
    return x if len(x.shape) == 4 else draft.new_input((1, 4, 4, draft.channels()))


@step
def thin_block(draft: Draft, x: Ref) -> Ref:
    x = start = _any_map(draft, x)
    size, channels = draft.pick([1, 3, 3, 5]), x.shape[3]
    if draft.chance(0.6):
        operands = [x, draft.constant((1, size, size, channels)), draft.constant((channels,))]
        fields = {"strideH": 1, "strideW": 1, "depthMultiplier": 1}
        x = draft.op("DEPTHWISE_CONV_2D", operands, x.shape, "DepthwiseConv2D", **fields)
    else:
        x = _layer(draft, x, draft.channels(), size)
    for _ in range(draft.pick([1, 2, 4])):
        x = unary(draft, x) if draft.chance(0.4) else x
        x = _layer(draft, x, draft.pick([channels, 4, 8, 9, 16]))
        if x.shape == start.shape and draft.chance(0.6):
            x = draft.op("ADD", [x, start], kind="Add")
    return x


@step
def diamond(draft: Draft, x: Ref) -> Ref:
    arms = [x, x]
    for side in draft.pick([[0], [1], [0, 1], [0, 0, 1], [1, 0, 1]]):
        arms[side] = unary(draft, arms[side])
    name = draft.pick(["Add", "Mul", "Sub"])
    return draft.op(name.upper(), arms, kind=name)


@step
def mish(draft: Draft, x: Ref) -> Ref:
    one = draft.builder.constant(draft.pick([1.0, 1.0, 2.0]))
    softplus = draft.op("LOG", [draft.op("ADD", [draft.op("EXP", [x]), one], kind="Add")])
    return draft.op("MUL", [x, draft.op("TANH", [softplus])][:: draft.pick([1, -1])], kind="Mul")


@step
def two_dense_layers(draft: Draft, x: Ref) -> Ref:
    def dense() -> Ref:
        operands = [draft.new_input((1, 8)), draft.constant((4, 8)), draft.constant((4,))]
        return draft.op("FULLY_CONNECTED", operands, (1, 4), "FullyConnected")

    return draft.op("ADD", [dense(), dense()], kind="Add")


@step
def large_map(draft: Draft, x: Ref) -> Ref:
    x = draft.new_input((1, draft.pick([16, 24]), 24, draft.pick([60, 64])))
    if draft.chance(0.5):
        return _layer(draft, x, draft.pick([32, 64]), 3)
    return draft.op("SOFTMAX", [unary(draft, x)], kind="Softmax", beta=1.0)


@step
def top_k(draft: Draft, x: Ref) -> Ref | None:
    if x.shape[-1] % 4:
        return None
    k = int(draft.rng.integers(1, x.shape[-1] + 1))
    results = [draft.builder.tensor((*x.shape[:-1], k), kind) for kind in ("float32", "int32")]
    draft.builder.operator("TOPK_V2", [x, draft.integers(k)], results)
    draft.maps.append(draft.op("CAST", results[1:]))
    return results[0]


@step
def unpack_and_pack(draft: Draft, x: Ref) -> Ref | None:
    axis = int(draft.rng.integers(len(x.shape)))
    if len(x.shape) < 2 or x.shape[axis] > 4:
        return None
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    pieces = [draft.builder.tensor(shape) for _ in range(x.shape[axis])]
    draft.builder.operator("UNPACK", [x], pieces, options("Unpack", num=len(pieces), axis=axis))
    pieces = [unary(draft, piece) if draft.chance(0.7) else piece for piece in pieces]
    return draft.op("PACK", pieces, x.shape, "Pack", valuesCount=len(pieces), axis=axis)


@step
def many_pieces(draft: Draft, x: Ref) -> Ref:
    count = draft.pick([5, 9, 14, 20, 40, 70, 130])
    whole = draft.new_input((1, 2, count, 4))
    pieces = [draft.builder.tensor((1, 2, 1, 4)) for _ in range(count)]
    table = options("Split", numSplits=count)
    draft.builder.operator("SPLIT", [draft.integers(2), whole], pieces, table)
    pieces[0] = unary(draft, pieces[0])
    return draft.op("CONCATENATION", pieces, whole.shape, "Concatenation", axis=2)


@step
def gather(draft: Draft, x: Ref) -> Ref:
    shape = (*x.shape[:-1], 4)
    return draft.op("GATHER", [x, draft.integers([0] * 4)], shape, "Gather", axis=len(shape) - 1)


@step
def reorders(draft: Draft, x: Ref) -> Ref:
    x = draft.new_input((1, 4, 4, 16))
    for _ in range(3):
        _, height, width, channels = shape = x.shape
        kind = draft.pick(["RESHAPE", "TRANSPOSE", "TILE", "REVERSE_V2", "SLICE", "DEPTH_TO_SPACE"])
        if kind == "RESHAPE":
            shape = 1, 1, height * width, channels
            x = draft.op(kind, [x, draft.integers(shape)], shape)
        elif kind == "TRANSPOSE":
            x = draft.op(kind, [x, draft.integers([0, 2, 1, 3])], (1, width, height, channels))
        elif kind == "TILE":
            x = draft.op(kind, [x, draft.integers([1, 2, 1, 1])], (1, 2 * height, width, channels))
        elif kind == "REVERSE_V2":
            x = draft.op(kind, [x, draft.integers([1])])
        elif kind == "SLICE":
            shape = 1, height, max(width - 1, 1), channels
            x = draft.op(kind, [x, draft.integers([0] * 4), draft.integers(shape)], shape)
        elif channels % 4 == 0:
            shape = 1, 2 * height, 2 * width, channels // 4
            x = draft.op(kind, [x], shape, "DepthToSpace", blockSize=2)
    return x


def _composite(draft: Draft, name: str, operands: list[Ref], **attributes: float) -> Ref:
    """Its decomposition is only a stand-in."""
    inside = draft.builder.subgraph(operands, lambda inner, x, *_: [inner.op("NEG", [x])])
    table = options("StableHLOComposite", name=name, decompositionSubgraphIndex=inside)
    table.compositeAttributes = list(flexbuffers.Dumps(attributes))
    return draft.builder.op("STABLEHLO_COMPOSITE", operands, table=table)


@step
def normalizing_composite(draft: Draft, x: Ref) -> Ref:
    x = _any_map(draft, x)
    gain = draft.constant(x.shape[3:])
    if draft.chance(0.5):
        return _composite(draft, "odml.rms_norm", [x, gain], epsilon=1e-5)
    operands = [x, gain, draft.constant(x.shape[3:])]
    return _composite(draft, "odml.group_norm", operands, epsilon=1e-5, sub_type=1)


@step
def attention(draft: Draft, x: Ref) -> Ref:
    batch, tokens, heads = draft.pick([1, 1, 2]), draft.pick([4, 8, 12]), draft.pick([1, 2])
    shape = batch, tokens, heads, draft.pick([4, 6, 8])
    operands = [unary(draft, draft.new_input(shape)) for _ in range(3)]
    if draft.chance(0.5):
        operands.append(draft.new_input((batch, heads, tokens, tokens)))
    attributes = {"scale": 0.5} if draft.chance(0.5) else {}
    return _composite(draft, "odml.scaled_dot_product_attention", operands, **attributes)


def plan_model(seed: int) -> Case:
    if seed % 3 == 0:
        return any_model(seed // 3)
    steps = STEPS if seed % 3 == 1 else drift_graphs.STEPS
    return drift_graphs.candidate(np.random.default_rng(seed), steps)
