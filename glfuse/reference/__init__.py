"""Evaluates an operator graph in float64 with NumPy. It shares no arithmetic with the kernels."""

from collections.abc import Callable, Container, Sequence

import numpy as np

from glfuse.ir import ops, xla
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array, Shape
from glfuse.ir.ops import Operator
from glfuse.ir.rounds import run_loop
from glfuse.ir.tensor import Tensor
from glfuse.reference import (  # noqa: F401
    elementwise,
    gathering,
    landmarks,
    movement,
    ordering,
    random_state,
    reductions,
    sampling,
    windows,
)
from glfuse.reference.registry import Operands, compute
from glfuse.reference.rounding import as_held_by, widened

Step = Callable[[Operator, Sequence[Array], bool], list[Array]]


def evaluate(
    graph: Graph[Operator],
    inputs: Sequence[Array],
    rounds: bool = True,
    adjust: Callable[[Tensor, Array], Array] = lambda tensor, values: values,
    keeps: Container[Tensor] | None = None,
    step: Step | None = None,
) -> dict[Tensor, Array]:
    """The values of every tensor. `adjust` may change each before anything reads it.

    Without `rounds`, a quantized tensor keeps to its range but not to its steps.
    With `keeps`, all but those and the outputs are dropped after their last use.
    A `step` takes the place of `evaluate_operator`.
    """
    step = step or evaluate_operator
    given = zip(graph.inputs, inputs, strict=True)
    values = {t: adjust(t, widened(t.to_values(array))) for t, array in given}

    def value_of(tensor: Tensor) -> Array:
        return values[tensor] if tensor.data is None else widened(tensor.data)

    last_user = {t: operator for operator in graph for t in (*operator.inputs, *operator.outputs)}
    for operator in graph:
        results = step(operator, list(map(value_of, operator.inputs)), rounds)
        values.update((t, adjust(t, x)) for t, x in zip(operator.outputs, results, strict=True))
        for tensor in (*operator.inputs, *operator.outputs):
            is_kept = keeps is None or tensor in keeps or graph.is_output(tensor)
            if last_user[tensor] is operator and not is_kept:
                values.pop(tensor, None)
    return values | {tensor: value_of(tensor) for tensor in graph.outputs}


def evaluate_operator(
    operator: Operator, inputs: Sequence[Array], rounds: bool = True
) -> list[Array]:
    with np.errstate(all="ignore"):
        computed = compute(operator.op, [widened(x) for x in inputs], operator.output.shape)
        results = computed if isinstance(computed, list) else [computed]
        pairs = zip(results, operator.outputs, strict=False)
        return [as_held_by(np.reshape(x, t.shape), t, operator.op, rounds) for x, t in pairs]


def _results(region: Graph[Operator], inputs: Sequence[Array]) -> list[Array]:
    values = evaluate(region, inputs)
    return [values[tensor] for tensor in region.outputs]


@compute.register
def _foreign(op: ops.Foreign, operands: Operands, shape: Shape) -> list[Array]:
    return op.values(operands)


@compute.register
def _read_variable(op: ops.ReadVariable, operands: Operands, shape: Shape) -> Array:
    return operands[0]


@compute.register
def _while(op: xla.While, operands: Operands, shape: Shape) -> list[Array]:
    (condition, body), state = op.regions, list(operands)

    def step() -> None:
        state[:] = _results(body, state)

    run_loop(op.name, lambda: bool(_results(condition, state)[0]), step)
    return state


@compute.register
def _conditional(op: xla.Conditional, operands: Operands, shape: Shape) -> list[Array]:
    region, arguments = op.branch(int(operands[0]))
    return _results(op.regions[region], operands[arguments])
