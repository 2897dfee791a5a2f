"""Cuts some operators out of a module, as a module of their own."""

import copy
from collections.abc import Collection
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as schema

from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.module.calls import named_subgraphs
from glfuse.module.module import Module
from glfuse.module.pruning import by_itself
from glfuse.module.tables import COPIES, block_scales, integers, make_copy


class Extract(NamedTuple):
    module: Module
    inputs: list[Tensor]  # of the whole model, like `outputs`
    outputs: list[Tensor]
    origins: list[Origin]  # in the whole model, of each operator but the copies at the end
    can_be_joined: bool = True  # false if it refers to subgraphs or tensors other than as operands


class Extractor:
    def __init__(self, module: Module, model: Model) -> None:
        self._model, self._root, self._graph = model, module.root, module.graph
        # A kind that the model lacks, so that a fault of its own operators spares the copies.
        names = {operator.origin.name for operator in model.file_operators}
        self._copier = next((name for name in COPIES if name not in names), "SUB")

    def extract(
        self,
        kept: Collection[FileOperator],
        watched: Collection[Tensor] = (),
        exposed: Collection[Tensor] = (),
    ) -> Extract:
        """Its outputs are the model's own, what nothing in it reads, and those that are given.

        A watched tensor that it also reads comes out through a copy: engines lose such outputs.
        """
        operators = self._with_constants(set(kept))
        read = dict.fromkeys(t for operator in operators for t in operator.inputs if t)
        written = dict.fromkeys(t for operator in operators for t in operator.outputs)
        read, written = ({t: None for t in side if t.index is not None} for side in (read, written))
        inputs = [t for t in read if t not in written and t.data is None]
        ends = [t for t in written if t not in read and t.has_values]
        ends = [t for t in ends if not t.is_complex] or ends
        is_output = self._model.graph.is_output
        shared = [t for t in written if t in read and (is_output(t) or t in exposed)]
        copied = [t for t in written if t in read and t in watched]
        copied = [t for t in copied if t.dtype == FLOAT32 or t not in shared]
        graph = schema.SubGraphT(tensors=[], operators=[])
        root = schema.ModelT(self._root.version, [], [graph], buffers=[schema.BufferT()])
        tables = [self._graph.operators[operator.origin.position] for operator in operators]
        if called := [index for table in tables for index in named_subgraphs(table)]:
            root.subgraphs = [*self._root.subgraphs, graph]
            root.operatorCodes, root.buffers = [*self._root.operatorCodes], [*self._root.buffers]
        indices: dict[int | None, int] = {-1: -1}
        for tensor in read | written:
            indices[tensor.index] = len(graph.tensors)
            graph.tensors.append(self._tensor(root, tensor, is_written=tensor in written))
        for table in list(graph.tensors):
            self._bring_block_scales(root, graph, table)
        for table in map(copy.copy, tables):
            root.operatorCodes.append(self._root.operatorCodes[table.opcodeIndex])
            table.opcodeIndex, scratch = len(root.operatorCodes) - 1, integers(table.intermediates)
            table.intermediates = [len(graph.tensors) + n for n in range(len(scratch))] or None
            graph.tensors += [_without_buffer(self._graph.tensors[index]) for index in scratch]
            table.inputs = [indices[index] for index in integers(table.inputs)]
            table.outputs = [indices[index] for index in integers(table.outputs)]
            graph.operators.append(table)
        graph.inputs = [indices[tensor.index] for tensor in inputs]
        # Some runners return an output that has a reader last, wherever it is listed.
        graph.outputs = [
            *(indices[tensor.index] for tensor in ends),
            *(self._copy(root, indices[tensor.index], tensor) for tensor in copied),
            *(indices[tensor.index] for tensor in shared),
        ]
        module = Module(root, subgraph=len(root.subgraphs) - 1)
        module = by_itself(module) if called else module
        origins = [operator.origin for operator in operators]
        outputs = [*ends, *copied, *shared]
        return Extract(module, inputs, outputs, origins, _can_be_joined(module.root))

    def _tensor(self, root: Any, tensor: Tensor, is_written: bool) -> Any:
        source = self._graph.tensors[tensor.index]
        table = copy.copy(source)
        table.shapeSignature, table.buffer = None, 0
        table.shape = list(tensor.file_shape) if tensor.has_values else source.shape
        if tensor.data is not None and not is_written:
            table.buffer = len(root.buffers)
            root.buffers.append(self._root.buffers[source.buffer])
        return table

    def _bring_block_scales(self, root: Any, graph: Any, table: Any) -> None:
        if (blocks := block_scales(table)) is None:
            return
        table.quantization, tensors = copy.deepcopy(table.quantization), graph.tensors
        for field in ("scales", "zeroPoints"):
            if (index := getattr(blocks, field)) >= 0:
                setattr(table.quantization.details, field, len(tensors))
                tensors.append(copy.copy(self._graph.tensors[index]))
                root.buffers.append(self._root.buffers[tensors[-1].buffer])
                tensors[-1].buffer = len(root.buffers) - 1

    def _copy(self, root: Any, index: int, tensor: Tensor) -> int:
        """The index of the tensor to hand out in its place."""
        if tensor.dtype != FLOAT32 or tensor.file_type:
            return index
        graph = root.subgraphs[-1]
        result = len(graph.tensors)
        graph.tensors.append(schema.TensorT(list(tensor.shape), name=b"glfuse_%d" % result))
        graph.operators.append(schema.OperatorT(inputs=[index], outputs=[result]))
        make_copy(root, graph, graph.operators[-1], self._copier)
        return result

    def _with_constants(self, kept: set[FileOperator]) -> list[FileOperator]:
        """With the operators that only prepare their constants, such as DEQUANTIZE.

        No input can bring a complex tensor or a variable's value, so their sources come too.
        """
        operators: list[FileOperator] = []
        needed: set[Tensor | None] = set()
        needs_variables = False
        for operator in reversed(self._model.file_operators):
            wanted = (t for t in operator.outputs if t in needed)
            is_source = any(t.file_type or not operator.parts for t in wanted)
            if operator in kept or is_source or (needs_variables and _has_handles(operator)):
                operators.append(operator)
                needed.update(operator.inputs)
                needs_variables = needs_variables or _has_handles(operator)
        return operators[::-1]


def _can_be_joined(root: Any) -> bool:
    first, *called = root.subgraphs
    has_scratch = any(operator.intermediates for operator in first.operators)
    has_blocks = any(getattr(table.quantization, "details", None) for table in first.tensors)
    has_handles = any(table.type == schema.TensorType.RESOURCE for table in first.tensors)
    return not (called or has_scratch or has_blocks or has_handles)


def _has_handles(operator: FileOperator) -> bool:
    tensors = (tensor for inner in (operator, *operator.inlined) for tensor in inner.inputs)
    return any(tensor and tensor.file_type == "resource" for tensor in tensors)


def _without_buffer(table: Any) -> Any:
    bare = copy.copy(table)
    bare.buffer = 0
    return bare
