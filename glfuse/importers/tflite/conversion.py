"""Converts a subgraph's operators in order, and those of the subgraphs that they call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glfuse.base.errors import InputError, Unsupported
from glfuse.base.limits import MAX_NODES, require_count
from glfuse.importers.ordering import Wiring
from glfuse.importers.tflite.comparators import comparator_converters
from glfuse.importers.tflite.finishing import finished
from glfuse.importers.tflite.foreign import as_foreign
from glfuse.importers.tflite.reader import (
    CONVERTERS,
    TAKE_HANDLES,
    WITHOUT_OUTPUTS,
    Converter,
    Reader,
    require,
    supported,
)
from glfuse.importers.tflite.spectral import complex_converter
from glfuse.importers.tflite.state import State
from glfuse.importers.tflite.subgraph import Subgraph
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.tables import integers

_MOST_NESTED_CALLS = 32
# Work is counted in operators of called subgraphs; folding this many elements counts as one more.
_ELEMENTS_PER_OPERATOR = 4096
_MOST_UNROLLING_WORK = MAX_NODES // 2
# These either convert a per-axis tensor, or only move its integers.
_TAKE_STEPS = {
    *("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SHAPE"),
    *("SLICE", "STRIDED_SLICE", "GATHER"),
}


class Conversion:
    """One import of a model, for one set of shapes."""

    def __init__(self, main: Subgraph) -> None:
        self.state = State()
        self.inlined: list[FileOperator] = []
        self._main = main
        self._converters: Mapping[str, Converter] = CONVERTERS
        self._calls = self._depth = self._work = 0

    def subgraph(self, index: int) -> Subgraph:
        return self._main.other(index)

    @property
    def may_unroll(self) -> bool:
        return self._work < _MOST_UNROLLING_WORK

    def call(self, builder: Builder, index: int, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Write a subgraph out as further parts of the builder's operator."""
        operators, results = self._called(index, arguments, builder.origins[0])
        builder.nodes += (part for operator in operators for part in operator.parts)
        self.inlined += operators
        return results

    def comparator(self, index: int) -> Graph[Operator]:
        inputs = self.subgraph(index).inputs
        require(not any(tensor.rank for tensor in inputs), "its inputs must be scalars")
        outer, self._converters = self._converters, comparator_converters()
        try:
            operators, results = self._called(index, inputs, None)
        finally:
            self._converters = outer
        return Graph(inputs, results, (part for operator in operators for part in operator.parts))

    def _called(
        self, index: int, arguments: Sequence[Tensor], caller: Origin | None
    ) -> tuple[list[FileOperator], list[Tensor]]:
        require_count(self._depth + 1, "calls inside one another", _MOST_NESTED_CALLS)
        require_count(self._work, "operators once its calls are written out", MAX_NODES)
        self._calls, self._work, self._depth = self._calls + 1, self._work + 1, self._depth + 1
        try:
            subgraph = self.subgraph(index)
            count = len(subgraph.inputs)
            require(count == len(arguments), f"it takes {count} tensors, not {len(arguments)}")
            return self.convert(subgraph, arguments, caller)
        except InputError as error:
            raise type(error)(f"subgraph {index}: {error}") from None
        finally:
            self._depth -= 1

    def convert(
        self, subgraph: Subgraph, inputs: Sequence[Tensor], caller: Origin | None = None
    ) -> tuple[list[FileOperator], list[Tensor]]:
        """The operators and the outputs. All parts get the origin of the `caller`, if any."""
        constants, sparse = subgraph.constants, set(subgraph.sparse)
        if self._depth:
            constants = {i: replace(tensor, index=None) for i, tensor in constants.items()}
        tensors = constants | dict(zip(subgraph.file.inputs, inputs, strict=True))
        operators, call = [], self._calls
        for wiring in subgraph.wirings:
            position, name = wiring.origin
            try:
                reader = self._reader(subgraph, wiring, tensors, sparse, caller, call)
                operator = self._converted(reader)
            except InputError as error:
                raise type(error)(f"operator {position} ({name}): {error}") from None
            operators.append(operator)
            tensors.update(zip(wiring.writes, operator.outputs, strict=False))
            if not operator.parts and sparse.intersection(wiring.reads):
                sparse.update(wiring.writes)
            if self._depth:
                folded = sum(x.size for x in operator.outputs if x.data is not None)
                self._work += 1 + folded // _ELEMENTS_PER_OPERATOR * bool(caller)
        return operators, [tensors[index] for index in subgraph.file.outputs]

    def _reader(
        self,
        subgraph: Subgraph,
        wiring: Wiring[int],
        tensors: Mapping[int, Tensor],
        sparse: set[int],
        caller: Origin | None,
        call: int,
    ) -> Reader:
        file = subgraph.file
        table: Any = file.operators[wiring.origin.position]
        indices, declared = integers(table.inputs), tuple(map(file.declared, wiring.writes))
        if caller:
            declared = tuple(replace(t, name=f"{t.name}@{call}", index=None) for t in declared)
        return Reader(
            name=declared[0].name if declared else wiring.origin.name.lower(),
            origins=(caller or wiring.origin,),
            origin=wiring.origin,
            options=file.options(table),
            operands=tuple(tensors.get(index) for index in indices),
            declared=declared,
            sparse=tuple(index in sparse for index in indices),
            file=file,
            table=table,
            scope=self,
        )

    def _converted(self, reader: Reader) -> FileOperator:
        before, mark = self.state.snapshot(), len(self.inlined)
        try:
            results = self._converter(reader)(reader)
        except Unsupported as reason:
            if self._depth:
                raise  # LiteRT can only be asked about the operator that made the call
            reader.nodes.clear()
            self.state.restore(before)
            del self.inlined[mark:]
            results = as_foreign(reader, str(reason))
        parts, outputs = finished(reader, [results] if isinstance(results, Tensor) else results)
        inlined = tuple(self.inlined[mark:])
        if not self._depth:
            self.inlined.clear()
        read = {tensor for part in parts for tensor in part.inputs if tensor.data is None}
        held = [x for x in before.current.values() if x in read and x not in reader.operands]
        return FileOperator(
            origin=reader.origin,
            version=reader.file.operator_kind(reader.table)[1],
            options=reader.options,
            inputs=(*reader.operands, *held),
            outputs=outputs,
            parts=parts,
            inlined=inlined,
        )

    def _converter(self, reader: Reader) -> Converter:
        name = reader.origin.name
        if name not in self._converters:
            raise Unsupported(f"glfuse does not know {name}")
        require(reader.declared or name in WITHOUT_OUTPUTS, "it has no output")
        tensors = list(filter(None, (*reader.operands, *reader.declared)))
        for tensor in tensors:
            is_handle = tensor.file_type == "resource" and name in TAKE_HANDLES
            complaint = f"{tensor.name!r} has the unsupported type {tensor.file_type}"
            supported(tensor.has_values or is_handle, complaint)
        if any(tensor.is_per_axis for tensor in tensors):
            supported(name in _TAKE_STEPS, "it computes on a tensor with a scale for each channel")
        if any(tensor.is_complex for tensor in tensors) and name not in TAKE_HANDLES:
            return complex_converter(name)
        return self._converters[name]
