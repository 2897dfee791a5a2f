"""Cases of loops, branches and variables, and the words that build them."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from glfuse.ir.layout import Shape
from glfuse.selftest.builder import Body, ModelBuilder, Ref, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases.table import CASES

ROW = (1, 8)


def written(name: str, /, **fixed: Any) -> Callable[[Body], Body]:
    """Add a case whose function gets a builder and a generator, and returns the outputs."""

    def register(write: Body) -> Body:
        CASES[name] = partial(case_of, partial(write, **fixed), zlib.crc32(name.encode()))
        return write

    return register


def case_of(write: Body, seed: int = 0) -> Case:
    builder, rng = ModelBuilder(), np.random.default_rng(seed)
    content = builder.build(*write(builder, rng))
    shapes = (builder.graph.tensors[index].shape for index in builder.graph.inputs)
    return Case(content, [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes])


def integer(builder: ModelBuilder, values: ArrayLike) -> Ref:
    return builder.constant(values, "int32")


def dense(builder: ModelBuilder, rng: Generator, x: Ref) -> Ref:
    weights = builder.constant(rng.uniform(-0.6, 0.6, (x.shape[-1],) * 2))
    return builder.op("TANH", [builder.op("FULLY_CONNECTED", [x, weights, None])])


def less(builder: ModelBuilder, a: Ref, b: Ref) -> Ref:
    return builder.op("LESS", [a, b], dtype="bool")


def total(builder: ModelBuilder, x: Ref) -> Ref:
    axes = integer(builder, range(len(x.shape)))
    return builder.op("SUM", [x, axes], (), options("Reducer"))


def call(
    builder: ModelBuilder, name: str, operands: Sequence[Ref], like: Sequence[Ref], table: Any
) -> list[Ref]:
    results = [builder.tensor(ref.shape, ref.dtype) for ref in like]
    builder.operator(name, operands, results, table)
    return results


def loop(builder: ModelBuilder, carried: Sequence[Ref], condition: Body, body: Body) -> list[Ref]:
    test, step = builder.subgraph(carried, condition), builder.subgraph(carried, body)
    table = options("While", condSubgraphIndex=test, bodySubgraphIndex=step)
    return call(builder, "WHILE", carried, carried, table)


def counted_loop(
    builder: ModelBuilder, rounds: int, carried: Sequence[Ref], body: Body
) -> list[Ref]:
    """`body` gets the counter first, and returns all but it."""

    def step(inner: ModelBuilder, i: Ref, *rest: Ref) -> list[Ref]:
        return [inner.op("ADD", [i, integer(inner, 1)]), *body(inner, i, *rest)]

    def test(inner: ModelBuilder, i: Ref, *rest: Ref) -> list[Ref]:
        return [less(inner, i, integer(inner, rounds))]

    return loop(builder, [integer(builder, 0), *carried], test, step)[1:]


def branch(
    builder: ModelBuilder,
    condition: Ref,
    operands: Sequence[Ref],
    then: Body,
    other: Body,
    like: Sequence[Ref],
) -> list[Ref]:
    first, second = builder.subgraph(operands, then), builder.subgraph(operands, other)
    table = options("If", thenSubgraphIndex=first, elseSubgraphIndex=second)
    return call(builder, "IF", [condition, *operands], like, table)


def handle(builder: ModelBuilder, name: str = "sum") -> Ref:
    result = builder.retyped(builder.tensor((), "int32"), "RESOURCE")
    builder.operator(
        "VAR_HANDLE", [], [result], options("VarHandle", container="", sharedName=name)
    )
    return result


def assign(builder: ModelBuilder, variable: Ref, value: Ref) -> None:
    builder.operator("ASSIGN_VARIABLE", [variable, value], [])


def read(builder: ModelBuilder, variable: Ref, shape: Shape = ROW) -> Ref:
    return builder.op("READ_VARIABLE", [variable], shape, dtype="float32")


def initialized(builder: ModelBuilder, values: ArrayLike, name: str = "sum") -> Ref:
    def initialize(inner: ModelBuilder) -> list[Ref]:
        assign(inner, handle(inner, name), inner.constant(values))
        return []

    table = options("CallOnce", initSubgraphIndex=builder.subgraph([], initialize))
    builder.operator("CALL_ONCE", [], [], table)
    return handle(builder, name)


def accumulate(builder: ModelBuilder, variable: Ref, x: Ref) -> Ref:
    result = builder.op("ADD", [read(builder, variable, x.shape), x])
    assign(builder, variable, result)
    return result


@written("WHILE-no_round", rounds=0)
@written("WHILE-plain", rounds=3)
def _counted(builder: ModelBuilder, rng: Generator, rounds: int) -> list[Ref]:
    x = builder.input(ROW)
    return counted_loop(builder, rounds, [x], lambda inner, i, y: [dense(inner, rng, y)])


@written("WHILE-nested")
def _nested(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    def outer(inner: ModelBuilder, i: Ref, y: Ref) -> list[Ref]:
        return counted_loop(inner, 2, [y], lambda last, j, z: [dense(last, rng, z)])

    return counted_loop(builder, 3, [builder.input(ROW)], outer)


@written("WHILE-growing")
def _growing(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    def step(inner: ModelBuilder, i: Ref, rows: Ref, y: Ref) -> list[Ref]:
        y = dense(inner, rng, y)
        return [inner.op("CONCATENATION", [rows, y], table=options("Concatenation", axis=0)), y]

    x = builder.input(ROW)
    rows, _ = counted_loop(builder, 3, [builder.op("NEG", [x]), x], step)
    return [builder.op("SUM", [rows, integer(builder, [0])], (8,), options("Reducer"))]


@written("WHILE-until_large")
def _until_large(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    """The inputs decide its length. It passes constant weights through, and counts its rounds."""

    def test(inner: ModelBuilder, i: Ref, y: Ref, weights: Ref) -> list[Ref]:
        return [less(inner, total(inner, y), inner.constant(200))]

    def step(inner: ModelBuilder, i: Ref, y: Ref, weights: Ref) -> list[Ref]:
        grown = inner.op("FULLY_CONNECTED", [y, weights, None])
        return [inner.op("ADD", [i, integer(inner, 1)]), grown, weights]

    x = builder.op("ABS", [builder.input(ROW)])
    weights = builder.constant(rng.uniform(0.1, 0.3, (8, 8)))
    rounds, y, _ = loop(builder, [integer(builder, 0), x, weights], test, step)
    return [y, builder.op("CAST", [rounds], dtype="float32")]


@written("WHILE-variable")
def _variable_in_a_loop(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    def test(inner: ModelBuilder, variable: Ref, x: Ref) -> list[Ref]:
        return [less(inner, total(inner, read(inner, variable)), total(inner, scaled(inner, x)))]

    def scaled(inner: ModelBuilder, x: Ref) -> Ref:
        return inner.op("MUL", [x, inner.constant(4.5)])

    def step(inner: ModelBuilder, variable: Ref, x: Ref) -> list[Ref]:
        accumulate(inner, variable, x)
        return [variable, x]

    variable = initialized(builder, np.zeros(ROW))
    carried = [variable, builder.op("ABS", [builder.input(ROW)])]
    passed, _ = loop(builder, carried, test, step)
    return [read(builder, builder.retyped(passed, "RESOURCE"))]


@written("IF-constant", limit=None)
@written("IF-other_branch", limit=-100)
@written("IF-plain", limit=100)
def _branch(builder: ModelBuilder, rng: Generator, limit: float | None) -> list[Ref]:
    x, weights = builder.input(ROW), builder.constant(rng.uniform(-1, 1, (8, 8)))
    if limit is None:
        condition = builder.constant(True, "bool")
    else:
        condition = less(builder, total(builder, x), builder.constant(limit))

    def then(inner: ModelBuilder, y: Ref, w: Ref) -> list[Ref]:
        return [inner.op("FULLY_CONNECTED", [y, w, None])]

    return branch(builder, condition, [x, weights], then, lambda inner, y, w: [y], [x])


@written("STABLEHLO_COMPOSITE-plain")
def _composite(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    x = builder.op("NEG", [builder.input(ROW)])
    inside = builder.subgraph([x], lambda inner, y: [dense(inner, rng, y)])
    table = options("StableHLOComposite", name="test.layer", decompositionSubgraphIndex=inside)
    table.compositeAttributes = [0, 0, 1, 0, 0, 36, 1]  # an empty map
    return call(builder, "STABLEHLO_COMPOSITE", [x], [x], table)


@written("CALL_ONCE-plain")
@written("READ_VARIABLE-plain")
def running_sum(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    return [accumulate(builder, initialized(builder, rng.random(ROW)), builder.input(ROW))]


@written("VAR_HANDLE-plain")
@written("ASSIGN_VARIABLE-plain")
def _assigned_first(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    variable = handle(builder)
    assign(builder, variable, builder.op("TANH", [builder.input(ROW)]))
    return [builder.op("NEG", [read(builder, variable)])]


@written("ASSIGN_VARIABLE-in_a_branch")
def _assigned_in_a_branch(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    variable, x = initialized(builder, rng.random(ROW)), builder.input(ROW)
    condition = less(builder, total(builder, x), builder.constant(100))

    def then(inner: ModelBuilder, y: Ref) -> list[Ref]:
        return [accumulate(inner, handle(inner), y)]

    (y,) = branch(builder, condition, [x], then, lambda inner, y: [y], [x])
    return [builder.op("MUL", [read(builder, variable), y])]
