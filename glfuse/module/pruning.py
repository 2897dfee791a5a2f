"""Takes out of a copied module what its operators no longer use."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from glfuse.module.calls import called_subgraphs, with_calls_renumbered
from glfuse.module.dependencies import dependencies_of, follow_operators, set_dependencies
from glfuse.module.module import Module
from glfuse.module.tables import block_scales, integers


def pruned(module: Module, positions: Sequence[int]) -> Module:
    """Ends an edit. `positions` has, for each operator, the old one that it stems from."""
    root = module.root
    follow_operators(root, module.subgraph, positions)
    prune_tensors(module)
    entries = {0, *(signature.subgraphIndex for signature in root.signatureDefs or ())}
    # The delegate would also be applied to the body of a loop that was unrolled.
    return _with_subgraphs(module, sorted(_needed(root, entries)))


def by_itself(module: Module) -> Module:
    """Its subgraph comes first, and only those that it calls stay. The signatures go."""
    module.root.signatureDefs = None
    called = _needed(module.root, {module.subgraph}) - {module.subgraph}
    return _with_subgraphs(replace(module, source=b""), [module.subgraph, *sorted(called)])


def _needed(root: Any, entries: set[int]) -> set[int]:
    operators = [table for index in entries for table in root.subgraphs[index].operators or ()]
    return entries | called_subgraphs(root, operators)


def _with_subgraphs(module: Module, kept: Sequence[int]) -> Module:
    root, numbers = module.root, {old: new for new, old in enumerate(kept)}
    if (dependencies := dependencies_of(root)) is not None:
        set_dependencies(root, [dependencies[old] for old in kept])
    root.subgraphs = [with_calls_renumbered(root.subgraphs[old], numbers) for old in kept]
    for signature in root.signatureDefs or ():
        signature.subgraphIndex = numbers[signature.subgraphIndex]
    _prune_codes(root)
    _prune_buffers(root)
    return replace(module, subgraph=numbers[module.subgraph])


def prune_tensors(module: Module) -> None:
    graph = module.graph
    lists = [(graph, "inputs"), (graph, "outputs")]
    for operator in graph.operators:
        lists += [(operator, field) for field in ("inputs", "outputs", "intermediates")]
    entries = [
        entry for table in module.signature_tables for entry in (*table.inputs, *table.outputs)
    ]
    used = {index for owner, field in lists for index in integers(getattr(owner, field))} - {-1}
    used.update(entry.tensorIndex for entry in entries)
    in_blocks = [graph.tensors[index] for index in used if block_scales(graph.tensors[index])]
    for tensor in in_blocks:
        tensor.quantization = deepcopy(tensor.quantization)
        used.update({block_scales(tensor).scales, block_scales(tensor).zeroPoints} - {-1})
    new = {old: index for index, old in enumerate(sorted(used))} | {-1: -1}
    graph.tensors = [graph.tensors[old] for old in sorted(used)]
    for owner, field in lists:
        if (indices := getattr(owner, field)) is not None:
            setattr(owner, field, [new[old] for old in integers(indices)])
    for entry in entries:
        entry.tensorIndex = new[entry.tensorIndex]
    for blocks in map(block_scales, in_blocks):
        blocks.scales, blocks.zeroPoints = new[blocks.scales], new[blocks.zeroPoints]


def _prune_codes(root: Any) -> None:
    """A runtime refuses a file that lists an operator it lacks, even if nothing uses it."""
    operators = [operator for graph in root.subgraphs for operator in graph.operators]
    used = sorted({operator.opcodeIndex for operator in operators})
    root.operatorCodes = [root.operatorCodes[old] for old in used]
    for operator in operators:
        operator.opcodeIndex = used.index(operator.opcodeIndex)


def _prune_buffers(root: Any) -> None:
    """They are emptied and not removed, since metadata may hold their numbers."""
    used = {tensor.buffer for graph in root.subgraphs for tensor in graph.tensors or ()}
    used.update(entry.buffer for entry in root.metadata or ())
    used.update(integers(root.metadataBuffer))
    empty = schema.BufferT()
    root.buffers = [buffer if index in used else empty for index, buffer in enumerate(root.buffers)]
