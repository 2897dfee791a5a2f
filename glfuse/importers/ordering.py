"""Puts a file's nodes in an order in which they can run, or says why there is none."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import networkx as nx

from glfuse.base.errors import InputError
from glfuse.ir.graph import Origin

Key = TypeVar("Key", bound=Hashable)


class Wiring(NamedTuple, Generic[Key]):
    origin: Origin
    reads: Sequence[Key]
    writes: Sequence[Key]


def execution_order(
    nodes: Sequence[Wiring[Key]],
    given: Collection[Key],
    outputs: Sequence[Key],
    name_of: Callable[[Key], str],
) -> list[int]:
    """Positions in `nodes`, as close to the file's order as the tensors between them allow."""
    writers: dict[Key, int] = {}
    for position, node in enumerate(nodes):
        for tensor in node.writes:
            if tensor in given or tensor in writers:
                other = (
                    nodes[writers[tensor]].origin if tensor in writers else "an input or constant"
                )
                name = name_of(tensor)
                raise InputError(f"tensor {name!r} has two sources: {other} and {node.origin}")
            writers[tensor] = position

    def require_source(tensor: Key, reader: object) -> None:
        if tensor not in writers and tensor not in given:
            name = name_of(tensor)
            raise InputError(f"{reader} needs tensor {name!r}, which nothing provides")

    dag: nx.DiGraph[int] = nx.DiGraph()
    dag.add_nodes_from(range(len(nodes)))
    for position, node in enumerate(nodes):
        for tensor in node.reads:
            require_source(tensor, node.origin)
            if tensor in writers:
                dag.add_edge(writers[tensor], position)
    for output in outputs:
        require_source(output, "the list of outputs")
    try:
        return list(nx.lexicographical_topological_sort(dag))
    except nx.NetworkXUnfeasible:
        cycle = [str(nodes[edge[0]].origin) for edge in nx.find_cycle(dag)]
        raise InputError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}") from None
