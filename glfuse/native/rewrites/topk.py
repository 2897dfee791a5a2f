"""The TopK rewriter: a descending sort of which only the first k are used becomes a TopK."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from glfuse.ir import ops, xla
from glfuse.ir.builder import Builder
from glfuse.ir.comparators import why_not_descending
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import INT32, Tensor
from glfuse.ir.trace import Refusal, Trace

PASS = "topk_rewrite"

Profitability = Callable[[Operator, int], bool]  # of replacing this sort, for this k


class _Use(NamedTuple):
    result: int
    element: Operator | None  # the get-tuple-element on the way
    cut: Operator


def rewrite_top_k(
    graph: Graph[Operator], trace: Trace, is_profitable: Profitability | None = None
) -> Graph[Operator]:
    """The same graph, if nothing was rewritten."""
    parts: dict[Operator, list[Operator]] = {}
    for node in graph:
        if not isinstance(op := node.op, xla.Sort):
            continue
        if isinstance(uses := _match(graph, node, op), Refusal):
            trace.decide(PASS, uses, node)
            continue
        k = uses[0].cut.output.shape[op.axis]
        verdict: Refusal | str = f"only the first {k} of {node} are used, so a TopK finds them"
        if is_profitable and not is_profitable(node, k):
            verdict = Refusal("not_profitable", f"a TopK with k={k} would not pay for {node}")
        if trace.decide(PASS, verdict, node):
            parts |= _replacement(node, op, uses, k)
    return (
        graph.with_nodes(p for node in graph for p in parts.get(node, [node])) if parts else graph
    )


def _match(graph: Graph[Operator], node: Operator, op: xla.Sort) -> list[_Use] | Refusal:
    data, *payload = node.inputs
    if len(payload) > 1:
        return Refusal("operand_count", f"{node} has {len(node.inputs)} operands, not one or two")
    if payload and not _counts_along(graph, payload[0], op.axis):
        message = f"{payload[0].name!r} is not an int32 iota along dimension {op.axis}"
        return Refusal("payload_not_iota", message)
    if why := why_not_descending(op.comparator):
        return Refusal("comparator", f"the comparator of {node} is not a NaN-safe GT: {why}")
    if isinstance(uses := _uses(graph, node), Refusal):
        return uses
    for use in uses:
        if refusal := _slice_refusal(use.cut, op.axis):
            return refusal
    if len(limits := sorted({use.cut.output.shape[op.axis] for use in uses})) > 1:
        return Refusal("different_k", f"the slices of {node} end at different places: {limits}")
    if data.rank > 2:
        return Refusal("rank", f"{node} sorts {data.describe()}, and the rewrite stops at rank 2")
    if data.dtype.name not in ("float32", "bfloat16"):
        return Refusal("element_type", f"{node} sorts {data.dtype}, not float32 or bfloat16")
    return uses


def _counts_along(graph: Graph[Operator], tensor: Tensor, axis: int) -> bool:
    if (key := graph.producer(tensor)) is None or tensor.dtype != INT32:
        return False
    node = graph[key]
    if node.op == xla.Broadcast((axis,)) and node.inputs[0].size == tensor.shape[axis]:
        return _counts_along(graph, node.inputs[0], 0)
    return node.op == xla.Iota(axis)


def _uses(graph: Graph[Operator], node: Operator) -> list[_Use] | Refusal:
    uses = []
    for result, tensor in enumerate(node.outputs):
        whole = Refusal("full_result_used", f"result {result} of {node} is used whole")
        if graph.is_output(tensor):
            return whole
        for user in (graph[key] for key in graph.consumers(tensor)):
            element = user if isinstance(user.op, xla.GetTupleElement) else None
            if element:
                if graph.is_output(element.output):
                    return whole
                if len(readers := graph.consumers(element.output)) != 1:
                    message = f"{element.output.name!r} has {len(readers)} users, not one slice"
                    return Refusal("not_one_user", message)
                user = graph[readers[0]]
            if not isinstance(user.op, ops.Slice):
                return whole._replace(message=f"{whole.message}, by {user}")
            uses.append(_Use(result, element, user))
    return uses or Refusal("unused", f"nothing reads the results of {node}")


def _slice_refusal(cut: Operator, axis: int) -> Refusal | None:
    assert isinstance(cut.op, ops.Slice)
    if any(cut.op.start):
        return Refusal("slice_offset", f"{cut} starts at {list(cut.op.start)}, not at zero")
    if set(cut.op.step) != {1}:
        return Refusal("slice_stride", f"{cut} has the strides {list(cut.op.step)}")
    sizes = enumerate(zip(cut.inputs[0].shape, cut.output.shape, strict=True))
    if any(before != after for other, (before, after) in sizes if other != axis):
        return Refusal("batch_sliced", f"{cut} also cuts the batch dimension")
    return None


def _replacement(
    node: Operator, op: xla.Sort, uses: list[_Use], k: int
) -> dict[Operator, list[Operator]]:
    builder, data = Builder.replacing(node), node.inputs[0]
    turn = range(data.rank)[:: 1 if op.axis == data.rank - 1 else -1]
    results = builder.top_k(xla.TopK(), builder.transpose(data, turn), k)
    taken = [builder.transpose(results[use.result], turn) for use in uses]
    nodes = builder.finish(taken, [use.cut.output for use in uses])
    origins = joined_origins(node, *(use.cut for use in uses))
    gone = [part for use in uses for part in (use.element, use.cut) if part]
    return {node: [replace(part, origins=origins) for part in nodes]} | {part: [] for part in gone}
