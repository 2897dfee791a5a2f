"""Converters for the recurrent layers, which are written out step by step.

Sequences are time-major here. The inputs of all steps are projected at once, so that each step
holds only the product with the previous output.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.limits import MAX_NODES
from glfuse.importers.tflite.composites import basic_lstm
from glfuse.importers.tflite.reader import Reader, converts, require, require_floats, supported
from glfuse.ir import ops
from glfuse.ir.deferred import converted
from glfuse.ir.layout import Array
from glfuse.ir.tensor import FLOAT32, Tensor

_NORM_EPSILON = 1e-8
_GATES = _ADMIT, _KEEP, _CANDIDATE, _SHOW = range(4)  # input, forget, cell and output, as stored


class _Cell(Protocol):
    def project(self, rows: Tensor, auxiliary: Tensor | None) -> Tensor: ...

    def step(self, projected: Tensor) -> Tensor: ...

    def store(self) -> None: ...


def _values(reader: Reader, position: int | None, *shape: int) -> Array | None:
    """An optional constant; -1 stands for any size."""
    tensor = None if position is None else reader.optional(position)
    if position is None or tensor is None or not tensor.size:
        return None
    require_floats(tensor)
    fits = tensor.rank == len(shape) and all(
        wanted in (-1, size) for wanted, size in zip(shape, tensor.shape, strict=True)
    )
    require(fits, f"its operand {position}, {tensor.describe()}, does not fit the others")
    return converted(reader.constant(position), FLOAT32)


def _required(reader: Reader, position: int, *shape: int) -> Array:
    values = _values(reader, position, *shape)
    require(values is not None, f"its operand {position} is missing")
    assert values is not None
    return values


def _layer(weights: Array, bias: Array | None = None) -> ops.FullyConnected:
    return ops.FullyConnected(weights[:, None, None], bias)


def _dense(reader: Reader, layer: ops.FullyConnected, x: Tensor) -> Tensor:
    channels, _, _, depth = layer.weights.shape
    require(x.shape[1] == depth, f"its weights take rows of {depth}, not of {x.shape[1]}")
    return reader.emit(layer, [x], (x.shape[0], channels))


def _projected(
    reader: Reader,
    rows: Tensor,
    layer: ops.FullyConnected,
    auxiliary: Tensor | None,
    more: Array | None,
) -> Tensor:
    result = _dense(reader, layer, rows)
    if auxiliary is None or more is None:
        return result
    return reader.elementwise("add", result, _dense(reader, _layer(more), auxiliary))


def _clipped(reader: Reader, x: Tensor, option: str) -> Tensor:
    bound = reader.option(option, 0.0)
    clamp = ops.Elementwise("clamp", {"low": -bound, "high": bound})
    return reader.elementwise(clamp, x) if bound > 0 else x


def _state(reader: Reader, position: int, batch: int, size: int) -> Tensor:
    held = reader.read_state(position)
    require_floats(held)
    require(held.size == batch * size, f"its state {held.describe()} is not {batch} rows of {size}")
    return reader.reshape(held, (batch, size))


@dataclass
class _Rnn:
    reader: Reader
    batch: int
    first: int = 1  # the operands from here on: weights, recurrent weights, bias, state
    auxiliary: int | None = None

    def __post_init__(self) -> None:
        reader, first = self.reader, self.first
        weights = _required(reader, first, -1, -1)
        self._units = units = len(weights)
        self._input = _layer(weights, _required(reader, first + 2, units))
        self._recurrent = _layer(_required(reader, first + 1, units, units))
        self._output = _state(reader, first + 3, self.batch, units)

    def project(self, rows: Tensor, auxiliary: Tensor | None) -> Tensor:
        more = _values(self.reader, self.auxiliary, self._units, -1)
        return _projected(self.reader, rows, self._input, auxiliary, more)

    def step(self, projected: Tensor) -> Tensor:
        recurrent = _dense(self.reader, self._recurrent, self._output)
        self._output = self.reader.activated(self.reader.elementwise("add", projected, recurrent))
        return self._output

    def store(self) -> None:
        self.reader.write_state(self.first + 3, self._output)


@dataclass
class _Lstm:
    """Without weights of its own, the input gate is what the forget gate leaves."""

    reader: Reader
    batch: int
    # From `first` on: 4 weights, 4 recurrent ones, 3 peepholes, 4 biases, and the projection's 2.
    first: int = 1
    states: int = 18  # the output, then the cell
    norms: int | None = 20
    auxiliary: int | None = None

    def __post_init__(self) -> None:
        reader, first = self.reader, self.first
        self._units = units = len(_required(reader, first + _KEEP, -1, -1))
        is_coupled = _values(reader, first + _ADMIT, units, -1) is None
        self._gates = _GATES[is_coupled:]
        projection = _values(reader, first + 15, -1, units)
        width = units if projection is None else len(projection)
        bias = _values(reader, first + 16, width)
        self._projection = None if projection is None else _layer(projection, bias)
        self._is_diagonal = reader.option("diagonalRecurrentTensors", False)
        shape = (units,) if self._is_diagonal else (units, width)
        self._recurrent = _layer(self._stacked(first + 4, *shape).reshape(-1, *shape[1:] or (1,)))
        peepholes = {_ADMIT: first + 8, _KEEP: first + 9, _SHOW: first + 10}
        self._peepholes = self._vectors(peepholes)
        self._biases = self._vectors({gate: first + 11 + gate for gate in self._gates})
        self._norms = self._vectors({g: self.norms + g for g in self._gates} if self.norms else {})
        self._output = _state(reader, self.states, self.batch, width)
        self._cell = _state(reader, self.states + 1, self.batch, units)

    def _stacked(self, first: int, *shape: int) -> Array:
        blocks = [_required(self.reader, first + gate, *shape) for gate in self._gates]
        require(len({block.shape for block in blocks}) == 1, "its gates' weights differ in shape")
        return np.concatenate(blocks)

    def _vectors(self, positions: dict[int, int]) -> dict[int, Tensor]:
        found = {gate: _values(self.reader, at, self._units) for gate, at in positions.items()}
        return {gate: Tensor.constant(x) for gate, x in found.items() if x is not None}

    def project(self, rows: Tensor, auxiliary: Tensor | None) -> Tensor:
        bias = self._stacked(self.first + 11, self._units)  # it follows a normalization, if any
        layer = _layer(self._stacked(self.first, self._units, -1), None if self._norms else bias)
        more = None
        if auxiliary and self.auxiliary:
            more = self._stacked(self.auxiliary, self._units, -1)
        return _projected(self.reader, rows, layer, auxiliary, more)

    def step(self, projected: Tensor) -> Tensor:
        reader, apply = self.reader, self.reader.elementwise
        sums = apply("add", projected, self._fed_back())
        keep = apply("sigmoid", self._gate(sums, _KEEP))
        if _ADMIT in self._gates:
            admit = apply("sigmoid", self._gate(sums, _ADMIT))
        else:
            admit = apply("subtract", 1, keep)
        admitted = apply("mul", admit, reader.activated(self._gate(sums, _CANDIDATE)))
        cell = _clipped(reader, apply("add", apply("mul", keep, self._cell), admitted), "cellClip")
        self._cell = reader.like_state(self.states + 1, cell)
        show = apply("sigmoid", self._gate(sums, _SHOW))
        output = apply("mul", show, reader.activated(self._cell))
        if self._projection:
            output = _clipped(reader, _dense(reader, self._projection, output), "projClip")
        self._output = reader.like_state(self.states, output)
        return self._output

    def _fed_back(self) -> Tensor:
        reader = self.reader
        if not self._is_diagonal:
            return _dense(reader, self._recurrent, self._output)
        repeated = reader.concat([self._output] * len(self._gates), 1)
        return reader.elementwise("mul", repeated, Tensor.constant(self._recurrent.weights.ravel()))

    def _gate(self, sums: Tensor, gate: int) -> Tensor:
        reader, apply = self.reader, self.reader.elementwise
        x = reader.take(sums, 1, self._gates.index(gate) * self._units, self._units)
        if gate in self._peepholes:
            x = apply("add", x, apply("mul", self._cell, self._peepholes[gate]))
        if not self._norms:
            return x
        require(gate in self._norms, "it normalizes only some of its gates")

        def mean(y: Tensor) -> Tensor:
            return reader.emit(ops.Reduce("mean", (1,)), [y], (self.batch, 1))

        centred = apply("subtract", x, mean(x))
        factor = apply("rsqrt", apply("add", mean(apply("square", centred)), _NORM_EPSILON))
        scaled = apply("mul", apply("mul", centred, factor), self._norms[gate])
        return apply("add", scaled, self._biases[gate])

    def store(self) -> None:
        self.reader.write_state(self.states, self._output)
        self.reader.write_state(self.states + 1, self._cell)


def _sequence(reader: Reader, position: int = 0) -> Tensor:
    reader.keeps_no_ops = False
    x = reader.input(position, rank=3)
    require_floats(x)
    supported(x.size, "its sequence is empty")
    return _swapped(reader, x)


def _swapped(reader: Reader, x: Tensor) -> Tensor:
    """Between the file's order of time and batch, and ours."""
    if reader.option("timeMajor", False):
        return x
    if 1 in x.shape[:2]:
        return reader.reshape(x, (x.shape[1], x.shape[0], x.shape[2]))
    return reader.transpose(x, (1, 0, 2))


