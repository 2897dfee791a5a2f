"""Imports HLO text, as jax and XLA print it, as an operator graph."""

from collections.abc import Sequence
from dataclasses import replace

from glfuse.base.errors import require
from glfuse.importers.hlo.inlining import Shared, Writer, parameters_of
from glfuse.importers.hlo.reader import structured, tensors_of, type_of
from glfuse.importers.hlo.size import require_short_module, require_short_text
from glfuse.importers.hlo.syntax import located, parse
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Shape
from glfuse.ir.model import Model
from glfuse.ir.tensor import FLOAT32, DType, Tensor, is_bfloat16


class HloFile:
    """Tuples are flattened at the edges, where bfloat16 comes and goes as float32."""

    def __init__(self, text: str) -> None:
        require_short_text(text)
        module = parse(text)
        require_short_module(module)
        writer, parameters = Writer(Shared(module)), parameters_of(module.entry)
        declared = tensors_of(parameters)
        self.inputs = tuple(replace(t, dtype=_at_the_edge(t.dtype)) for t in declared)
        self.dynamic_axes: tuple[tuple[int, ...], ...] = ((),) * len(declared)
        held = (
            x if x.dtype == t.dtype else _converted(writer, x, t.dtype)
            for x, t in zip(self.inputs, declared, strict=True)
        )
        arguments = [structured(type_of(parameter), held) for parameter in parameters]
        results = tensors_of(writer.inline(module.entry, arguments))
        with located(module.entry.root.token):
            require(results, "the module has no outputs")
        outputs = [
            x
            if writer.producer(x) and not is_bfloat16(x.dtype)
            else _converted(writer, x, _at_the_edge(x.dtype))
            for x in results
        ]
        graph = writer.graph(self.inputs, outputs)
        graph.verify("import")
        self._model = Model(graph, tuple(writer.operators), is_tflite=False)

    def model(self, input_shapes: Sequence[Shape]) -> Model:
        return self._model


def _at_the_edge(dtype: DType) -> DType:
    return FLOAT32 if is_bfloat16(dtype) else dtype


def _converted(writer: Writer, x: Tensor, dtype: DType) -> Tensor:
    builder = Builder(x.name, (Origin(0, "copy" if x.dtype == dtype else "convert"),))
    return writer.add(builder, [builder.cast(x, dtype)])[0]
