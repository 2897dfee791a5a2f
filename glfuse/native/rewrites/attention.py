"""Lets a matrix product do the reshapes, transposes and slices around it as it reads and stores.

Attention splits its heads before each product and joins them after, and so stores none of that.
"""

from collections.abc import Sequence

from glfuse.ir import ops
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.native.views import View, ViewedMatMul

_LONGEST_CHAIN = 8


def view_operands(graph: Graph[Operator], trace: Trace) -> None:
    for key in graph.walk():
        node = graph[key]
        if not isinstance(node.op, ops.MatMul):
            continue
        left_chain, left = _operand(graph, node.inputs[0], may_be_swapped=False)
        right_chain, right = _operand(graph, node.inputs[1], may_be_swapped=True)
        result_chain, result = _result(graph, node.output)
        moves = [graph[member] for member in (*left_chain, *right_chain, *result_chain)]
        verdict = f"{node} works through {', '.join(map(str, moves))} without storing them"
        if not moves or not trace.decide("views", verdict, node, *moves):
            continue
        inputs = tuple(
            graph[chain[0]].inputs[0] if chain else operand
            for chain, operand in zip((left_chain, right_chain), node.inputs, strict=True)
        )
        outputs = graph[result_chain[-1]].outputs if result_chain else node.outputs
        for member in result_chain:
            graph.remove(member)
        op = ViewedMatMul(left, right, result)
        graph.replace(key, Operator(op.label, inputs, outputs, joined_origins(node, *moves), op))
        for member in sorted({*left_chain, *right_chain}, reverse=True):
            if not graph.is_used(graph[member].output):
                graph.remove(member)


def _operand(graph: Graph[Operator], x: Tensor, may_be_swapped: bool) -> tuple[list[int], View]:
    """The longest chain of nodes that ends in `x` and that a view can stand for, and the view."""
    chain: list[int] = []
    best = chain, View.of(x.shape)
    while len(chain) < _LONGEST_CHAIN and (key := graph.producer(x)) is not None:
        if not _only_moves(graph[key]):
            break
        chain, x = [key, *chain], graph[key].inputs[0]
        view = _forwards([graph[member] for member in chain])
        if view and (
            view.keeps_slices or (may_be_swapped and view.with_last_axes_swapped().keeps_slices)
        ):
            best = chain, view
    return best


def _result(graph: Graph[Operator], x: Tensor) -> tuple[list[int], View]:
    """The same for a chain that starts from `x`. The view shows its last tensor as `x`."""
    chain: list[int] = []
    best = chain, View.of(x.shape)
    while len(chain) < _LONGEST_CHAIN and not graph.is_output(x) and graph.consumer_count(x) == 1:
        (key,) = graph.consumers(x)
        if not _only_moves(graph[key]) or isinstance(graph[key].op, ops.Slice):
            break
        chain, x = [*chain, key], graph[key].output
        view = _backwards([graph[member] for member in chain])
        if view and view.keeps_slices:
            best = chain, view
    return best


def _only_moves(node: Operator) -> bool:
    if not isinstance(node.op, ops.Reshape | ops.Transpose | ops.Slice):
        return False
    source = node.inputs[0]
    has_axes = min(source.rank, node.output.rank) > 0
    return has_axes and source.value_dtype == node.output.value_dtype


def _forwards(chain: Sequence[Operator]) -> View | None:
    view = View.of(chain[0].inputs[0].shape)
    for node in chain:
        if isinstance(node.op, ops.Transpose):
            view = view.transposed(node.op.permutation)
        elif isinstance(node.op, ops.Slice):
            view = view.sliced(node.op, node.output.shape)
        elif reshaped := view.reshaped(node.output.shape):
            view = reshaped
        else:
            return None
    return view


def _backwards(chain: Sequence[Operator]) -> View | None:
    view = View.of(chain[-1].output.shape)
    for node in reversed(chain):
        if isinstance(node.op, ops.Transpose):
            order = node.op.permutation
            view = view.transposed(tuple(order.index(axis) for axis in range(len(order))))
        elif reshaped := view.reshaped(node.inputs[0].shape):
            view = reshaped
        else:
            return None
    return view
