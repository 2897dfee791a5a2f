"""What a converter sees of one instruction, and the table of converters."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from glfuse.base.errors import InputError, require
from glfuse.importers.hlo.syntax import ArrayType, Instruction, LocatedError, Type, describe
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Shape
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor

Value = Tensor | tuple["Value", ...]

_INTEGERS = re.compile(r"\{\s*(-?[0-9]{1,18}\s*(,\s*-?[0-9]{1,18}\s*)*)?\}")


def tensors_of(value: Value) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else [t for part in value for t in tensors_of(part)]


def type_of(value: Value) -> Type:
    if isinstance(value, Tensor):
        return ArrayType(value.dtype, value.shape)
    return tuple(map(type_of, value))


def structured(declared: Type, tensors: Iterator[Tensor]) -> Value:
    """The inverse of `tensors_of`."""
    if isinstance(declared, ArrayType):
        return next(tensors)
    return tuple(structured(part, tensors) for part in declared)


class Scope(Protocol):
    """The graph that an instruction is written into."""

    def region(
        self, name: str, takes: Sequence[Type] | None = None
    ) -> tuple[Graph[Operator], Type]:
        """Another computation as a graph of its own, and the type of its result."""

    def producer(self, tensor: Tensor) -> Operator | None: ...


@dataclass
class InstructionReader:
    """One instruction's operands and attributes, checked as they are read."""

    instruction: Instruction
    values: Sequence[Value]
    builder: Builder
    scope: Scope

    @property
    def result(self) -> ArrayType:
        declared = self.instruction.type
        if not isinstance(declared, ArrayType):
            raise InputError(f"its result must be an array, not {describe(declared)}")
        return declared

    def operands(self, count: int | None = None) -> list[Tensor]:
        found = len(self.values)
        require(count in (None, found), f"it takes {count} operands, not {found}")
        require(found or count == 0, "it needs at least one operand")
        arrays = []
        for position, value in enumerate(self.values):
            if not isinstance(value, Tensor):
                raise InputError(f"operand {position} is the tuple {describe(type_of(value))}")
            arrays.append(value)
        return arrays

    def has(self, name: str) -> bool:
        return name in self.instruction.attributes

    def text(self, name: str, default: str | None = None) -> str:
        value = self.instruction.attributes.get(name, default)
        if value is None:
            raise InputError(f"its attribute {name} is missing")
        return str(value)

    def invalid(self, name: str, wanted: str) -> LocatedError:
        token = self.instruction.attributes[name]
        subject = f"{self.instruction.opcode} {self.instruction.name}"
        return LocatedError.at(token, f"{subject}: {name} must be {wanted}, not {token[:80]}")

    def choice(self, name: str, choices: Collection[str], default: str | None = None) -> str:
        if (word := self.text(name, default).strip('"')) not in choices:
            raise self.invalid(name, f"one of {', '.join(choices)}")
        return word

    def flag(self, name: str, default: bool) -> bool:
        return self.choice(name, ("true", "false"), str(default).lower()) == "true"

    def integer(self, name: str) -> int:
        if not re.fullmatch(r"-?[0-9]{1,18}", text := self.text(name)):
            raise self.invalid(name, "an integer")
        return int(text)

    def integers(self, name: str, default: str | None = None) -> Shape:
        if not _INTEGERS.fullmatch(text := self.text(name, default)):
            raise self.invalid(name, "a list of integers, like {0,1}")
        return tuple(map(int, re.findall(r"-?\d+", text)))

    def axes(self, name: str, rank: int, default: str | None = None) -> Shape:
        axes = self.integers(name, default)
        if len(set(axes)) < len(axes) or not all(0 <= axis < rank for axis in axes):
            raise self.invalid(name, f"distinct dimensions of an array of rank {rank}")
        return axes

    def axis(self, rank: int) -> int:
        if len(axes := self.axes("dimensions", rank)) != 1:
            raise self.invalid("dimensions", "exactly one dimension")
        return axes[0]

    def region(self, attribute: str = "to_apply") -> Graph[Operator]:
        return self.scope.region(self.text(attribute))[0]


Converter = Callable[[InstructionReader], Value]
CONVERTERS: dict[str, Converter] = {}


def converts(*opcodes: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(opcodes, converter))
        return converter

    return register


def require_one_type(*tensors: Tensor) -> None:
    for tensor in tensors:
        require(
            tensor.dtype == tensors[0].dtype,
            f"its operands' element types must match: {type_of(tensors[0])} and {type_of(tensor)}",
        )


def require_scalar(tensor: Tensor, role: str, like: Tensor) -> None:
    wanted = ArrayType(like.dtype, ())
    require(type_of(tensor) == wanted, f"its {role} must be {wanted}, not {type_of(tensor)}")


def one_or_tuple(tensors: Sequence[Tensor]) -> Value:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)
