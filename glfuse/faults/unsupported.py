"""Operators that an engine does not run."""

from collections.abc import Sequence

from glfuse.base.choices import ENGINE_TITLES, GL_ENGINE
from glfuse.ir.fault import ON_ALL, Effect, Fault, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor

_MOST_OPERANDS = 3


UNSUPPORTED = Fault(
    "unsupported",
    summary="the engine leaves an operator to the CPU, or fails on it",
    remedy="Rewrite it with operators that the engine has",
    engines=ON_ALL,
    is_blocker=True,
)


def with_operands(origin: Origin, operands: Sequence[Tensor | None]) -> str:
    types = [tensor.describe() for tensor in operands if tensor]
    listing = ", ".join(types[:_MOST_OPERANDS]) + (", ..." if types[_MOST_OPERANDS:] else "")
    return f"{origin} of {listing}" if types else str(origin)


def blocker(operator: FileOperator, reason: str, effect: Effect, engine: str = GL_ENGINE) -> Hazard:
    """An operator that an engine declines, or that stops it."""
    origin, verb = operator.origin, "declines" if effect is Effect.LEFT_TO_CPU else "fails on"
    message = f"{ENGINE_TITLES[engine]} {verb} {with_operands(origin, operator.inputs)}: {reason}"
    result = next(iter(operator.outputs), Tensor(str(origin), ()))
    return Hazard(UNSUPPORTED, origin, result, message, effect, engine=engine, reason=reason)
