"""The subgraphs that operators name: loop bodies, branches, decompositions and the like."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import Any

from glfuse.module.tables import integers

_OPTIONS = "builtinOptions", "builtinOptions2"
_LISTS = "branchSubgraphIndices", "calledComputations"


def _naming_fields(table: Any) -> list[str]:
    fields = vars(table) if table else ()
    return [name for name in fields if name.endswith(("SubgraphIndex", "subgraph", *_LISTS))]


def named_subgraphs(operator: Any) -> Iterator[int]:
    for table in (getattr(operator, slot) for slot in _OPTIONS):
        for field in _naming_fields(table):
            value = getattr(table, field)
            yield from integers(value) if field in _LISTS else [int(value)]


def called_subgraphs(root: Any, operators: Iterable[Any]) -> set[int]:
    """Those that these operators call, directly or not."""
    pending, called = [index for table in operators for index in named_subgraphs(table)], set()
    while pending:
        if (index := pending.pop()) not in called and 0 <= index < len(root.subgraphs):
            called.add(index)
            tables = root.subgraphs[index].operators or ()
            pending += (index for table in tables for index in named_subgraphs(table))
    return called


def with_calls_renumbered(graph: Any, numbers: Mapping[int, int]) -> Any:
    """A copy of a subgraph, whose operators name the others by their new numbers."""
    result = copy(graph)
    result.operators = list(map(copy, graph.operators or ()))
    for operator, slot in ((operator, slot) for operator in result.operators for slot in _OPTIONS):
        for field in _naming_fields(getattr(operator, slot)):
            setattr(operator, slot, table := copy(getattr(operator, slot)))
            if field in _LISTS:
                new: Any = [numbers.get(index, index) for index in integers(getattr(table, field))]
            else:
                new = numbers.get(getattr(table, field), getattr(table, field))
            setattr(table, field, new)
    return result
