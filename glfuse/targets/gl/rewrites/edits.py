"""The ways in which a rewrite removes a node."""

from dataclasses import replace

from glfuse.faults.splitting import SPLIT_PIECES_REORDERED
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph, Node, joined_origins
from glfuse.ir.ops import Operator
from glfuse.ir.trace import Trace
from glfuse.targets.gl.outputs import note_removal
from glfuse.targets.gl.support import SPLITS


def is_split(node: Node) -> bool:
    return node.origins[0].name in SPLITS


def absorb_follower(
    graph: Graph[Operator], trace: Trace, first: int, second: int, op: ops.Op
) -> None:
    a, b = graph[first], graph[second]
    tensor = b.inputs[0]
    note_removal(graph, trace, replace(a, outputs=(tensor,)), Effect.NO_START)
    if is_split(a) and tensor is not a.outputs[-1]:
        message = f"dropping {b} makes its piece the last of {a}"
        trace.hazard_of_decision(SPLIT_PIECES_REORDERED, a, message)
    take_over_outputs(graph, first, second, op)


def take_over_outputs(graph: Graph[Operator], first: int, second: int, op: ops.Op) -> None:
    """If the first has other outputs, the new ones come after them."""
    a, b = graph[first], graph[second]
    outputs = (*(tensor for tensor in a.outputs if tensor not in b.inputs), *b.outputs)
    graph.remove(second)
    graph.replace(first, replace(a, op=op, outputs=outputs, origins=joined_origins(a, b)))


def absorb_leader(
    graph: Graph[Operator], trace: Trace, first: int, second: int, op: ops.Op
) -> None:
    a, b = graph[first], graph[second]
    note_removal(graph, trace, a, Effect.NO_START)
    graph.remove(first)
    graph.replace(second, replace(b, op=op, inputs=a.inputs, origins=joined_origins(b, a)))


def bypass(graph: Graph[Operator], key: int) -> None:
    """The node's consumers read its input instead."""
    node = graph[key]
    graph.remove(key)
    for consumer in graph.consumers(node.output):
        reader = graph[consumer]
        inputs = tuple(node.inputs[0] if t is node.output else t for t in reader.inputs)
        graph.replace(
            consumer, replace(reader, inputs=inputs, origins=joined_origins(reader, node))
        )
