"""Rewrites that make `tuned` faster and never change a result."""

from collections.abc import Callable
from dataclasses import replace

from glfuse.ir import ops
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.layout import LANES
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.ir.trace import Refusal, Trace


def drop_unused(graph: Graph[Operator], trace: Trace) -> None:
    for key in reversed(list(graph.walk())):
        node = graph[key]
        is_used = any(map(graph.is_used, node.outputs))
        if not is_used and trace.decide("drop_unused", f"nothing reads the result of {node}", node):
            graph.remove(key)


def fold_pads(graph: Graph[Operator], trace: Trace) -> None:
    """A convolution reads zeros beyond its input anyway. A pool does not, so it keeps its pad."""
    for key in graph.walk():
        node = graph[key]
        if not isinstance(op := node.op, ops.Convolution | ops.Depthwise):
            continue
        producer = graph.producer(node.inputs[0])
        if producer is None or not (pad := graph[producer]).inputs[0].size:
            continue
        amounts = ops.zero_border(pad)
        if amounts and trace.decide("fold_pad", f"{node} pads by itself", pad, node):
            padded = replace(op, window=op.window.padded_by(*amounts))
            origins = joined_origins(node, pad)
            graph.replace(key, replace(node, op=padded, inputs=pad.inputs, origins=origins))
            if not graph.is_used(pad.output):
                graph.remove(producer)


def convolve_before_resizing(graph: Graph[Operator], trace: Trace) -> None:
    """A resize averages pixels and a pointwise convolution mixes channels, so the two commute."""
    for key in graph.walk():
        resize = graph[key]
        if not isinstance(resize.op, ops.Resize) or (reader := _sole_reader(graph, key)) is None:
            continue
        x, node = resize.inputs[0], graph[reader]
        if not isinstance(node.op, ops.Convolution) or not node.op.window.is_pointwise:
            continue
        small = Tensor(f"{node.output.name}/small", (*x.shape[:3], node.output.shape[3]))
        pays = 2 * x.size <= resize.output.size and small.size <= 2 * x.size
        verdict = f"{node} runs before {resize}, on fewer pixels"
        if (
            pays
            and not resize.output.quantization
            and trace.decide("swap_resize", verdict, resize, node)
        ):
            graph.replace(key, replace(node, inputs=(x,), outputs=(small,)))
            origins = joined_origins(resize, node)
            graph.replace(
                reader, replace(resize, inputs=(small,), outputs=node.outputs, origins=origins)
            )


def join_separable(
    graph: Graph[Operator],
    trace: Trace,
    refusal_of: Callable[[Operator, Operator, Operator], Refusal | None],
) -> None:
    """`refusal_of` weighs the joined node against the depthwise and the pointwise one."""
    for key in graph.walk():
        first = graph[key]
        if not isinstance(first.op, ops.Depthwise) or first.output.shape[3] % LANES:
            continue
        chain, between = [key], []
        while (follower := _sole_reader(graph, chain[-1])) is not None:
            chain.append(follower)
            if not isinstance(function := graph[follower].op, ops.Elementwise):
                break
            between.append((function, graph[follower]))
        last = graph[chain[-1]]
        if not isinstance(last.op, ops.Convolution) or not last.op.window.is_pointwise:
            continue
        op = ops.Separable(first.op, tuple(between), last.op)
        origins = joined_origins(*(graph[member] for member in chain))
        joined = Operator(op.label, first.inputs, last.outputs, origins, op)
        verdict = (
            refusal_of(joined, first, last)
            or f"{last} mixes the channels of {first} as they are made"
        )
        if trace.decide("separable", verdict, graph[chain[-2]], last):
            for member in chain[:-1]:
                graph.remove(member)
            graph.replace(chain[-1], joined)


def _sole_reader(graph: Graph[Operator], key: int) -> int | None:
    """The one node that reads this one's result, if it reads nothing else and computes floats."""
    tensor = graph[key].output
    if graph.is_output(tensor) or graph.consumer_count(tensor) != 1:
        return None
    (reader,) = graph.consumers(tensor)
    fits = graph[reader].inputs == (tensor,) and graph[reader].output.value_dtype == FLOAT32
    return reader if fits else None
