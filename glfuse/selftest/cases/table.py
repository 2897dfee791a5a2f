"""The table of cases, and the words that describe their operands.

An operand is an `Input`, a `Constant`, None, an array (a constant) or plain integers (an int32
constant).
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.random import Generator
from numpy.typing import ArrayLike

from glfuse.ir.layout import Array, Shape
from glfuse.selftest.builder import Grid, ModelBuilder, Ref
from glfuse.selftest.case import Case

CASES: dict[str, Callable[[], Case]] = {}

MAP = (1, 5, 6, 8)
ODD = (1, 3, 5, 7)
BATCH = (2, 3, 4, 5)
RANK5 = (2, 3, 1, 4, 3)
RANK6 = (2, 1, 3, 2, 2, 5)
EMPTY = (2, 0, 3)

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
Activation = schema.ActivationFunctionType


@dataclass(frozen=True)
class Input:
    """Random values within `span`, or the given `values`."""

    shape: Shape = MAP
    dtype: str = "float32"
    span: tuple[float, float] | None = None
    quantization: Grid | None = None
    values: object = None

    def draw(self, rng: Generator) -> Array:
        dtype = np.dtype(self.dtype)
        if self.values is not None:
            return np.resize(np.asarray(self.values, dtype), self.shape)
        if dtype.kind == "b":
            return np.asarray(rng.random(self.shape) < 0.5)
        if dtype.kind == "f":
            low, high = self.span or (-2, 2)
            return np.asarray(rng.uniform(low, high, self.shape), dtype)
        whole = np.iinfo(dtype).min, np.iinfo(dtype).max
        low, high = self.span or (whole if dtype.itemsize == 1 else (-20, 20))
        return np.asarray(rng.integers(int(low), int(high) + 1, self.shape), dtype)

    def add_to(self, builder: ModelBuilder, rng: Generator, inputs: list[Array]) -> Ref:
        inputs.append(self.draw(rng))
        return builder.input(self.shape, self.dtype, quantization=self.quantization)


class Constant(Input):
    def add_to(self, builder: ModelBuilder, rng: Generator, inputs: list[Array]) -> Ref:
        return builder.constant(self.draw(rng), self.dtype, quantization=self.quantization)


class Half(Constant):
    """Stored in float16, behind a DEQUANTIZE."""

    def add_to(self, builder: ModelBuilder, rng: Generator, inputs: list[Array]) -> Ref:
        stored = builder.constant(self.draw(rng), "float16")
        return builder.op("DEQUANTIZE", [stored], dtype="float32", version=3)


@dataclass(frozen=True)
class Sparse(Constant):
    """Compressed along its last axis, in blocks of `block` values, behind a DENSIFY."""

    block: int = 1

    def add_to(self, builder: ModelBuilder, rng: Generator, inputs: list[Array]) -> Ref:
        dense = builder.op("DENSIFY", [self.stored(builder, rng)])
        if self.dtype == "float16":
            return builder.op("DEQUANTIZE", [dense], dtype="float32", version=3)
        return dense

    def stored(self, builder: ModelBuilder, rng: Generator) -> Ref:
        blocks = self.draw(rng).reshape(-1, self.shape[-1] // self.block, self.block)
        kept = rng.random(blocks.shape[:2]) < 0.5
        ref = builder.constant(blocks[kept], self.dtype)
        compressed = schema.DimensionMetadataT(
            format=schema.DimensionType.SPARSE_CSR,
            arraySegmentsType=schema.SparseIndexVector.Int32Vector,
            arraySegments=schema.Int32VectorT([0, *kept.sum(1).cumsum().tolist()]),
            arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
            arrayIndices=schema.Uint8VectorT(kept.nonzero()[1].tolist()),
        )
        levels = [*(schema.DimensionMetadataT(denseSize=n) for n in self.shape[:-1]), compressed]
        if self.block > 1:
            levels.append(schema.DimensionMetadataT(denseSize=self.block))
        table = builder.graph.tensors[ref.index]
        table.shape = list(self.shape)
        table.sparsity = schema.SparsityParametersT(
            list(range(len(levels))), [len(self.shape) - 1] if self.block > 1 else None, levels
        )
        return replace(ref, shape=self.shape)


Operand = Input | ArrayLike | None


def operator_of(name: str) -> str:
    return name.partition("-")[0]


def case(name: str, operands: Sequence[Operand], table: Any = None, **more: Any) -> None:
    """Add a case. Its `outputs` are typed like its first `Input`, unless `dtype` is given."""
    assert name not in CASES, name
    CASES[name] = partial(_build, name, operands, table, **more)


def _build(
    name: str,
    operands: Sequence[Operand],
    table: Any,
    outputs: int = 1,
    dtype: str | None = None,
    quantization: Grid | None = None,
    **more: Any,
) -> Case:
    builder, inputs = ModelBuilder(), list[Array]()
    rng = np.random.default_rng(zlib.crc32(name.encode()))

    def add(operand: Operand) -> Ref | None:
        if isinstance(operand, Input):
            return operand.add_to(builder, rng, inputs)
        if operand is None:
            return None
        return builder.constant(operand, getattr(operand, "dtype", "int32"))

    refs = [add(operand) for operand in operands]
    if dtype is None:
        first = next(operand for operand in operands if type(operand) is Input)
        dtype, quantization = first.dtype, quantization or first.quantization
    results = [builder.tensor((), dtype, quantization=quantization) for _ in range(outputs)]
    builder.operator(operator_of(name), refs, results, table, **more)
    # Some programs trust the shapes that a file declares. LiteRT infers its own.
    for tensor in Case(builder.build(*results), inputs).model().graph.outputs:
        builder.graph.tensors[tensor.index].shape = list(tensor.shape)
    return Case(builder.build(*results), inputs)
