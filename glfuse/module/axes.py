"""Declares which axes of a module's tensors may take other sizes."""

from collections.abc import Iterator, Sequence

from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor
from glfuse.module.module import Module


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


def _tensors(model: Model) -> Iterator[Tensor]:
    yield from model.graph.inputs
    for operator in model.file_operators:
        yield from operator.outputs
