"""Control dependencies: the metadata that says which operators must run before which others.

It is a run of varints: a version, the number of subgraphs, and for each of them a count and that
many pairs of operators. The numbers of operators are stored doubled.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.module.tables import add_buffer, text

_NAME = "model_control_dependencies"
_VERSION = 1
_MORE = 128  # the bit of a byte that says that another follows

Edges = list[tuple[int, int]]


def dependencies_of(root: Any) -> list[Edges] | None:
    """For each subgraph; None if the file has none that LiteRT would heed."""
    entry = next((entry for entry in root.metadata or () if text(entry.name) == _NAME), None)
    if entry is None:
        return None
    try:
        numbers = _decoded(bytes(root.buffers[entry.buffer].data))
        is_known = next(numbers) == _VERSION and next(numbers) == len(root.subgraphs)
        return [_edges(numbers) for _ in root.subgraphs] if is_known else None
    except (StopIteration, IndexError, TypeError):
        return None


def _edges(numbers: Iterator[int]) -> Edges:
    return [(next(numbers) // 2, next(numbers) // 2) for _ in range(next(numbers))]


def set_dependencies(root: Any, graphs: Sequence[Edges]) -> None:
    numbers = [_VERSION, len(graphs)]
    for edges in graphs:
        numbers += len(edges), *(2 * position for edge in edges for position in edge)
    buffer = add_buffer(root, np.array(list(_encoded(numbers)), np.uint8))
    root.metadata = [
        schema.MetadataT(entry.name, buffer) if text(entry.name) == _NAME else entry
        for entry in root.metadata
    ]


def follow_operators(root: Any, subgraph: int, positions: Sequence[int]) -> None:
    """`positions` has, for each of the subgraph's operators, the old one that it stems from."""
    if (graphs := dependencies_of(root)) is None:
        return
    successors = defaultdict(list)
    for new, old in enumerate(positions):
        successors[old].append(new)
    pairs = (
        (first, second)
        for before, after in graphs[subgraph]
        for first in successors[before]
        for second in successors[after]
    )
    graphs[subgraph] = [(first, second) for first, second in pairs if first < second]
    set_dependencies(root, graphs)


def _decoded(data: bytes) -> Iterator[int]:
    value, weight = 0, 1
    for byte in data:
        value, weight = value + byte % _MORE * weight, weight * _MORE
        if byte < _MORE:
            yield value
            value, weight = 0, 1


def _encoded(numbers: Iterable[int]) -> Iterator[int]:
    for number in numbers:
        rest = number
        while rest >= _MORE:
            yield rest % _MORE + _MORE
            rest //= _MORE
        yield rest