def _scanned(
    reader: Reader, cell: _Cell, x: Tensor, auxiliary: Tensor | None = None, backward: bool = False
) -> Tensor:
    steps, batch, _ = x.shape

    def rows(y: Tensor) -> Tensor:
        require(y.shape[:2] == x.shape[:2], "its two inputs differ in length or batch")
        return reader.reshape(y, (steps * batch, y.shape[2]))

    projected, outputs = cell.project(rows(x), auxiliary and rows(auxiliary)), {}
    for step in range(steps)[:: -1 if backward else 1]:
        outputs[step] = cell.step(reader.take(projected, 0, step * batch, batch))
        supported(len(reader.nodes) <= MAX_NODES, f"its {steps:,} steps are too many to write out")
    cell.store()
    joined = reader.concat([outputs[step] for step in range(steps)])
    return _swapped(reader, reader.reshape(joined, (steps, batch, joined.shape[1])))


def _stepped(reader: Reader, kind: type[_Rnn | _Lstm]) -> Tensor:
    reader.keeps_no_ops = False
    x = reader.input(0, rank=2)
    require_floats(x)
    cell = kind(reader, x.shape[0])
    output = cell.step(cell.project(x, None))
    cell.store()
    return output


@converts("RNN")
def _rnn(reader: Reader) -> Tensor:
    return _stepped(reader, _Rnn)


