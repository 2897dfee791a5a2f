"""Edits of what a model takes or returns."""

import copy
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.errors import InputError, require
from glfuse.base.text import counted
from glfuse.ir.model import Model
from glfuse.ir.tensor import FLOAT32, INT32, Tensor
from glfuse.module.metadata import blank_outputs
from glfuse.module.module import Module
from glfuse.module.pruning import pruned
from glfuse.module.tables import add_constant, code_index, integers, make_copy

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)

_MOST_SUGGESTIONS = 5


class Edited(NamedTuple):
    module: Module
    positions: list[int]  # for each operator, the old one that it stems from
    note: str


def cut_at(module: Module, model: Model, names: Sequence[str]) -> Edited:
    """These tensors become the outputs, and what they do not need is dropped. The inputs stay."""
    ends = {name: _index_of(model, name) for name in names}
    module = module.copied()
    root, graph = module.root, module.graph
    tables, kept = graph.operators, _needed(model, set(ends.values()))
    graph.operators, graph.outputs = [tables[position] for position in kept], list(ends.values())
    for signature in module.signature_tables:
        keys = {entry.tensorIndex: entry.name for entry in signature.outputs or ()}
        signature.outputs = [
            schema.TensorMapT(keys.get(i, name.encode()), i) for name, i in ends.items()
        ]
    dropped = counted(len(tables) - len(kept), "operator")
    note = f"the outputs are now {', '.join(map(repr, ends))}, which drops {dropped}"
    if blank_outputs(root, graph):
        note += "; the metadata keeps its description of the inputs, and has none of these"
    return Edited(pruned(module, kept), kept, note)


def _index_of(model: Model, name: str) -> int:
    written = [
        t for operator in model.file_operators for t in operator.outputs if t.index is not None
    ]
    computed = [tensor for tensor in written if tensor.data is None]
    found = [tensor.index for tensor in computed if tensor.name == name]
    require(not found[1:], f"cannot cut at {name!r}: {len(found)} tensors have that name")
    if found and found[0] is not None:
        return found[0]
    read = (tensor for operator in model.file_operators for tensor in operator.inputs if tensor)
    if other := next((t for t in (*model.graph.inputs, *written, *read) if t.name == name), None):
        kind = "an input" if other.data is None else "a constant"
        raise InputError(f"cannot cut at {name!r}: it is {kind}, which no operator computes")
    names = [tensor.name for tensor in computed]
    near = [known for known in names if name.lower() in known.lower()]
    near = (near or get_close_matches(name, names, _MOST_SUGGESTIONS, 0.5))[:_MOST_SUGGESTIONS]
    hint = f"the nearest are {', '.join(map(repr, near))}" if near else "`glfuse explain` has them"
    raise InputError(f"cannot cut at {name!r}: no tensor has that name; {hint}")


def _needed(model: Model, ends: set[int]) -> list[int]:
    """With those that only write state, if any state is read."""
    operators = model.file_operators

    def upstream(roots: set[int]) -> set[int]:
        kept, needed = set(roots), set[int | None](ends)
        for operator in reversed(operators):
            writes = any(t.index in needed for t in operator.outputs if t.index is not None)
            if writes or operator.origin.position in kept:
                kept.add(operator.origin.position)
                needed.update(tensor.index for tensor in operator.inputs if tensor)
        return kept

    kept = upstream(set())
    if any(
        operator.origin.name == "VAR_HANDLE" and operator.origin.position in kept
        for operator in operators
    ):
        silent = (
            operator for operator in operators if all(t.index is None for t in operator.outputs)
        )
        kept = upstream({operator.origin.position for operator in silent})
    return sorted(kept)


