"""The three ways of making one kernel of several. Only ML Drift merges reorderings."""

from collections.abc import Sequence
from dataclasses import replace

from glfuse.faults.operators import SLOPE_NAMES_CLASH
from glfuse.faults.splitting import FUSED_INTO_SPLIT
from glfuse.ir.fault import Effect
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.kernel import Shader
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace
from glfuse.targets.gl.outputs import note_removal
from glfuse.targets.gl.rewrites.edits import is_split
from glfuse.targets.planner.dialect import Dialect
from glfuse.targets.planner.kernels import kernel_of
from glfuse.targets.planner.slopes import Slopes


def merge_reorders(graph: Graph[Shader], trace: Trace) -> None:
    for key in graph.walk():
        first = graph[key]
        readers = graph.consumers(first.output)
        if not kernel_of(first).only_reorders or not readers:
            continue
        if not kernel_of(second := graph[readers[0]]).only_reorders:
            continue
        verdict = _why_stored(graph, first, second) or f"{second} reads through {first}"
        if trace.decide("reorder", verdict, first, second):
            graph.remove(key)
            graph.replace(readers[0], _merged(trace, [first, second], first.inputs))


def join_elementwise(dialect: Dialect, graph: Graph[Shader], trace: Trace) -> None:
    for key in graph.walk():
        while arms := _arms(graph, key):
            nodes = [*map(graph.__getitem__, arms), graph[key]]
            shape = "chain" if len(nodes[-1].inputs) == 1 else "diamond"
            why_not = _why_shared if dialect.joins_past_outputs else _why_stored
            refusals = (why_not(graph, arm, nodes[-1]) for arm in nodes[:-1])
            verdict = next(filter(None, refusals), f"{nodes[-1]} ends an elementwise {shape}")
            if not trace.decide("join", verdict, *nodes):
                break
            for arm in nodes[:-1]:
                note_removal(graph, trace, arm)
            joined = _merged(trace, nodes, nodes[0].inputs)
            kernel = replace(kernel_of(joined), slopes=_joined_slopes(graph, trace, nodes))
            for merged in (*sorted(arms)[1:], key):
                graph.remove(merged)
            graph.replace(key := min(arms), replace(joined, kernel=kernel))
            if len(arms) == 1:  # it looks again only at a diamond with two arms
                break


def _joined_slopes(graph: Graph[Shader], trace: Trace, nodes: list[Shader]) -> Slopes:
    *arms, slopes = (kernel_of(node).slopes for node in nodes)
    joins = max(arm.joins for arm in arms)
    # A diamond is joined only behind a kernel.
    fork = graph.producer(nodes[0].inputs[0])
    for arm in arms:
        _note_renaming(trace, slopes, [] if fork is None else [graph[fork]])
        slopes = slopes.behind(arm, joins)
    return slopes


def _note_renaming(trace: Trace, slopes: Slopes, needs: Sequence[Shader] = ()) -> None:
    for leaky in slopes.lost_if_renamed:
        message = f"{leaky.origins[0]} shares a kernel with a PRELU, and its slope loses its name"
        trace.hazard_of_decision(SLOPE_NAMES_CLASH, leaky, message, Effect.NO_START, needs=needs)


def _arms(graph: Graph[Shader], key: int) -> list[int]:
    """The functions of one operand that lead from a single tensor to the operands of a node."""
    root = graph[key]
    sources = [_source(graph, tensor) for tensor in root.inputs]
    if not kernel_of(root).is_linkable or None in sources:
        return []
    keys = [source for source in sources if source is not None]
    arms = [source for source in keys if kernel_of(graph[source]).is_linkable]
    if any(len(graph[arm].inputs) != 1 for arm in arms):
        return []
    if len(keys) == 1:
        return arms
    others = [source for source in keys if source not in arms]
    if not kernel_of(root).is_binary or any(len(graph[source].outputs) > 1 for source in others):
        return []
    forks = {*others, *(_source(graph, graph[arm].inputs[0]) for arm in arms)}
    return arms if len(forks) == 1 and None not in forks else []


def _source(graph: Graph[Shader], tensor: Tensor) -> int | None:
    """It sees only the first output of a node."""
    key = graph.producer(tensor)
    return key if key is not None and graph[key].output is tensor else None


def link(dialect: Dialect, graph: Graph[Shader], trace: Trace) -> None:
    ready = set(graph.inputs)
    for key in graph.walk():
        ready.update(graph[key].outputs)
        if graph[key].outputs[1:] and not dialect.links_to_splits:
            continue
        while (reader := _linked_reader(graph, trace, key, ready)) is not None:
            first, second = graph[key], graph[reader]
            _note_renaming(trace, kernel_of(second).slopes)
            # Quirk: it does not notice an operand that this very kernel writes.
            others = [x for x in second.inputs[1:] if x not in first.outputs]
            if is_split(first) and len(others) < len(second.inputs[1:]):
                message = f"{second} runs within {first.origins[0]}, and reads what it writes"
                trace.hazard_of_decision(FUSED_INTO_SPLIT, first, message, Effect.FAILED)
            merged = _merged(trace, [first, second], (*first.inputs, *others))
            graph.remove(reader)
            graph.replace(key, replace(merged, outputs=(second.output, *first.outputs[1:])))
            ready.add(second.output)


def _linked_reader(graph: Graph[Shader], trace: Trace, key: int, ready: set[Tensor]) -> int | None:
    first = graph[key]
    for reader in graph.consumers(first.output):
        second = graph[reader]
        verdict = _why_not_linked(graph, first, second, ready) or f"{second} is linked to {first}"
        if trace.decide("link", verdict, first, second):
            return reader
    return None


def _why_not_linked(
    graph: Graph[Shader], first: Shader, second: Shader, ready: set[Tensor]
) -> Refusal | None:
    if not kernel_of(second).is_linkable:
        return Refusal("not_elementwise", f"{second} has a kernel of its own")
    if refusal := _why_stored(graph, first, second):
        return refusal
    if second.inputs[0] is not first.output:
        message = f"{first.output.name!r} is not the first operand of {second}"
        return Refusal("not_first_operand", message)
    if late := next((x for x in second.inputs if x.data is None and x not in ready), None):
        message = f"{second} also reads {late.name!r}, which is written after {first}"
        return Refusal("operand_not_ready", message)
    return None


def _why_shared(graph: Graph[Shader], first: Shader, second: Shader) -> Refusal | None:
    tensor = first.output
    if graph.consumer_count(tensor) > 1:
        return Refusal("multiple_consumers", graph.describe_other_readers(tensor, second))
    if second.inputs.count(tensor) > 1:
        return Refusal("multiple_consumers", f"{second} reads {tensor.name!r} twice")
    return None


def _why_stored(graph: Graph[Shader], first: Shader, second: Shader) -> Refusal | None:
    refusal = _why_shared(graph, first, second)
    if refusal is None and graph.is_output(first.output):
        return Refusal("model_output", f"{first.output.name!r} is an output of the model")
    return refusal


def _merged(trace: Trace, nodes: list[Shader], inputs: tuple[Tensor, ...]) -> Shader:
    parts = list(kernel_of(nodes[0]).parts)
    for node in nodes[1:]:
        head, *rest = kernel_of(node).parts
        parts += [head._replace(switch=trace.decisions[-1].switch), *rest]
    source = tuple(line for node in nodes for line in node.kernel.source)
    names = [line.text for line in source]
    kernel = replace(
        kernel_of(nodes[0]), source=source, parts=tuple(parts), linked=tuple(names[1:])
    )
    return Shader(" -> ".join(names), inputs, nodes[-1].outputs, joined_origins(*nodes), kernel)
