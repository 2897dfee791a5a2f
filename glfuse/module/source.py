"""A module, and how a model that was imported from it maps onto it."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Foreign
from glfuse.ir.tensor import Tensor
from glfuse.module.calls import called_subgraphs
from glfuse.module.module import Module
from glfuse.module.tables import integers

_TYPES = schema.TensorType
# Their shapes in the graph are not those in the file.
OPAQUE_TYPES = _TYPES.RESOURCE, _TYPES.VARIANT, _TYPES.STRING, _TYPES.COMPLEX64, _TYPES.COMPLEX128


class Source:
    def __init__(self, module: Module, model: Model) -> None:
        self.model, self.module = model, module
        self.root, self.graph = self.module.root, self.module.graph
        self._tables = list(self.graph.operators or ())
        self.indices: dict[Tensor, int] = {}
        self._pair(model.graph.inputs, self.graph.inputs)
        for operator in model.file_operators:
            self._pair(operator.inputs, self.table(operator).inputs)
            self._pair(operator.outputs, self.table(operator).outputs)
        self._pair(model.graph.outputs, self.graph.outputs)

    def _pair(self, tensors: tuple[Tensor | None, ...], indices: Any) -> None:
        for tensor, index in zip(tensors, integers(indices), strict=False):
            if tensor:
                self.indices.setdefault(tensor, index)

    def table(self, operator: FileOperator) -> Any:
        return self._tables[operator.origin.position]

    def _tensors_of(self, operator: FileOperator) -> list[Any]:
        table = self.table(operator)
        indices = *integers(table.inputs), *integers(table.outputs)
        return [self.graph.tensors[index] for index in indices if index >= 0]

    def is_custom(self, operator: FileOperator) -> bool:
        code = self.root.operatorCodes[self.table(operator).opcodeIndex]
        return bool(code.customCode)

    def has_effect(self, operator: FileOperator) -> bool:
        """Whether it reads or writes something that outlasts a call."""
        table, tensors = self.table(operator), self._tensors_of(operator)
        for index in called_subgraphs(self.root, [table]):
            tensors += self.root.subgraphs[index].tensors or ()
        has_state = any(tensor.isVariable or tensor.type == _TYPES.RESOURCE for tensor in tensors)
        return has_state or not integers(table.outputs)

    @cached_property
    def unsized(self) -> Origin | None:
        """The first operator whose result has a size that need not hold for every input."""
        for node in self.model.graph:
            if not isinstance(op := node.op, Foreign):
                continue
            origin = node.origins[0]
            outputs = [
                self.graph.tensors[i] for i in integers(self._tables[origin.position].outputs)
            ]
            is_open = any(-1 in integers(tensor.shapeSignature) for tensor in outputs)
            may_read_sizes = any(t.data is None and t.dtype.kind == "i" for t in node.inputs)
            if op.values.is_dynamic or (is_open and (op.values.why_stand_ins or may_read_sizes)):
                return origin
        return None

    @cached_property
    def buffers_of_size(self) -> dict[int, list[int]]:
        indices = defaultdict(list)
        for index, buffer in enumerate(self.root.buffers or ()):
            if buffer.data is not None and len(buffer.data):
                indices[len(buffer.data)].append(index)
        return indices

    @cached_property
    def stores_halves(self) -> bool:
        return any(tensor.type == _TYPES.FLOAT16 for tensor in self.graph.tensors)