@converts("LSTM")
def _lstm(reader: Reader) -> Tensor | list[Tensor]:
    is_basic = reader.option("kernelType", 0) == schema.LSTMKernelType.BASIC
    return basic_lstm(reader) if is_basic else _stepped(reader, _Lstm)


@converts("UNIDIRECTIONAL_SEQUENCE_RNN", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def _unidirectional(reader: Reader) -> Tensor:
    x, kind = _sequence(reader), _Rnn if reader.origin.name.endswith("RNN") else _Lstm
    return _scanned(reader, kind(reader, x.shape[1]), x)


@converts("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(reader: Reader) -> Sequence[Tensor]:
    x = _sequence(reader)
    cells = [_Rnn(reader, x.shape[1], first, auxiliary) for first, auxiliary in ((1, 10), (5, 11))]
    return _both_ways(reader, cells, x, second=9, its_weights=10)


@converts("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(reader: Reader) -> Sequence[Tensor]:
    x = _sequence(reader)
    cells = [
        _Lstm(reader, x.shape[1], 1, 35, None, 40),
        _Lstm(reader, x.shape[1], 18, 37, None, 44),
    ]
    return _both_ways(reader, cells, x, second=39, its_weights=40 + _KEEP)


def _both_ways(
    reader: Reader, cells: Sequence[_Cell], x: Tensor, second: int, its_weights: int
) -> Sequence[Tensor]:
    """A second input feeds both directions if it has weights, and else is the backward one's."""
    other = _sequence(reader, second) if reader.optional(second) else None
    auxiliary = other if reader.optional(its_weights) else None
    backward = x if auxiliary or not other else other
    require(backward.shape[:2] == x.shape[:2], "its two inputs differ in length or batch")
    outputs = [
        _scanned(reader, cells[0], x, auxiliary),
        _scanned(reader, cells[1], backward, auxiliary, backward=True),
    ]
    return [reader.concat(outputs, 2)] if reader.option("mergeOutputs", False) else outputs


@converts("SVDF")
def _svdf(reader: Reader) -> Tensor:
    """Each filter remembers its last few features, and weighs them by their age."""
    reader.keeps_no_ops = False
    x, rank = reader.input(0, rank=2), reader.option("rank", 0)
    require_floats(x)
    supported(not x.quantization, "its integer kernel is not supported")
    features = _required(reader, 1, -1, -1)
    by_age, batch = _required(reader, 2, len(features), -1), x.shape[0]
    filters, memory = by_age.shape
    require(rank > 0 and filters % rank == 0, f"its rank {rank} does not divide {filters} filters")
    held = reader.reshape(_state(reader, 4, batch, filters * memory), (batch, filters, memory))
    newest = reader.reshape(_dense(reader, _layer(features), x), (batch, filters, 1))
    held = reader.concat([reader.take(held, 2, 1, memory - 1), newest][memory == 1 :], 2)
    reader.write_state(4, held)
    weighed = reader.elementwise("mul", held, Tensor.constant(by_age))
    units = reader.reshape(weighed, (batch, filters // rank, rank * memory))
    result = reader.emit(ops.Reduce("sum", (2,)), [units], units.shape[:2])
    if (bias := _values(reader, 3, filters // rank)) is not None:
        result = reader.elementwise("add", result, Tensor.constant(bias))
    return reader.activated(result)
