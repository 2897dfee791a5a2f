"""Edits the operators of a .tflite file. Tensors are only ever added, so their indices hold."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from ai_edge_litert import schema_py_generated as schema

from glfuse.importers import ModelFile
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Quantization, Tensor
from glfuse.module.module import Module
from glfuse.module.pruning import pruned
from glfuse.module.tables import code_index, integers


def options(name: str, **fields: object) -> Any:
    return getattr(schema, f"{name}OptionsT")(**fields)


class Overtaken(Exception):
    """An edit needs an operator that an earlier one has removed."""


class _Saved(NamedTuple):
    """One of the file's operators as it was before an edit."""

    fields: dict[str, Any]
    run: list[Any]


class Editor:
    """Works on one operator at a time: `emit` puts new ones before it, or after it."""

    def __init__(
        self, file: ModelFile, model: Model, values: Mapping[Tensor, Array], position: int
    ) -> None:
        self.model, self._module = model, file.module.copied()
        self.values = values
        self._root, self._graph = self._module.root, self._module.graph
        self._tables = list(self._graph.operators)
        self._runs = [[table] for table in self._tables]  # what stands in the place of each
        self._operators = {operator.origin.position: operator for operator in model.file_operators}
        self._readers: dict[int, list[int]] = defaultdict(list)
        for place, table in enumerate(self._tables):
            for index in integers(table.inputs):
                self._readers[index].append(place)
        self._saved: dict[int, _Saved] = {}
        self._sizes = list(map(len, self._growing))
        self.at(position)

    def at(self, position: int) -> None:
        if self._tables[position] not in self._runs[position]:
            raise Overtaken(position)
        self.operator: FileOperator = self._operators[position]
        self.table, self._run = self._saving(position), self._runs[position]
        self._last: Any = None  # once the output is diverted: what the next operator follows

    def _saving(self, position: int) -> Any:
        table = self._tables[position]
        if position not in self._saved:
            self._saved[position] = _Saved(dict(vars(table)), list(self._runs[position]))
        return table

    @property
    def _growing(self) -> tuple[list[Any], ...]:
        return self._graph.tensors, self._root.buffers, self._root.operatorCodes

    def begin(self, position: int) -> None:
        """Start an edit that `touched` and `undo` refer to."""
        self._saved, self._sizes = {}, list(map(len, self._growing))
        self.at(position)

    @property
    def touched(self) -> frozenset[int]:
        """The operators that the edit has changed, removed, or put others beside."""
        return frozenset(
            position
            for position, (fields, run) in self._saved.items()
            if run != self._runs[position]
            or any(vars(self._tables[position])[name] is not old for name, old in fields.items())
        )

    def undo(self) -> None:
        for position, (fields, run) in self._saved.items():
            vars(self._tables[position]).update(fields)
            self._runs[position][:] = run
        for entries, size in zip(self._growing, self._sizes, strict=True):
            del entries[size:]

    @property
    def name(self) -> str:
        return self.operator.origin.name

    @property
    def output(self) -> Tensor:
        return self.operator.outputs[0]

    def input(self, slot: int = 0) -> Tensor:
        tensor = self.operator.inputs[slot]
        assert tensor
        return tensor

    def finish(self) -> tuple[Module, list[int]]:
        """The new file, and for each of its operators the position of the one it stems from."""
        self._graph.operators = [table for run in self._runs for table in run]
        positions = [position for position, run in enumerate(self._runs) for _ in run]
        return pruned(self._module, positions), positions

    def tensor(self, like: Tensor, shape: Shape | None = None) -> Tensor:
        """A new tensor of the same type and quantization."""
        index = len(self._graph.tensors)
        shape = like.shape if shape is None else tuple(shape)
        name = f"{like.name}/glfuse_{index}"
        table = schema.TensorT(
            list(shape), getattr(schema.TensorType, like.dtype.name.upper()), 0, name.encode()
        )
        if grid := like.quantization:
            table.quantization = schema.QuantizationParametersT(
                scale=[grid.scale], zeroPoint=[grid.zero_point]
            )
        self._graph.tensors.append(table)
        return Tensor(name, shape, like.dtype, None, like.quantization, index)

    def constant(self, values: npt.ArrayLike, like: Tensor | None = None) -> Tensor:
        """Real numbers to go with the tensor `like`, or else int32."""
        array = np.atleast_1d(values)
        model = Tensor(self.output.name, array.shape, like.dtype if like else np.dtype(np.int32))
        if like and like.quantization:
            middle = int(np.iinfo(like.dtype).max) - 127
            scale = float(np.abs(array).max()) / 127 or like.quantization.scale
            model = replace(model, quantization=Quantization(scale, middle))
        tensor = self.tensor(model)
        self._graph.tensors[-1].buffer = len(self._root.buffers)
        stored = np.frombuffer(model.from_values(array).tobytes(), np.uint8)
        self._root.buffers.append(schema.BufferT(data=stored))
        return tensor

    def int8_weights(self, values: Array, scales: Array) -> Tensor:
        """Real numbers, stored in steps of one scale, or of one for each output channel."""
        steps = np.rint(values.T / np.where(scales, scales, 1)).T
        tensor = self.constant(steps, like=Tensor("", (), np.dtype(np.int8)))
        self._graph.tensors[-1].quantization = schema.QuantizationParametersT(
            scale=scales.tolist(), zeroPoint=[0] * len(scales)
        )
        return tensor

    def emit(
        self,
        name: str,
        inputs: Sequence[Tensor],
        output: Tensor | Shape | None = None,
        table: Any = None,
    ) -> Tensor:
        """Add an operator. Its output is the given tensor, or a new one like its first input."""
        result = output if isinstance(output, Tensor) else self.tensor(inputs[0], output)
        operator = schema.OperatorT(
            code_index(self._root, name), [t.index for t in inputs], [result.index]
        )
        if table is not None:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])
            operator.builtinOptions = table
        if self._last:
            self._run.insert(self._run.index(self._last) + 1, operator)
            self._last = operator
        else:
            self._run.insert(self._run.index(self.table), operator)
        return result

    def set_input(self, slot: int, tensor: Tensor) -> None:
        self.table.inputs = [
            tensor.index if n == slot else index
            for n, index in enumerate(integers(self.table.inputs))
        ]

    def set_options(self, **fields: object) -> None:
        self.table.builtinOptions = copy.copy(self.table.builtinOptions)
        vars(self.table.builtinOptions).update(fields)

    def divert_output(self, shape: Shape | None = None, slot: int = 0) -> Tensor:
        """The operator writes a new tensor, and what is emitted from now on comes after it."""
        tensor = self.tensor(self.operator.outputs[slot], shape)
        self.table.outputs = [
            tensor.index if n == slot else index
            for n, index in enumerate(integers(self.table.outputs))
        ]
        self._last = self._last or self.table
        return tensor

    def redirect_readers(
        self, old: Tensor, new: Tensor, start: int = 0, only: Sequence[Origin] = ()
    ) -> None:
        """The file's own operators, from position `start` on or `only` these, read `new`."""
        assert old.index is not None
        readers = {*self._readers.get(old.index, ()), *self._saved}
        for position in [origin.position for origin in only] or [n for n in readers if n >= start]:
            if old.index in (inputs := integers((table := self._saving(position)).inputs)):
                table.inputs = [new.index if index == old.index else index for index in inputs]

    def remove(self) -> None:
        self._run.remove(self.table)
