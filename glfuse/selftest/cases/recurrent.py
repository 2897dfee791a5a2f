"""Cases of the recurrent layers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.random import Generator

from glfuse.ir.layout import Array, Shape
from glfuse.selftest.builder import ModelBuilder, Ref, options
from glfuse.selftest.cases import windows  # noqa: F401 - LSTM-plain comes first
from glfuse.selftest.cases.control import written
from glfuse.selftest.cases.table import Activation

STEPS, WIDTH, UNITS = 3, 6, 5

Draw = Callable[..., Ref]  # random weights, from the sizes of their axes


def state(builder: ModelBuilder, shape: Shape, *details: Any, **more: Any) -> Ref:
    ref = builder.tensor(shape, *details, **more)
    builder.graph.tensors[ref.index].isVariable = True
    return ref


def drawing(builder: ModelBuilder, rng: Generator) -> Draw:
    return lambda *shape: builder.constant(rng.uniform(-0.8, 0.8, shape))


def lstm_operands(
    draw: Draw,
    width: int = WIDTH,
    out: int = UNITS,
    coupled: bool = False,
    peepholes: bool = False,
    diagonal: bool = False,
) -> list[Ref | None]:
    """The seventeen of one direction."""

    def gates(*shape: int) -> list[Ref | None]:
        return [None if coupled and not gate else draw(*shape) for gate in range(4)]

    return [
        *gates(UNITS, width),
        *(gates(UNITS) if diagonal else gates(UNITS, out)),
        *(gates(UNITS)[:3] if peepholes else [None] * 3),
        *gates(UNITS),
        *([draw(out, UNITS), draw(out)] if out != UNITS else [None] * 2),
    ]


def sequence(builder: ModelBuilder, batch: int, time_major: bool, width: int = WIDTH) -> Ref:
    return builder.input((STEPS, batch, width) if time_major else (batch, STEPS, width))


@written("LSTM-full", name="LSTM", batch=1)
@written("UNIDIRECTIONAL_SEQUENCE_LSTM-diagonal", diagonal=True)
@written("UNIDIRECTIONAL_SEQUENCE_LSTM-normalized", normalized=True, peepholes=True)
@written("UNIDIRECTIONAL_SEQUENCE_LSTM-projected", out=2, peepholes=True, clip=0.4, time_major=True)
@written("UNIDIRECTIONAL_SEQUENCE_LSTM-coupled", coupled=True, activation=Activation.RELU)
@written("UNIDIRECTIONAL_SEQUENCE_LSTM-plain", batch=1)
def lstm(
    builder: ModelBuilder,
    rng: Generator,
    name: str = "UNIDIRECTIONAL_SEQUENCE_LSTM",
    batch: int = 2,
    out: int = UNITS,
    time_major: bool = False,
    normalized: bool = False,
    clip: float = 0.0,
    activation: int = Activation.TANH,
    draw: Draw | None = None,
    **form: bool,
) -> list[Ref]:
    draw = draw or drawing(builder, rng)
    fields = {"fusedActivationFunction": activation, "cellClip": clip, "projClip": clip}
    if name == "LSTM":
        x, table = builder.input((batch, WIDTH)), options("LSTM", **fields)
    else:
        x = sequence(builder, batch, time_major)
        table = options("UnidirectionalSequenceLSTM", timeMajor=time_major, **fields)
        table.diagonalRecurrentTensors = form.get("diagonal", False)
    states = [state(builder, (batch, size)) for size in (out, UNITS)]
    norms = [draw(UNITS) if normalized else None for _ in range(4)]
    operands = [x, *lstm_operands(draw, out=out, **form), *states, *norms]
    return [builder.op(name, operands, (*x.shape[:-1], out), table)]


@written("LSTM-basic_with_state")
def _basic_lstm(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    draw, kind = drawing(builder, rng), schema.LSTMKernelType.BASIC
    held = [state(builder, (1, 4)) for _ in range(2)]
    operands = [builder.input((1, 4)), held[0], draw(16, 8), draw(16), held[1]]
    results = [builder.tensor((1, size)) for size in (4, 4, 8, 16)]
    table = options("LSTM", kernelType=kind, fusedActivationFunction=Activation.TANH)
    builder.operator("LSTM", operands, results, table, version=2)
    return results[:1]


def both_ways(
    builder: ModelBuilder, name: str, x: Ref, operands: Sequence[Ref | None], table: Any
) -> list[Ref]:
    sizes = [2 * UNITS] if table.mergeOutputs else [UNITS] * 2
    results = [builder.tensor((*x.shape[:2], size)) for size in sizes]
    builder.operator(name, [x, *operands], results, table)
    return results


@written("BIDIRECTIONAL_SEQUENCE_LSTM-second_input", second="backward")
@written("BIDIRECTIONAL_SEQUENCE_LSTM-auxiliary", second="both", time_major=True)
@written("BIDIRECTIONAL_SEQUENCE_LSTM-plain", merged=True, time_major=True)
def _bidirectional_lstm(
    builder: ModelBuilder,
    rng: Generator,
    second: str | None = None,
    merged: bool = False,
    time_major: bool = False,
) -> list[Ref]:
    draw, x = drawing(builder, rng), sequence(builder, 2, time_major)
    operands = [
        *lstm_operands(draw),
        *lstm_operands(draw, peepholes=True),
        *(state(builder, (2, UNITS)) for _ in range(4)),
        sequence(builder, 2, time_major) if second else None,
        *(draw(UNITS, WIDTH) if second == "both" else None for _ in range(8)),
    ]
    table = options("BidirectionalSequenceLSTM", timeMajor=time_major, mergeOutputs=merged)
    table.fusedActivationFunction = Activation.TANH
    return both_ways(builder, "BIDIRECTIONAL_SEQUENCE_LSTM", x, operands, table)


def rnn_operands(builder: ModelBuilder, draw: Draw, batch: int) -> list[Ref]:
    return [draw(UNITS, WIDTH), draw(UNITS, UNITS), draw(UNITS), state(builder, (batch, UNITS))]


@written("RNN-plain")
def _rnn(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    operands = [builder.input((2, WIDTH)), *rnn_operands(builder, drawing(builder, rng), 2)]
    table = options("RNN", fusedActivationFunction=Activation.TANH)
    return [builder.op("RNN", operands, (2, UNITS), table)]


@written("UNIDIRECTIONAL_SEQUENCE_RNN-time_major", time_major=True)
@written("UNIDIRECTIONAL_SEQUENCE_RNN-plain", time_major=False)
def _sequence_rnn(builder: ModelBuilder, rng: Generator, time_major: bool) -> list[Ref]:
    x = sequence(builder, 2, time_major)
    operands = [x, *rnn_operands(builder, drawing(builder, rng), 2)]
    table = options("SequenceRNN", timeMajor=time_major, fusedActivationFunction=Activation.RELU)
    return [builder.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, (*x.shape[:2], UNITS), table)]


@written("BIDIRECTIONAL_SEQUENCE_RNN-second_input", second="backward", time_major=True)
@written("BIDIRECTIONAL_SEQUENCE_RNN-auxiliary", second="both", time_major=True)
@written("BIDIRECTIONAL_SEQUENCE_RNN-plain", merged=True)
def _bidirectional_rnn(
    builder: ModelBuilder,
    rng: Generator,
    second: str | None = None,
    merged: bool = False,
    time_major: bool = False,
) -> list[Ref]:
    draw, x = drawing(builder, rng), sequence(builder, 2, time_major)
    operands = [
        *rnn_operands(builder, draw, 2),
        *rnn_operands(builder, draw, 2),
        sequence(builder, 2, time_major) if second else None,
        *(draw(UNITS, WIDTH) if second == "both" else None for _ in range(2)),
    ]
    table = options("BidirectionalSequenceRNN", timeMajor=time_major, mergeOutputs=merged)
    table.fusedActivationFunction = Activation.TANH
    return both_ways(builder, "BIDIRECTIONAL_SEQUENCE_RNN", x, operands, table)


@written("SVDF-plain")
def _svdf(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    draw, held = drawing(builder, rng), state(builder, (2, 6 * 4))
    operands = [builder.input((2, WIDTH)), draw(6, WIDTH), draw(6, 4), draw(3), held]
    return [builder.op("SVDF", operands, (2, 3), options("SVDF", rank=2))]


def steps_of(
    builder: ModelBuilder, values: Array, scale: float = 0.8 / 127, dtype: str = "int8"
) -> Ref:
    return builder.constant(np.rint(values / scale), dtype, quantization=(scale, 0))


def hybrid_lstm(builder: ModelBuilder, rng: Generator) -> Sequence[Ref]:
    """Its matrices are int8, and LiteRT quantizes their inputs on the fly."""

    def draw(*shape: int) -> Ref:
        values = rng.uniform(-0.8, 0.8, shape)
        return steps_of(builder, values) if len(shape) == 2 else builder.constant(values)

    return lstm(builder, rng, draw=draw)


def integer_lstm(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    """All in integers, between a QUANTIZE and a DEQUANTIZE."""
    grid = (1 / 128, 0)

    def draw(*shape: int) -> Ref:
        values = rng.uniform(-0.8, 0.8, shape)
        if len(shape) == 2:
            return steps_of(builder, values)
        return steps_of(builder, values, grid[0] * 0.8 / 127, "int32")

    x = builder.op("QUANTIZE", [sequence(builder, 1, False)], dtype="int8", quantization=grid)
    output = state(builder, (1, UNITS), "int8", quantization=(1 / 150, -9))
    cell = state(builder, (1, UNITS), "int16", quantization=(2**-12, 0))
    operands = [x, *lstm_operands(draw), output, cell, *[None] * 4]
    table = options("UnidirectionalSequenceLSTM", fusedActivationFunction=Activation.TANH)
    name, shape = "UNIDIRECTIONAL_SEQUENCE_LSTM", (1, STEPS, UNITS)
    y = builder.op(name, operands, shape, table, quantization=(1 / 150, -9))
    inside = [builder.tensor((0,)) for _ in range(4)]
    inside.append(builder.tensor((0,), "int8", quantization=(1 / 150, -9)))
    builder.graph.operators[-1].intermediates = [ref.index for ref in inside]
    return [builder.op("DEQUANTIZE", [y], dtype="float32")]
