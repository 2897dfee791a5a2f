"""A finished shader: its helpers, its indentation, and the origin of each line."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from glfuse.glsl.library import render, sections
from glfuse.ir.code import Code, Line, identifiers
from glfuse.ir.kernel import Shader
from glfuse.ir.tensor import Tensor

_LIBRARY = "generator/library.glsl"
_CALL = re.compile(r"\b(\w+)\(")


@dataclass(frozen=True)
class Source:
    """A shader, and the tensors for its texture units, image units and storage blocks."""

    lines: Code
    sampled: tuple[Tensor, ...] = ()
    images: tuple[Tensor, ...] = ()
    stored: tuple[Tensor, ...] = ()

    @cached_property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


def completed(header: Code, code: Code) -> Code:
    return indented(header + _helpers(code) + code)


def _helpers(code: Code) -> Code:
    """The library's functions that some code needs, in the library's order."""
    named, helpers = identifiers(code), []
    for name in reversed(sections(_LIBRARY)):
        if name in named:
            helpers.append(render(f"{_LIBRARY}#{name}"))
            named |= identifiers(helpers[-1])
    if "to_half" in named:
        helpers.append(render("generator/half.glsl"))
    return tuple(line for helper in reversed(helpers) for line in helper)


def inlined_length(code: Code) -> int:
    """The lines of some code, once a compiler has put each helper in the place of its call."""
    return len(code) + sum(map(_helper_length, _called_helpers(code)))


def _called_helpers(code: Code) -> list[str]:
    helpers = sections(_LIBRARY)
    return [name for line in code for name in _CALL.findall(line.text) if name in helpers]


@cache
def _helper_length(name: str) -> int:
    code = render(f"{_LIBRARY}#{name}")
    called = _called_helpers(code)
    others = sum(_helper_length(other) for other in called if other != name)
    overloads = called.count(name)
    return (len(code) + others) // overloads


def describe_line(shader: Shader, line: Line, complaint: str) -> str:
    """An error message that names the node and the line that a complaint is about."""
    place = f"{line.origin}, line {line.number}" if line.origin and line.number else shader
    return f"the shader of {place} does not compile: {complaint}\n    {line.text.strip()}"


def indented(code: Code) -> Code:
    lines, depth = [], 0
    for line in code:
        text = line.text.strip()
        if text not in ("", ";"):
            level = min(max(depth - text.startswith("}"), 0), 16)
            lines.append(line._replace(text="  " * level + text))
            bare = text.partition("//")[0]
            depth += bare.count("{") - bare.count("}")
    return tuple(lines)
