"""Converters for gathering, top-k, arg-max, and the STABLEHLO sort and random bits."""

from collections.abc import Sequence

import numpy as np

from glfuse.base.errors import InputError
from glfuse.importers.tflite.reader import Reader, axis_of, converts, require
from glfuse.ir import xla
from glfuse.ir.gather import Gather
from glfuse.ir.random_bits import bit_generator
from glfuse.ir.tensor import INT32, Tensor, require_size
from glfuse.module.tables import integers

_ALGORITHMS: dict[int, xla.Algorithm] = {0: "philox", 1: "philox", 2: "threefry"}


@converts("GATHER")
def _gather(reader: Reader) -> Tensor:
    x, indices = reader.input(0), reader.input(1)
    axis, batched = axis_of(reader.option("axis", 0), x.rank), reader.option("batchDims", 0)
    batched += indices.rank * (batched < 0)
    require(0 <= batched <= min(axis, indices.rank), f"its batch_dims {batched} is out of range")
    is_counter = reader.is_inlined and indices.data is not None and indices.size == 1
    if is_counter and not batched and 0 <= (place := reader.integers(1)[0]) < x.shape[axis]:
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return reader.reshape(reader.take(x, axis, place, 1), shape)
    return reader.gather(Gather.along(x.shape, axis, indices.rank, batched), x, indices)


@converts("EMBEDDING_LOOKUP")
def _embedding_lookup(reader: Reader) -> Tensor:
    indices, table = reader.input(0, rank=1), reader.input(1)
    require(table.rank >= 2, f"its table must have rank 2 or more, but is {table.describe()}")
    return reader.gather(Gather.along(table.shape, 0, 1), table, indices)


@converts("GATHER_ND")
def _gather_nd(reader: Reader) -> Tensor:
    x, indices = reader.input(0), reader.input(1)
    fits = indices.rank and indices.shape[-1] <= x.rank
    require(fits, f"its indices {indices.describe()} do not fit {x.describe()}")
    depth, batch = indices.shape[-1], indices.rank - 1
    picked, offsets = tuple(range(depth)), tuple(range(batch, batch + x.rank - depth))
    op = Gather(offsets, picked, picked, batch, (1,) * depth + x.shape[depth:])
    return reader.gather(op, x, indices)


@converts("STABLEHLO_GATHER")
def _stablehlo_gather(reader: Reader) -> Tensor:
    offsets, collapsed, start_map, sizes = (
        integers(getattr(reader.options, name, None))
        for name in ("offsetDims", "collapsedSliceDims", "startIndexMap", "sliceSizes")
    )
    op = Gather(offsets, collapsed, start_map, reader.option("indexVectorDim", 0), sizes)
    return reader.gather(op, reader.input(0), reader.input(1))


def _as_declared(reader: Reader, results: Sequence[Tensor]) -> list[Tensor]:
    """A node of several outputs cannot also put them on a quantized grid, so a copy does."""
    require(len(results) == len(reader.declared), f"it must have {len(results)} outputs")
    pairs = zip(results, reader.declared, strict=True)
    return [reader.elementwise("copy", x) if wanted.quantization else x for x, wanted in pairs]


def _positions(reader: Reader, positions: Tensor) -> Tensor:
    dtype = reader.declared[-1].dtype
    require(dtype.kind == "i", f"its positions must be signed integers, not {dtype}")
    return reader.cast(positions, dtype)


@converts("TOPK_V2")
def _top_k(reader: Reader) -> list[Tensor]:
    op, (k,) = xla.TopK(zeros_tie=True), reader.integers(1, 1)
    values, positions = reader.top_k(op, reader.input(), k)
    return _as_declared(reader, [values, _positions(reader, positions)])


@converts("ARG_MAX", "ARG_MIN")
def _arg_extreme(reader: Reader) -> Tensor:
    x = reader.input()
    axis = axis_of(reader.integers(1, 1)[0], x.rank)
    require(x.shape[axis], f"axis {axis} of {x.describe()} is empty")
    require(x.value_dtype != np.float64, f"it does not take {x.describe()}")
    op = xla.ArgExtreme(axis, reader.origin.name == "ARG_MAX")
    return _positions(reader, reader.emit(op, [x], x.shape[:axis] + x.shape[axis + 1 :], INT32))


@converts("STABLEHLO_SORT")
def _sort(reader: Reader) -> list[Tensor]:
    operands = reader.inputs()
    xla.require_equal_dimensions(operands)
    axis = axis_of(reader.option("dimension", 0), operands[0].rank)
    try:
        comparator = reader.scope.comparator(reader.option("comparatorSubgraphIndex"))
    except InputError as error:
        raise InputError(f"in its comparator: {error}") from None
    return _as_declared(reader, reader.sort(operands, axis, comparator))


@converts("STABLEHLO_RNG_BIT_GENERATOR")
def _bit_generator(reader: Reader) -> Sequence[Tensor]:
    code, bits = reader.option("algorithm", 0), reader.declared[-1]
    require(code in _ALGORITHMS, f"its algorithm {code} is not Philox or Threefry")
    require_size(bits.shape, bits.name)
    algorithm, state = _ALGORITHMS[code], reader.input()
    reader.keeps_no_ops = False
    return bit_generator(reader, algorithm, state, bits.shape, bits.dtype, like_litert=True)
