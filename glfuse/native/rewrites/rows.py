"""Joins reductions along the last axis with the arithmetic that spreads them over the row again.

That is how a file spells a layer norm, and how a long softmax is lowered.
"""

import heapq
import math
from collections.abc import Callable, Collection

from glfuse.ir import ops
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.layout import Shape
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.ir.trace import Refusal, Trace
from glfuse.native.kernels.elementwise import is_literal, iterations_of

_MOST_PARTS = 24  # each may be written once for every pass over the row
_MOST_INPUTS = 8


def join_rows(
    graph: Graph[Operator], trace: Trace, refusal_of: Callable[[Operator], Refusal | None]
) -> None:
    for key in graph.walk():
        first = graph[key]
        if not isinstance(first.op, ops.Reduce) or not (members := _members(graph, key)):
            continue
        parts = [graph[member] for member in members]
        op, last = ops.Rows(tuple(parts)), parts[-1]
        joined = Operator(op.label, _inputs(parts), last.outputs, joined_origins(*parts), op)
        verdict = refusal_of(joined) or f"one invocation takes a row from {first} to {last}"
        if trace.decide("rows", verdict, first, last):
            for member in members[:-1]:
                graph.remove(member)
            graph.replace(members[-1], joined)


def _members(graph: Graph[Operator], first: int) -> list[int]:
    """The most nodes from `first` on that end in whole rows and give nothing else away."""
    shape = graph[first].inputs[0].shape
    members: list[int] = []
    best: list[int] = []
    written: set[Tensor] = set()
    waiting = [first]
    while waiting and len(members) < _MOST_PARTS:
        key = heapq.heappop(waiting)
        node = graph[key]
        members.append(key)
        inputs = _inputs([graph[member] for member in members])
        if not _fits(node, shape, written) or len(inputs) > _MOST_INPUTS:
            break
        written.add(node.output)
        if node.output.shape == shape and not waiting:
            best = members.copy()
        if graph.is_output(node.output):
            break
        for reader in set(graph.consumers(node.output)) - set(waiting):
            heapq.heappush(waiting, reader)
    return best


def _inputs(parts: list[Operator]) -> tuple[Tensor, ...]:
    written = {part.output for part in parts}
    read = dict.fromkeys(tensor for part in parts for tensor in part.inputs)
    return tuple(tensor for tensor in read if tensor not in written and not is_literal(tensor))


def _fits(node: Operator, shape: Shape, written: Collection[Tensor]) -> bool:
    """Whether a node's result is whole rows or a number for each, and needs no other row."""
    output = node.output
    if output.value_dtype != FLOAT32 or shape[-1] < 2:
        return False
    is_per_row = output.size * shape[-1] == math.prod(shape)
    match op := node.op:
        case ops.Reduce():
            is_along_rows = op.axes == (len(shape) - 1,) and node.inputs[0].shape == shape
            return is_along_rows and op.parts == 1
        case ops.Reshape():
            return is_per_row
        case ops.Elementwise() if op.strict or iterations_of(op, node):
            return False
        case ops.Elementwise() if output.shape == shape:
            # A number for each row must lie along the rows, not along the channels.
            computed = (x for x in node.inputs if x in written)
            return all(x.shape == shape or x.layout.channels == 1 for x in computed)
        case ops.Elementwise() if is_per_row:
            is_column = output.shape == (*shape[:-1], 1)
            return is_column or all(x in written or is_literal(x) for x in node.inputs)
    return False