def with_own_outputs(module: Module, model: Model) -> Edited:
    """Each shared output becomes a copy. It keeps its name, unless another output has that too."""
    module = module.copied()
    root, graph = module.root, module.graph
    graph.outputs = list(integers(graph.outputs))
    positions = list(range(len(graph.operators)))
    for place in model.shared_outputs:
        tensor, old, new = model.graph.outputs[place], graph.outputs[place], len(graph.tensors)
        graph.tensors.append(copy.copy(graph.tensors[old]))
        graph.tensors[new].buffer, graph.outputs[place] = 0, new
        if tensor in model.graph.outputs[place + 1 :]:
            graph.tensors[new].name = f"{tensor.name}/glfuse_{new}".encode()
        for signature in module.signature_tables:
            if entries := [entry for entry in signature.outputs or () if entry.tensorIndex == old]:
                entries[0].tensorIndex = new
        graph.operators.append(_copy(root, graph, tensor, new))
        positions.append(max(len(model.file_operators) - 1, 0))
    return Edited(module, positions, "gave the output a copy of its own")


def _copy(root: Any, graph: Any, tensor: Tensor, result: int) -> Any:
    if tensor.dtype == FLOAT32:
        operator = schema.OperatorT(inputs=[tensor.index], outputs=[result])
        make_copy(root, graph, operator, "SUB")
        return operator
    # RESHAPE takes any type. Its -1 lets one axis keep an open size.
    table = graph.tensors[result]
    sizes = integers(table.shapeSignature)
    shape = add_constant(
        root, graph, np.array(sizes if sizes.count(-1) == 1 else tensor.shape, INT32)
    )
    return schema.OperatorT(code_index(root, "RESHAPE"), [tensor.index, shape], [result])


def with_channels_last(
    module: Module, model: Model, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> Edited:
    """Each of these NCHW edges hands its name and its place to an NHWC twin, with a TRANSPOSE."""
    module = module.copied()
    root, graph = module.root, module.graph
    signatures, head, tail = module.signature_tables, [], []
    for tensor in inputs:
        twin = _twin(graph, tensor)
        graph.inputs = _replaced(graph.inputs, [table.inputs for table in signatures], tensor, twin)
        first = min(
            operator.origin.position
            for operator in model.file_operators
            if tensor in operator.inputs
        )
        head.append((_transpose(root, graph, twin, tensor.index, TO_NCHW), first))
    for tensor in outputs:
        twin = _twin(graph, tensor)
        graph.outputs = _replaced(
            graph.outputs, [table.outputs for table in signatures], tensor, twin
        )
        last = next(
            operator.origin.position
            for operator in model.file_operators
            if tensor in operator.outputs
        )
        tail.append((_transpose(root, graph, tensor.index, twin, TO_NHWC), last))
    placed = [*head, *((table, n) for n, table in enumerate(graph.operators)), *tail]
    graph.operators = [table for table, _ in placed]
    changes = (
        f"the {side} {t.name!r} is now {[t.shape[axis] for axis in TO_NHWC]}, not {list(t.shape)}"
        for side, tensors in (("input", inputs), ("output", outputs))
        for t in tensors
    )
    positions = [position for _, position in placed]
    return Edited(pruned(module, positions), positions, "; ".join(changes))


def _twin(graph: Any, tensor: Tensor) -> int:
    old = graph.tensors[tensor.index]
    new = copy.copy(old)
    new.shape = [old.shape[axis] for axis in TO_NHWC]
    if integers(old.shapeSignature):
        new.shapeSignature = [old.shapeSignature[axis] for axis in TO_NHWC]
    new.name, old.name = tensor.name.encode(), f"{tensor.name}/nchw".encode()
    graph.tensors.append(new)
    return len(graph.tensors) - 1


def _replaced(edges: Sequence[int], maps: Sequence[Any], old: Tensor, new: int) -> list[int]:
    for entry in (entry for entries in maps for entry in entries or ()):
        if entry.tensorIndex == old.index:
            entry.tensorIndex = new
    return [new if index == old.index else index for index in integers(edges)]


def _transpose(root: Any, graph: Any, x: int | None, y: int | None, axes: Sequence[int]) -> Any:
    permutation = add_constant(root, graph, np.array(axes, INT32))
    return schema.OperatorT(code_index(root, "TRANSPOSE"), [x, permutation], [y])
