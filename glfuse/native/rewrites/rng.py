"""Decomposes RngReadAndSkip into primitive operators."""

from glfuse.ir import xla
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.random_bits import advanced, words_of
from glfuse.ir.tensor import INT64, UINT64, Tensor
from glfuse.ir.trace import Refusal, Trace

PASS = "rng_decompose"

_COUNTS_PER_VALUE = 256  # TensorFlow's bound on what one random value may use up
_RESULT_SHAPE = (3,)


def decompose_rng(graph: Graph[Operator], trace: Trace) -> Graph[Operator]:
    """The same graph, if nothing was decomposed."""
    parts: dict[Operator, list[Operator]] = {}
    for node in graph:
        if not isinstance(node.op, xla.RngReadAndSkip):
            continue
        if isinstance(algorithm := algorithm_of(node), Refusal):
            trace.decide(PASS, algorithm, node)
        elif trace.decide(
            PASS, f"{node} becomes additions with carry on a {algorithm} counter", node
        ):
            builder = Builder.replacing(node)
            parts[node] = builder.finish(decomposition(builder, node), node.outputs)
    return (
        graph.with_nodes(p for node in graph for p in parts.get(node, [node])) if parts else graph
    )


def algorithm_of(node: Operator) -> xla.Algorithm | Refusal:
    state, identifier, _ = node.inputs
    if identifier.data is None:
        return Refusal(
            "algorithm_not_constant", f"its algorithm {identifier.name!r} is no constant"
        )
    if identifier.size != 1:
        return Refusal(
            "algorithm_not_scalar", f"its algorithm is {identifier.describe()}, not one id"
        )
    if (algorithm := xla.ALGORITHM_IDS.get(identifier.data.item())) is None:
        message = f"its algorithm is {identifier.data.item()}, not 1 (Philox) or 2 (Threefry)"
        return Refusal("unknown_algorithm", message)
    if (node.output.dtype, node.output.shape) != (INT64, _RESULT_SHAPE):
        return Refusal("result_type", f"its result is {node.output.describe()}, not int64[3]")
    words = xla.COUNTER_WORDS[algorithm] + 1
    if (state.dtype, state.shape) != (INT64, (words,)):
        message = f"its state is {state.describe()}, but that of {algorithm} is int64[{words}]"
        return Refusal("state_type", message)
    return algorithm


def decomposition(builder: Builder, node: Operator) -> list[Tensor]:
    state, _, delta = node.inputs
    *counter, key = words_of(builder, state)
    step = builder.apply("mul", builder.cast(builder.reshape(delta, ()), UINT64), _COUNTS_PER_VALUE)
    moved = builder.concat([*advanced(builder, counter, step), key])
    return [builder.pad_end(state, _RESULT_SHAPE), moved]
