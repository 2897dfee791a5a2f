"""GLSL source as lines that remember where they came from, and the `$...$` templates in them."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from glfuse.ir.graph import Origin


class Line(NamedTuple):
    text: str
    origin: Origin | None = None
    number: int = 0  # within the node's own source


Code = tuple[Line, ...]

MARKER = "inplace_update"

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
_OPERAND = re.compile(r"\b(value_\d+\b|input_data_\d+(?=_|\b))")
_OPENING = re.compile(r"\$([A-Za-z_]\w*)\s*")
_UNSAFE_IN_COMMENT = re.compile(r"[^ -~]|[$\\]")
_SCOPING = re.compile(r"[{}()]|\b(?:float|double|u?int|bool|[biud]?vec[234]|mat[234])\s+(\w+)")
_PUNCTUATION = re.compile(r"[$\[\](),]")


def parse_code(text: str, origin: Origin | None = None) -> Code:
    """Split source into lines. Comments go, so that no later step mistakes them for code."""
    bare = _COMMENT.sub(lambda found: "\n" * found[0].count("\n") or " ", text)
    numbered = enumerate(bare.split("\n"), 1)
    return tuple(Line(line.rstrip(), origin, number) for number, line in numbered if line.strip())


def edited(code: Code, edit: Callable[[str], str]) -> Code:
    return tuple(line._replace(text=edit(line.text)) for line in code)


def braced(code: Code, opening: str = "{") -> Code:
    return (Line(opening), *code, Line("}"))


def attributed(code: Code, origin: Origin) -> Code:
    return tuple(Line(line.text, origin, line.number) for line in code)


def comment(text: str) -> str:
    """A line comment that no text can break out of."""
    return "//" + _UNSAFE_IN_COMMENT.sub("?", text)


def redeclared(code: Code) -> tuple[str, Line] | None:
    """The first local name that is declared twice in one scope, and where."""
    scopes: list[set[str]] = [set()]
    for line in code:
        for token in _SCOPING.finditer(line.text.partition("//")[0]):
            if token[0] in "{(":
                scopes.append(set())
            elif token[0] in "})":
                scopes = scopes[:-1] or scopes
            elif token[1] in scopes[-1]:
                return token[1], line
            else:
                scopes[-1].add(token[1])
    return None


def identifiers(code: Code) -> set[str]:
    return {name for line in code for name in _IDENTIFIER.findall(line.text)}


def rename_identifiers(text: str, names: Mapping[str, str]) -> str:
    return _IDENTIFIER.sub(lambda word: names.get(word[0], word[0]), text)


def rename_operands(text: str, names: Mapping[str, str]) -> str:
    """Rename `value_N` and `input_data_N`, also as the stem of `input_data_N_h`, in one sweep."""
    return _OPERAND.sub(lambda word: names.get(word[0], word[0]), text)


class Template(NamedTuple):
    """`$name$`, `$name[indices]$`, `$name[indices] = value$` or `$inplace_update:value$`."""

    name: str
    indices: tuple[str, ...] = ()
    value: str | None = None

    def __str__(self) -> str:
        if not self.indices:
            return f"${self.name}$" if self.value is None else f"${self.name}:{self.value}$"
        assignment = "" if self.value is None else f" = {self.value}"
        return f"${self.name}[{', '.join(self.indices)}]{assignment}$"


class TemplateError(ValueError):
    pass


Expander = Callable[[Template], object]


def expand(text: str, expander: Expander) -> str:
    """Replace each template in a line with `str(expander(template))`, inner ones first."""
    pieces, position = [], 0
    while (start := text.find("$", position)) >= 0:
        template, end = _read_template(text, start, expander)
        pieces += [text[position:start], str(expander(template))]
        position = end
    return "".join(pieces) + text[position:]


def templates(code: Code) -> list[Template]:
    found: list[Template] = []

    def note(template: Template) -> Template:
        found.append(template)
        return template

    for line in code:
        expand(line.text, note)
    return found


def _read_template(text: str, start: int, expander: Expander) -> tuple[Template, int]:
    opening = _OPENING.match(text, start)
    if opening is None:
        raise TemplateError("a name must follow the $ that opens a template")
    position, indices = opening.end(), []
    if text.startswith("[", position):
        while text[position] != "]":
            index, position = _read_expression(text, position + 1, ",]", expander)
            indices.append(index)
        position += 1
    rest, position = _read_expression(text, position, "$", expander)
    if not all(indices) or (rest and (rest[0] != ("=" if indices else ":") or not rest[1:])):
        raise TemplateError(f"{text[start : position + 1]} is not a template")
    return Template(opening[1], tuple(indices), rest[1:].strip() if rest else None), position + 1


def _read_expression(text: str, position: int, ends: str, expander: Expander) -> tuple[str, int]:
    """Read up to the first of `ends` outside brackets, and return where that stands."""
    pieces, depth = [], 0
    while mark := _PUNCTUATION.search(text, position):
        pieces.append(text[position : mark.start()])
        if _OPENING.match(text, mark.start()):
            inner, position = _read_template(text, mark.start(), expander)
            pieces.append(str(expander(inner)))
            continue
        if depth == 0 and mark[0] in ends:
            return "".join(pieces).strip(), mark.start()
        if mark[0] == "$":
            break
        depth += (mark[0] in "[(") - (mark[0] in "])")
        pieces.append(mark[0])
        position = mark.end()
    raise TemplateError("a template must close its brackets and its $ on the line that opens it")
