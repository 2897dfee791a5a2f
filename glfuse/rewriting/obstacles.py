"""The reasons for which lowering leaves an operator to the CPU."""

from collections.abc import Callable, Iterator, Sequence

import networkx as nx
import numpy as np

from glfuse.base.errors import InputError
from glfuse.ir import ops, xla
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Graph
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, FLOAT32, Tensor
from glfuse.module.source import Source
from glfuse.rewriting.export.declining import CAN_BE_DECLINED, reason_for_cpu
from glfuse.rewriting.legality import Legality
from glfuse.rewriting.rewriter import Rewriter
from glfuse.rewriting.rule import Unlowerable
from glfuse.rewriting.rules.masks import MOVEMENTS
from glfuse.rewriting.stages import lowered
from glfuse.targets.costs import TRIP_TO_CPU, costs_of

STATE = "it keeps a state from one call to the next, which the GPU cannot"
HIDES_NAN = "it hides values that are not finite, which no form that the GPU runs would do"

_ARITHMETIC = (ops.Elementwise, ops.Reduce, ops.CumulativeSum, ops.Softmax, ops.MatMul)
_ON_MAPS = (ops.Weighted, ops.Pool, ops.Resize, ops.SpaceToDepth, ops.DepthToSpace)
_REWRITABLE = (*MOVEMENTS, *_ARITHMETIC, *_ON_MAPS, Gather)
_AT_THE_BORDER = "cast", "copy", "reshape"  # the CPU may do these for what comes in or goes out
_LARGEST_END = 0.1  # the share of a model's work that is still a head or a tail


def in_file(operator: FileOperator, source: Source) -> str | None:
    """What rules out a rewrite, whatever the operator computes."""
    types = {x.file_type for x in (*operator.inputs, *operator.outputs) if x and x.file_type}
    if source.is_custom(operator):
        return "it is a custom operator"
    if any(kind.startswith("complex") for kind in types):
        return "it works on complex numbers, and the GPU has only real ones"
    return "it works on strings or lists, and the GPU has only numbers" if types else None


def in_kind(operator: FileOperator, model: Model, legality: Legality) -> str | None:
    for part in operator.parts:
        if reason := _in_part(part, legality):
            return reason
        is_blended = part.label == "select" and not legality.abilities.comparisons
        if is_blended and _hides_nan(part, model.graph):
            return HIDES_NAN
    if not all(tensor.size for tensor in operator.outputs if tensor.data is None):
        return "its result is empty"
    written = {tensor.dtype == BOOL for tensor in operator.outputs if tensor.data is None}
    return "it gives both numbers and booleans" if len(written) > 1 else None


def _in_part(part: Operator, legality: Legality) -> str | None:
    if isinstance(part.op, xla.While):
        return "its number of rounds depends on the inputs, or is too great to write out"
    if isinstance(part.op, ops.Foreign):
        return f"glfuse cannot compute it: {part.op.reason}"
    if isinstance(part.op, Gather) and part.inputs[1].data is None:
        return "it looks values up by indices that are known only at run time"
    for tensor in (*part.inputs, *part.outputs):
        if tensor.data is None and tensor.value_dtype not in (FLOAT32, BOOL):
            if not legality.has_type(tensor.dtype):
                return f"it works on {tensor.dtype} values, which the GPU lacks"
            if not isinstance(part.op, (*MOVEMENTS, Gather, ops.CumulativeSum)):
                return f"it computes on {tensor.dtype} values, for which there is no other form"
    if part.output.size and part.label != "concat" and not part.inputs[0].size:
        return "it works on an empty tensor"
    if _tests_for_nan(part):
        return "it tests for NaN, which a GPU need not keep"
    if isinstance(part.op, ops.Pad) and part.inputs[1:]:
        return "it pads with a value that is known only at run time"
    if not isinstance(part.op, _REWRITABLE) or len(part.outputs) > 1:
        return f"nothing that the GPU has can compute its {part.label.replace('_', ' ')}"
    return None


def _tests_for_nan(node: Operator) -> bool:
    return node.label in ("equal", "not_equal") and node.inputs[0] is node.inputs[1]


def _hides_nan(select: Operator, graph: Graph[Operator]) -> bool:
    """Whether its condition tests for values that are not finite, and that no mask has made."""
    for test in _upstream(graph, select.inputs[0], lambda node: node.output.dtype == BOOL):
        if _tests_for_nan(test):
            return True
        if test.label in COMPARISONS and _reads_extreme(test):
            tested = (x for x in test.inputs if x.data is None)
            sources = (node for x in tested for node in _upstream(graph, x, _keeps_infinities))
            if not any(map(_reads_extreme, sources)):
                return True
    return False


def _reads_extreme(node: Operator) -> bool:
    constants = (x.data for x in node.inputs if x.data is not None and x.dtype == FLOAT32)
    return any(bool((np.abs(values) >= np.finfo(FLOAT32).max).any()) for values in constants)


def _keeps_infinities(node: Operator) -> bool:
    return isinstance(node.op, (*MOVEMENTS, ops.Elementwise)) and node.output.dtype != BOOL


def _upstream(
    graph: Graph[Operator], start: Tensor, is_passed: Callable[[Operator], bool]
) -> Iterator[Operator]:
    seen, pending = {start}, [start]
    while pending:
        tensor = pending.pop()
        key = graph.producer(tensor) if tensor in graph.dag else None
        if key is not None and is_passed(node := graph[key]):
            yield node
            pending += set(node.inputs) - seen
            seen.update(node.inputs)


def of_blockers(nodes: Sequence[Operator], legality: Legality) -> str | None:
    refused = next((node for node in nodes if not legality.takes(node)), None)
    if refused is None:
        return None
    if refused.label in _AT_THE_BORDER:
        return reason_for_cpu(refused)
    return f"no rule has a form for it: {legality.blockers(refused)[0].reason}"


def in_rewrite(
    operator: FileOperator, nodes: Sequence[Operator], rewriter: Rewriter, model: Model
) -> str | None:
    """Rewrites its nodes by themselves, to see whether that can be done, and what it takes."""
    try:
        form = lowered(nodes, rewriter)
    except (Unlowerable, InputError) as reason:
        return str(reason)
    inner = [node for node in form if node.label not in _AT_THE_BORDER]
    if reason_left := of_blockers(inner, rewriter.legality):
        return reason_left
    work = costs_of(form).work
    if work < TRIP_TO_CPU or operator.origin.name not in CAN_BE_DECLINED:
        return None
    rest = costs_of(model.graph).work - costs_of(operator.parts).work
    is_dear = work > max(rest, 2 * costs_of(operator.parts).work)
    if is_dear and (end := _end_of(operator, model, rest)):
        times = work / max(rest, 1)
        return f"rewritten, this {end} would cost {times:,.1f} times the rest of the model"
    return None


def _end_of(operator: FileOperator, model: Model, rest: int) -> str | None:
    graph = model.graph
    for end, around, tensors in (
        ("tail", nx.descendants, operator.outputs),
        ("head", nx.ancestors, [t for t in operator.inputs if t and t.data is None]),
    ):
        keys = {key for t in tensors for key in around(graph.dag, t) if isinstance(key, int)}
        if costs_of(graph[key] for key in keys).work <= _LARGEST_END * rest:
            return end
    return None
