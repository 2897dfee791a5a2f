"""The model that a repair must equal: the user's, after `--cut-at` and `--nhwc`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glfuse.importers import ModelFile
from glfuse.importers.sample import Sample, Unread
from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module import edges

_KEEP_AXES = ops.Elementwise, ops.Pad, ops.Slice, ops.Concat, ops.Softmax
_NO_NCHW = (
    "no input or output is an image that the model transposes from or to NCHW, so none changed"
)


@dataclass(frozen=True)
class Original:
    file: ModelFile
    model: Model
    samples: Sequence[Sample]
    numbers: Sequence[int]  # of its operators, in the user's file
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, file: ModelFile, samples: Sequence[Sample]) -> "Original":
        model = file.operators(samples[0].shapes)
        return cls(file, model, samples, range(len(model.file_operators)))

    def cut_at(self, names: Sequence[str]) -> "Original":
        return self._after(edges.cut_at(self.file.module, self.model, names), self.samples)

    def in_nhwc(self) -> "Original":
        graph = self.model.graph
        inputs = [tensor for tensor in graph.inputs if _becomes_nhwc(graph, tensor)]
        outputs = [tensor for tensor in dict.fromkeys(graph.outputs) if _was_nhwc(graph, tensor)]
        if not (inputs or outputs):
            return replace(self, notes=(*self.notes, _NO_NCHW))

        def converted(tensor: Tensor, x: Array) -> Array:
            return np.ascontiguousarray(x.transpose(edges.TO_NHWC)) if tensor in inputs else x

        def in_nhwc(sample: Sample) -> Sample:
            def read() -> list[Array]:
                return list(map(converted, graph.inputs, sample.arrays))

            shapes = [
                tuple(shape[axis] for axis in edges.TO_NHWC) if tensor in inputs else shape
                for tensor, shape in zip(graph.inputs, sample.shapes, strict=True)
            ]
            return sample._replace(content=Unread(shapes, read))

        edited = edges.with_channels_last(self.file.module, self.model, inputs, outputs)
        return self._after(edited, list(map(in_nhwc, self.samples)))

    def _after(self, edit: edges.Edited, samples: Sequence[Sample]) -> "Original":
        file = self.file.with_module(edit.module)
        model, numbers = (
            file.operators(samples[0].shapes),
            [self.numbers[n] for n in edit.positions],
        )
        return Original(file, model, samples, numbers, (*self.notes, edit.note))


def _becomes_nhwc(graph: Graph[Operator], tensor: Tensor) -> bool:
    def readers(x: Tensor) -> Iterable[tuple[Operator, Iterable[Tensor]]]:
        return ((graph[key], graph[key].outputs) for key in graph.consumers(x))

    return _meets_transpose(tensor, readers, edges.TO_NHWC)


def _was_nhwc(graph: Graph[Operator], tensor: Tensor) -> bool:
    def writers(x: Tensor) -> Iterable[tuple[Operator, Iterable[Tensor]]]:
        key = graph.producer(x)
        return [] if key is None else [(graph[key], graph[key].inputs)]

    return _meets_transpose(tensor, writers, edges.TO_NCHW)


def _meets_transpose(
    start: Tensor,
    steps: Callable[[Tensor], Iterable[tuple[Operator, Iterable[Tensor]]]],
    axes: Sequence[int],
) -> bool:
    """Whether one lies behind nothing but operators that leave the axes as they are."""
    seen, waiting = {start}, [start]
    while waiting:
        tensor = waiting.pop()
        for node, beyond in steps(tensor) if tensor.rank == 4 else ():
            if _transposes(node, axes):
                return True
            if isinstance(node.op, _KEEP_AXES):
                waiting += set(beyond) - seen
                seen.update(beyond)
    return False


def _transposes(node: Operator, axes: Sequence[int]) -> bool:
    """Converters write a RESHAPE where there is only one channel."""
    if isinstance(node.op, ops.Transpose):
        return tuple(node.op.permutation) == tuple(axes)
    if not isinstance(node.op, ops.Reshape) or node.inputs[0].rank != 4:
        return False
    old, new = node.inputs[0].shape, node.output.shape
    channels = old[1] if axes == edges.TO_NHWC else old[3]
    return channels == 1 and old != new == tuple(old[axis] for axis in axes)
