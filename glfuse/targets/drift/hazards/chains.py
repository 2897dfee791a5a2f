"""Runs of operators, as ML Drift looks for them."""

from collections.abc import Sequence

from glfuse.ir.model import FileOperator
from glfuse.targets.drift.hazards.wiring import Wiring, runtime_inputs


def chain(wiring: Wiring, first: FileOperator, names: Sequence[str]) -> list[FileOperator]:
    """Operators of these names from `first` on, each the only reader of the one before."""
    found: list[FileOperator] = []
    operator: FileOperator | None = first
    for name in names:
        if operator is None or _name_of(operator) != name or (found and not is_plain(found[-1])):
            return []
        found.append(operator)
        operator = wiring.only_reader(operator.outputs[0])
    return found


def is_plain(operator: FileOperator) -> bool:
    """An activation, or a rounding to steps, would stand between it and its reader."""
    return len(operator.parts) == 1 and not operator.outputs[0].quantization


def scalar_of(operator: FileOperator) -> float | None:
    constants = (t.data for t in operator.inputs if t and t.data is not None and t.size == 1)
    return next((float(values.item()) for values in constants), None)


def is_square(operator: FileOperator) -> bool:
    return _name_of(operator) == "SQUARE"


def _name_of(operator: FileOperator) -> str:
    """x * x is read as a SQUARE."""
    name, operands = operator.origin.name, runtime_inputs(operator)
    return "SQUARE" if name == "MUL" and operands[1:] == operands[:1] else name
