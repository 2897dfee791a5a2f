"""Builds small .tflite files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike, DTypeLike

from glfuse.ir.layout import Shape
from glfuse.module.module import Module
from glfuse.module.writer import write_module


@dataclass(frozen=True)
class Ref:
    """A tensor of the model being built."""

    index: int
    shape: Shape
    dtype: np.dtype[Any]


Body = Callable[..., Sequence[Ref]]  # gets a builder first, and returns the outputs
Grid = tuple[Any, ...]  # (scale, zero point) or, per channel, (scales, zero points, axis)


def options(name: str, /, **fields: Any) -> Any:
    """`options("Conv2D", strideW=2)` is a Conv2DOptions table."""
    table = getattr(schema, f"{name}OptionsT")()
    for field, value in fields.items():
        if not hasattr(table, field):
            raise AttributeError(f"{name}Options has no {field}")
        setattr(table, field, value)
    return table


class ModelBuilder:
    def __init__(self, model: Any = None) -> None:
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = model or schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()]
        )
        self.model.subgraphs.append(self.graph)

    def subgraph(self, like: Sequence[Ref], write: Body) -> int:
        """The index of a new subgraph. `write` gets its builder and its inputs, typed `like`."""
        index, inner = len(self.model.subgraphs), ModelBuilder(self.model)
        inputs = [inner.input(ref.shape, ref.dtype) for ref in like]
        for ours, theirs in zip(inputs, like, strict=True):
            table, source = inner.graph.tensors[ours.index], self.graph.tensors[theirs.index]
            table.type, table.quantization = source.type, source.quantization
        inner.graph.outputs = [ref.index for ref in write(inner, *inputs)]
        return index

    def retyped(self, ref: Ref, kind: str) -> Ref:
        """For a type that NumPy lacks, such as RESOURCE."""
        self.graph.tensors[ref.index].type = getattr(schema.TensorType, kind)
        return ref

    def tensor(
        self,
        shape: Iterable[int],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        quantization: Grid | None = None,
    ) -> Ref:
        dtype, index = np.dtype(dtype), len(self.graph.tensors)
        tensor = schema.TensorT(
            shape=[int(size) for size in shape],
            type=getattr(schema.TensorType, dtype.name.upper()),
            name=name or f"t{index}",
        )
        if quantization:
            scale, zero_point, *axis = quantization
            tensor.quantization = schema.QuantizationParametersT(
                scale=np.ravel(scale).tolist(),
                zeroPoint=np.ravel(zero_point).tolist(),
                quantizedDimension=axis[0] if axis else 0,
            )
        self.graph.tensors.append(tensor)
        return Ref(index, tuple(tensor.shape), dtype)

    def input(self, shape: Iterable[int], dtype: DTypeLike = "float32", **details: Any) -> Ref:
        ref = self.tensor(shape, dtype, **details)
        self.graph.inputs.append(ref.index)
        return ref

    def constant(self, values: ArrayLike, dtype: DTypeLike = "float32", **details: Any) -> Ref:
        values = np.asarray(values, dtype)
        ref = self.tensor(values.shape, dtype, **details)
        self.graph.tensors[ref.index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return ref

    def operator(
        self,
        name: str,
        inputs: Sequence[Ref | None],
        outputs: Sequence[Ref],
        table: Any = None,
        custom: object = None,
        version: int = 1,
    ) -> None:
        """Add an operator. A name that is no builtin's is a custom one, with options `custom`."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        is_custom = code == schema.BuiltinOperator.CUSTOM
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes),
            inputs=[-1 if ref is None else ref.index for ref in inputs],
            outputs=[ref.index for ref in outputs],
        )
        if table is not None:
            kind = type(table).__name__[:-1]
            union = "" if hasattr(schema.BuiltinOptions, kind) else "2"  # the first one is full
            kinds = getattr(schema, f"BuiltinOptions{union}")
            setattr(operator, f"builtinOptions{union}Type", getattr(kinds, kind))
            setattr(operator, f"builtinOptions{union}", table)
        if custom is not None:
            raw = custom if isinstance(custom, bytes) else bytes(flexbuffers.Dumps(custom))
            operator.customOptions = np.frombuffer(raw, np.uint8)
        self.model.operatorCodes.append(
            schema.OperatorCodeT(
                deprecatedBuiltinCode=min(code, 127),
                builtinCode=code,
                customCode=name if is_custom else None,
                version=version,
            )
        )
        self.graph.operators.append(operator)

    def op(
        self,
        name: str,
        inputs: Sequence[Ref | None],
        shape: Iterable[int] | None = None,
        table: Any = None,
        dtype: DTypeLike | None = None,
        quantization: Grid | None = None,
        **more: Any,
    ) -> Ref:
        """Add an operator with one output, by default shaped and typed like its first input."""
        if shape is None or dtype is None:
            first = inputs[0]
            assert first
            shape, dtype = first.shape if shape is None else shape, dtype or first.dtype
        output = self.tensor(shape, dtype, quantization=quantization)
        self.operator(name, inputs, [output], table, **more)
        return output

    def build(self, *outputs: Ref) -> bytes:
        self.graph.outputs = [ref.index for ref in outputs]
        return write_module(Module(self.model))
