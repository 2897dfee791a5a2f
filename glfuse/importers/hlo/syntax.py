"""Parses HLO text into computations and instructions that know their line and column."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import lark
import numpy as np
from lark import Token

from glfuse.base.errors import InputError, require
from glfuse.ir.layout import Shape
from glfuse.ir.tensor import MAX_RANK, DType, bfloat16, require_size

MAX_NESTING = 32  # of tuples, and of computations that call each other

DTYPES = {
    "pred": "bool",
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
}
_TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

_HEADER = re.compile(r"(?:^[ \t]*|\] )(HloModule\s)", re.MULTILINE)
_DEBUG_TABLE = re.compile(
    r"^(?:FileNames|FunctionNames|FileLocations|StackFrames)[ \t]*\n(?:\d+ .*\n)*", re.MULTILINE
)
_EXPECTED = {
    "NAME": "a name",
    "ARRAY": "a shape",
    "LITERAL": "an opcode",
    "WORD": "a value",
    "$END": "the end of the text",
}


class LocatedError(InputError):
    """Its message starts with a line and a column."""

    @classmethod
    def at(cls, token: Token, message: str) -> "LocatedError":
        return cls(f"line {token.line}, column {token.column}: {message}")


@contextmanager
def located(token: Token, subject: str = "") -> Iterator[None]:
    try:
        yield
    except LocatedError:
        raise
    except InputError as error:
        raise LocatedError.at(token, f"{subject}{error}") from None


@dataclass(frozen=True)
class ArrayType:
    dtype: DType
    shape: Shape

    def __str__(self) -> str:
        return f"{_TYPE_NAMES[self.dtype.name]}[{','.join(map(str, self.shape))}]"


Type = ArrayType | tuple["Type", ...]


class Operand(NamedTuple):
    name: str
    type: Type | None  # given in the long style
    token: Token


@dataclass(frozen=True)
class Instruction:
    name: str
    type: Type
    opcode: str
    operands: tuple[Operand, ...]
    literal: str  # what a constant's brackets hold
    attributes: Mapping[str, Token]
    is_root: bool
    token: Token  # the opcode's


@dataclass(frozen=True)
class Computation:
    name: str
    instructions: tuple[Instruction, ...]
    parameters: tuple[Instruction, ...]  # by their number
    root: Instruction
    is_entry: bool
    token: Token


class Module(NamedTuple):
    computations: Mapping[str, Computation]
    entry: Computation


def describe(declared: Type) -> str:
    if isinstance(declared, ArrayType):
        return str(declared)
    return f"({', '.join(map(describe, declared))})"


def leaves(declared: Type) -> list[ArrayType]:
    if isinstance(declared, ArrayType):
        return [declared]
    return [leaf for part in declared for leaf in leaves(part)]


def parse(text: str) -> Module:
    if header := _HEADER.search(text):  # whatever stands above it is a log's
        text = re.sub(r"[^\n]", " ", text[: header.start(1)]) + text[header.start(1) :]
    text = _DEBUG_TABLE.sub(lambda table: "\n" * table[0].count("\n"), text)
    try:
        module: Any = _parser().parse(text)
    except lark.UnexpectedInput as error:
        raise _syntax_error(error, text) from None
    assert isinstance(module, Module)
    return module


@cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", transformer=_Reducer())


def _syntax_error(error: lark.UnexpectedInput, text: str) -> LocatedError:
    def spelled(name: str) -> str:
        return _EXPECTED.get(name) or repr(_parser().get_terminal(name).pattern.value)

    names = getattr(error, "expected", None) or getattr(error, "allowed", ())
    expected = sorted({spelled(name) for name in names if name in _EXPECTED or _is_mark(name)})
    ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
    rest = text[error.pos_in_stream or 0 :][:20].split()
    found = "the text ends" if ended or not rest else f"found {rest[0]!r}"
    return LocatedError(
        f"line {error.line}, column {error.column}: expected {' or '.join(expected)}, but {found}"
    )


def _is_mark(name: str) -> bool:
    return any(t.name == name and t.pattern.type == "str" for t in _parser().terminals)


def _depth(declared: Type) -> int:
    return 0 if isinstance(declared, ArrayType) else 1 + max(map(_depth, declared), default=0)


@lark.v_args(inline=True)
class _Reducer(lark.Transformer[Token, Any]):
    """One method a rule. Lark calls them as it reduces, so no deep tree is ever built."""

    def array(self, token: Token) -> ArrayType:
        name, _, rest = token.partition("[")
        sizes = rest.partition("]")[0].replace(" ", "")
        with located(token):
            require(name in DTYPES, f"the element type {name} is not one of {', '.join(DTYPES)}")
            is_static = re.fullmatch(r"([0-9]{1,18}(,[0-9]{1,18})*)?", sizes)
            require(is_static, f"the sizes [{sizes[:80]}] are not fixed whole numbers")
            shape = tuple(map(int, sizes.split(","))) if sizes else ()
            require(len(shape) <= MAX_RANK, f"rank {len(shape)} is over the limit of {MAX_RANK}")
            require_size(shape, f"{name}[{sizes}]")
        return ArrayType(bfloat16() if name == "bf16" else np.dtype(DTYPES[name]), shape)

    def tuple_type(self, opening: Token, *parts: Type) -> Type:
        if _depth(parts) > MAX_NESTING:
            raise LocatedError.at(opening, f"tuples nest deeper than the limit of {MAX_NESTING}")
        return parts

    def signature(self, *parts: object) -> None:
        """It repeats what the parameters and the root say."""

    def operand(self, declared: Type | None, name: Token) -> Operand:
        return Operand(name.lstrip("%"), declared, name)

    def operands(self, *operands: Operand) -> list[Operand]:
        return list(operands)

    def group(self, *tokens: Token) -> Token:
        return tokens[0].update(value="".join(tokens))

    def attribute(self, name: Token, value: Token) -> list[Token]:
        return [name, value]

    def attributes(self, *pairs: list[Token]) -> dict[str, Token]:
        found: dict[str, Token] = {}
        for name, value in pairs:
            if found.setdefault(str(name), value) is not value:
                raise LocatedError.at(name, f"the attribute {name} is given twice")
        return found

    def instruction(
        self, root: Token | None, name: Token, declared: Type, *rest: Any
    ) -> Instruction:
        token, *listed, attributes = rest
        opcode, _, literal = token.partition("(")
        operands = (*listed[0],) if listed else ()
        return Instruction(
            name.lstrip("%"),
            declared,
            opcode.strip(),
            operands,
            literal[:-1],
            attributes,
            bool(root),
            token,
        )

    def computation(self, entry: Token | None, name: Token, _: None, *rest: Any) -> Computation:
        instructions: list[Instruction] = list(rest[:-1])
        _require_distinct(instructions, "instruction")
        roots = [instruction for instruction in instructions if instruction.is_root]
        if len(roots) > 1:
            raise LocatedError.at(roots[1].token, f"{name} has a ROOT already: {roots[0].name}")
        root = (roots or instructions)[-1]
        parameters = _parameters(instructions)
        return Computation(
            name.lstrip("%"), (*instructions,), (*parameters,), root, bool(entry), name
        )

    def start(self, name: Token | None, attributes: object, *computations: Computation) -> Module:
        _require_distinct(list(computations), "computation")
        entries = [computation for computation in computations if computation.is_entry]
        if len(entries) > 1:
            raise LocatedError.at(entries[1].token, f"{entries[0].name} is the ENTRY already")
        return Module({c.name: c for c in computations}, (entries or computations)[-1])


def _require_distinct(items: list[Instruction] | list[Computation], kind: str) -> None:
    lines: dict[str, int | None] = {}
    for item in items:
        if item.name in lines:
            message = f"the {kind} {item.name} is defined on line {lines[item.name]} already"
            raise LocatedError.at(item.token, message)
        lines[item.name] = item.token.line


def _parameters(instructions: list[Instruction]) -> list[Instruction]:
    found = [instruction for instruction in instructions if instruction.opcode == "parameter"]
    numbered: dict[str, Instruction | None] = dict.fromkeys(map(str, range(len(found))))
    for parameter in found:
        number = ", ".join(operand.name for operand in parameter.operands)
        if numbered.get(number, parameter) is not None:
            message = (
                f"parameter({number}) breaks the numbering: each of 0 to {len(found) - 1}, once"
            )
            raise LocatedError.at(parameter.token, message)
        numbered[number] = parameter
    return [parameter for parameter in numbered.values() if parameter]
