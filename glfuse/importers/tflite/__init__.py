"""Imports a .tflite file as an operator graph.

Shapes are inferred from the inputs, as the interpreter does, so the ones that the file declares
for other tensors do not matter. Whatever depends only on constants and shapes is folded.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from flatbuffers import flexbuffers

from glfuse.base.errors import InputError
from glfuse.importers.ordering import Wiring, execution_order
from glfuse.importers.tflite import (  # noqa: F401
    arithmetic,
    composites,
    detection,
    mediapipe,
    movement,
    selection,
    windows,
)
from glfuse.importers.tflite.comparators import comparator_converters
from glfuse.importers.tflite.container import DAMAGE, Container, integers
from glfuse.importers.tflite.reader import CONVERTERS, Converter, Reader, require
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.layout import Shape
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor, require_size
from glfuse.reference import evaluate_operator


class _Subgraph:
    def __init__(self, file: Container, converters: Mapping[str, Converter]) -> None:
        self._file, self._converters = file, converters
        self._wirings = [
            Wiring(
                Origin(position, file.operator_kind(operator)[0]),
                [index for index in integers(operator.inputs) if index != -1],
                integers(operator.outputs),
            )
            for position, operator in enumerate(file.operators)
        ]
        _require_known([wiring.origin for wiring in self._wirings], converters)
        require(file.outputs, "the model has no outputs")
        require(len(set(file.inputs)) == len(file.inputs), "the model lists an input twice")
        written = {index for wiring in self._wirings for index in wiring.writes}
        read = {index for wiring in self._wirings for index in wiring.reads} | {*file.outputs}
        stored = read - written - {*file.inputs}
        self._constants = {
            i: file.constant(i) for i in stored if file.is_constant(i) or file.is_empty(i)
        }
        given = {*self._constants, *file.inputs}
        self._order = execution_order(self._wirings, given, file.outputs, file.name)
        self.inputs = tuple(file.declared(index) for index in file.inputs)
        self.dynamic_axes = tuple(file.dynamic_axes(index) for index in file.inputs)

    def model(self, input_shapes: Sequence[Shape]) -> Model:
        inputs = [replace(t, shape=s) for t, s in zip(self.inputs, input_shapes, strict=True)]
        for tensor in inputs:
            require_size(tensor.shape, tensor.name)
        tensors = self._constants | dict(zip(self._file.inputs, inputs, strict=True))
        sparse = {index for index in self._constants if self._file.is_sparse(index)}
        converted = []
        for position in self._order:
            wiring = self._wirings[position]
            try:
                operator = self._convert(wiring, tensors, sparse)
            except InputError as error:
                raise InputError(f"operator {position} ({wiring.origin.name}): {error}") from None
            converted.append(operator)
            tensors.update(zip(wiring.writes, operator.outputs, strict=True))
            if not operator.parts and sparse.intersection(wiring.reads):
                sparse.update(wiring.writes)
        parts = (part for operator in converted for part in operator.parts)
        graph = Graph(inputs, [tensors[index] for index in self._file.outputs], parts)
        graph.verify("import")
        return Model(graph, tuple(converted))

    def _convert(
        self, wiring: Wiring[int], tensors: dict[int, Tensor], sparse: set[int]
    ) -> FileOperator:
        table = self._file.operators[wiring.origin.position]
        indices = integers(table.inputs)
        require(wiring.writes, "it has no output")
        declared = tuple(self._file.declared(index) for index in wiring.writes)
        reader = Reader(
            name=declared[0].name,
            origins=(wiring.origin,),
            options=_options(table),
            operands=tuple(tensors.get(index) for index in indices),
            declared=declared,
            sparse=tuple(index in sparse for index in indices),
            comparator_at=self._region,
        )
        results = self._converters[wiring.origin.name](reader)
        parts, outputs = _finished(reader, [results] if isinstance(results, Tensor) else results)
        version = self._file.operator_kind(table)[1]
        return FileOperator(wiring.origin, version, reader.options, reader.operands, outputs, parts)

    def _region(self, index: int) -> Graph[Operator]:
        inner = _Subgraph(self._file.other_subgraph(index), comparator_converters())
        require(not any(tensor.rank for tensor in inner.inputs), "its inputs must be scalars")
        return inner.model([()] * len(inner.inputs)).graph


class TfliteFile(_Subgraph):
    def __init__(self, content: bytes, signature: str | None = None) -> None:
        super().__init__(Container(content, signature), CONVERTERS)


def _require_known(origins: Sequence[Origin], converters: Mapping[str, Converter]) -> None:
    unknown = defaultdict(list)
    for position, name in origins:
        if name not in converters:
            unknown[name].append(str(position))
    listing = "; ".join(f"{name} at {', '.join(places)}" for name, places in unknown.items())
    require(not unknown, f"glfuse does not know these operators: {listing}")


def _options(table: Any) -> Any:
    """A builtin's table; a custom operator's mapping, or its bytes if they are a C struct."""
    if table.customOptions is None:
        return table.builtinOptions or table.builtinOptions2
    raw = bytes(table.customOptions)
    try:
        root = flexbuffers.GetRoot(raw)
        return root.Value if root.IsMap else raw
    except (*DAMAGE, KeyError, RecursionError):
        return raw


def _largest_fold(inputs: Sequence[Tensor]) -> int:
    """A FILL or a TILE can ask for any size; a large one is left to the GPU."""
    return max(sum(tensor.size for tensor in inputs), 1 << 20)


def _finished(
    reader: Reader, results: Sequence[Tensor]
) -> tuple[tuple[Operator, ...], tuple[Tensor, ...]]:
    """Give the results their identity in the file, and fold the parts that read only constants."""
    require(
        len(results) == len(reader.declared),
        f"it lists {len(reader.declared)} outputs, but has {len(results)}",
    )
    final: dict[Tensor, Tensor] = {}
    for result, declared in zip(results, reader.declared, strict=True):
        if result.data is not None:
            final[result] = replace(result, name=declared.name, index=declared.index)
            continue
        if declared.quantization and result.dtype.kind != "f":
            declared = replace(declared, quantization=None)  # its integers are computed as such
        kinds = result.dtype.kind, declared.value_dtype.kind
        require(
            result.dtype == declared.value_dtype or kinds == ("f", "f"),
            f"it computes {result.dtype}, but its output {declared.name!r} is {declared.dtype}",
        )
        final[result] = replace(declared, shape=result.shape)
    parts = []
    for draft in reader.nodes:
        inputs, outputs = (
            [final.get(t, t) for t in side] for side in (draft.inputs, draft.outputs)
        )
        for tensor in outputs:
            require_size(tensor.shape, tensor.name)
        part = replace(draft, inputs=tuple(inputs), outputs=tuple(outputs))
        constants = [tensor.data for tensor in inputs if tensor.data is not None]
        if len(constants) < len(inputs) or outputs[0].size > _largest_fold(inputs):
            parts.append(part)
            continue
        folded = zip(draft.outputs, outputs, evaluate_operator(part, constants), strict=True)
        for drafted, tensor, values in folded:
            final[drafted] = replace(tensor, data=values.astype(tensor.value_dtype))
    return tuple(parts), tuple(final[result] for result in results)
