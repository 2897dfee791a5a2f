"""Declares which axes of a module's tensors may take other sizes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor
from glfuse.module.module import Module
from glfuse.module.tables import add_constant, options, set_options


def with_open_axes(module: Module, model: Model, resized: Sequence[Model]) -> Module:
    """All are imports of the module. An axis is open where one of the `resized` differs."""
    module = module.copied()
    for tensor, *others in zip(*map(_tensors, (model, *resized)), strict=True):
        if tensor.index is None or not tensor.has_values:
            continue
        table, shape = module.graph.tensors[tensor.index], tensor.file_shape
        shapes = [other.file_shape for other in others if other.rank == tensor.rank]
        sizes = [
            -1 if {*alike} != {alike[0]} else alike[0] for alike in zip(shape, *shapes, strict=True)
        ]
        table.shape, table.shapeSignature = list(shape), sizes if -1 in sizes else None
    return module


def with_inferred_batches(module: Module, reshapes: Iterable[FileOperator]) -> Module:
    """These RESHAPEs work out their first axis, so that it can follow the batch."""
    module = module.copied()
    for operator in reshapes:
        table = module.graph.operators[operator.origin.position]
        shape = np.array([-1, *operator.outputs[0].shape[1:]], np.int32)
        table.inputs = [table.inputs[0], add_constant(module.root, module.graph, shape)]
        set_options(table, options("Reshape", newShape=shape.tolist()))
    return module


def _tensors(model: Model) -> Iterator[Tensor]:
    yield from model.graph.inputs
    for operator in model.file_operators:
        yield from operator.outputs
