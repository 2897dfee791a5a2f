"""Known groups of operations become one, and sums and products put their latest operand first."""

from dataclasses import replace

from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.targets.gl.outputs import note_removal
from glfuse.targets.planner import fusion
from glfuse.targets.planner.dialect import Dialect
from glfuse.targets.planner.groups import Group, Surroundings
from glfuse.targets.planner.kernels import choose_kernels


def group(dialect: Dialect, state: Compilation) -> None:
    graph: Graph[Operator] = state.graph
    done: set[Operator] = set()
    around = Surroundings(graph, state.options, done)
    nodes = []
    for node in graph:
        if node in done:
            continue
        found = next(filter(None, (find(node, around) for find in dialect.finders)), None)
        if found and _decide(dialect, found, state):
            done.update(found.members)
            nodes.append(found.as_one())
        else:
            done.add(node)
            nodes.append(node)
    state.graph = graph.with_nodes(nodes)


def _decide(dialect: Dialect, found: Group, state: Compilation) -> bool:
    trace, (*inner, last) = state.trace, found.members
    verdict = f"{inner[0]} to {last} run as one {found.label}"
    if not trace.decide("subgraph", verdict, *found.members):
        return False
    if flaw := found.flaw:
        message = f"{verdict}, which {flaw.words}"
        trace.hazard_of_decision(flaw.fault, flaw.node, message, needs=flaw.needs)
    if found.is_for_some_gpus:
        trace.lost_outputs.update(node.output for node in inner)
        trace.hazards += _hazards_if_apart(dialect, found, state)
    else:
        for node in inner:
            note_removal(state.graph, trace, node)
    return True


def _hazards_if_apart(dialect: Dialect, block: Group, state: Compilation) -> list[Hazard]:
    """A GPU that gets no such groups joins and links their members. The faults were seen on one."""
    graph = Graph(block.inputs, block.members[-1].outputs, block.members)
    apart = Compilation(graph, state.options, replace(state.trace, decisions=[], hazards=[]))
    choose_kernels(dialect, apart)
    fusion.join_elementwise(dialect, apart.graph, apart.trace)
    fusion.link(dialect, apart.graph, apart.trace)
    return [replace(hazard, switch=None) for hazard in apart.trace.hazards]


def order_operands(graph: Graph[Operator], trace: Trace) -> None:
    """Only the first operand can be linked, and only once the others are ready."""
    # A constant counts as written by the first node.
    written_at: dict[Tensor, int] = dict.fromkeys(graph.inputs, -1)
    for place, key in enumerate(graph.walk()):
        node = graph[key]
        written_at.update(dict.fromkeys(node.outputs, place))
        if node.label not in ("add", "mul") or len(node.inputs) != 2 or _broadcasts(node):
            continue
        first, second = node.inputs
        if written_at.get(second, 0) > written_at.get(first, 0):
            verdict = f"{node} takes {second.name!r} first, since that is written last"
            if trace.decide("order_operands", verdict, node):
                graph.replace(key, replace(node, inputs=(second, first)))


def _broadcasts(node: Operator) -> bool:
    sizes = (pair for x in node.inputs for pair in zip(x.shape, node.output.shape, strict=True))
    return any(size == 1 != whole for size, whole in sizes)
