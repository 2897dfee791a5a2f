"""Takes out of a file what its operators no longer use."""

from collections.abc import Iterable, Iterator
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from glfuse.importers.tflite.container import integers


def prune(root: Any, graph: Any) -> None:
    drop_uncalled_subgraphs(root)
    _prune_tensors(root, graph)
    _prune_codes(root)
    _prune_buffers(root)


def drop_other_signatures(root: Any) -> None:
    """Only the first subgraph stays, with those that it calls."""
    root.signatureDefs = None
    drop_uncalled_subgraphs(root)
    _prune_codes(root)
    _prune_buffers(root)


def called_subgraphs(root: Any, operators: Iterable[Any]) -> set[int]:
    """Those that these operators call, directly or not."""
    pending, called = list(_called_by(operators)), set()
    while pending:
        if (index := pending.pop()) not in called:
            called.add(index)
            pending += _called_by(root.subgraphs[index].operators or ())
    return called


def _called_by(operators: Iterable[Any]) -> Iterator[int]:
    for operator in operators:
        for table in (operator.builtinOptions, operator.builtinOptions2):
            for field, value in vars(table).items() if table else ():
                if field.endswith("SubgraphIndex") or field == "subgraph":
                    yield int(value)
                elif field == "calledComputations":
                    yield from integers(value)


def drop_uncalled_subgraphs(root: Any) -> None:
    """The delegate would also be applied to the body of a loop that was unrolled."""
    used = {0, *(signature.subgraphIndex for signature in root.signatureDefs or ())}
    operators = [table for index in used for table in root.subgraphs[index].operators or ()]
    used |= called_subgraphs(root, operators)
    root.subgraphs = [  # those before the last that is used keep the numbering
        graph if index in used else schema.SubGraphT([], [], [], [], graph.name)
        for index, graph in enumerate(root.subgraphs[: max(used) + 1])
    ]


def _prune_tensors(root: Any, graph: Any) -> None:
    lists = [(graph, "inputs"), (graph, "outputs")]
    for operator in graph.operators:
        lists += [(operator, field) for field in ("inputs", "outputs", "intermediates")]
    used = sorted({i for owner, field in lists for i in integers(getattr(owner, field))} - {-1})
    new = {old: index for index, old in enumerate(used)} | {-1: -1}
    graph.tensors = [graph.tensors[old] for old in used]
    for owner, field in lists:
        if (indices := getattr(owner, field)) is not None:
            setattr(owner, field, [new[old] for old in integers(indices)])
    for signature in root.signatureDefs or ():
        if root.subgraphs[signature.subgraphIndex] is graph:
            for entry in (*(signature.inputs or ()), *(signature.outputs or ())):
                entry.tensorIndex = new[entry.tensorIndex]


def _prune_codes(root: Any) -> None:
    """A runtime refuses a file that lists an operator it lacks, even if nothing uses it."""
    operators = [operator for graph in root.subgraphs for operator in graph.operators or ()]
    used = sorted({operator.opcodeIndex for operator in operators})
    root.operatorCodes = [root.operatorCodes[old] for old in used]
    for operator in operators:
        operator.opcodeIndex = used.index(operator.opcodeIndex)


def _prune_buffers(root: Any) -> None:
    """They are emptied and not removed, since metadata may hold their numbers."""
    used = {tensor.buffer for graph in root.subgraphs for tensor in graph.tensors or ()}
    used.update(entry.buffer for entry in root.metadata or ())
    used.update(integers(root.metadataBuffer))
    root.buffers = [
        buffer if index in used else schema.BufferT() for index, buffer in enumerate(root.buffers)
    ]
