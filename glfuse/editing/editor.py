"""Edits the operators of a .tflite file. Tensors are only ever added, so their indices hold."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt
from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import flatbuffer
from glfuse.importers import ModelFile
from glfuse.importers.tflite.container import integers
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Quantization, Tensor


def options(name: str, **fields: object) -> Any:
    return getattr(schema, f"{name}OptionsT")(**fields)


class Editor:
    """Works on one operator at a time: `emit` puts new ones before it, or after it."""

    def __init__(
        self, file: ModelFile, model: Model, values: Mapping[Tensor, Array], position: int
    ) -> None:
        self.model, self._content = model, file.content
        self.values = values  # of the model's tensors, on a sample
        self._root = flatbuffer.unpack(file.content)
        self._graph = flatbuffer.subgraph_of(self._root, file.signature)
        self._tables = list(self._graph.operators)
        self._operators = {operator.origin.position: operator for operator in model.file_operators}
        self.at(position)

    def at(self, position: int) -> None:
        self.operator: FileOperator = self._operators[position]
        self.table = self._tables[position]
        self._last: Any = None  # once the output is diverted: what the next operator follows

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

    def finish(self) -> tuple[bytes, list[int | None]]:
        """The new file, and for each of its operators the position that it had, if it is old."""
        old = {id(table): position for position, table in enumerate(self._tables)}
        content = flatbuffer.pack(self._root, flatbuffer.appended_files(self._content))
        return content, [old.get(id(table)) for table in self._graph.operators]

    def tensor(self, like: Tensor, shape: Shape | None = None) -> Tensor:
        """A new tensor of the same type and quantization."""
        index = len(self._graph.tensors)
        shape = like.shape if shape is None else tuple(shape)
        name = f"{like.name}/glfuse_{index}"
        table = schema.TensorT(
            list(shape), getattr(schema.TensorType, like.dtype.name.upper()), 0, name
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
        self._root.buffers = self._root.buffers or [schema.BufferT()]
        self._graph.tensors[-1].buffer = len(self._root.buffers)
        stored = np.frombuffer(model.from_values(array).tobytes(), np.uint8)
        self._root.buffers.append(schema.BufferT(data=stored))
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
        operator = schema.OperatorT(self._code(name), [t.index for t in inputs], [result.index])
        if table is not None:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])
            operator.builtinOptions = table
        operators = self._graph.operators
        if self._last:
            operators.insert(operators.index(self._last) + 1, operator)
            self._last = operator
        else:
            operators.insert(operators.index(self.table), operator)
        return result

    def _code(self, name: str) -> int:
        code, codes = getattr(schema.BuiltinOperator, name), self._root.operatorCodes
        for index, entry in enumerate(codes):
            if (max(entry.builtinCode, entry.deprecatedBuiltinCode), entry.version) == (code, 1):
                return index
        codes.append(schema.OperatorCodeT(min(code, 127), None, 1, code))
        return len(codes) - 1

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
        for table in [self._tables[origin.position] for origin in only] or self._tables[start:]:
            table.inputs = [new.index if i == old.index else i for i in integers(table.inputs)]

    def remove(self) -> None:
        self._graph.operators.remove(self.table)
