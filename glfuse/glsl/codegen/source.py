"""A finished shader: its helpers, its indentation, and the origin of each line."""

from dataclasses import dataclass
from functools import cached_property

from glfuse.glsl.library import render, sections
from glfuse.ir.code import Code, Line, identifiers
from glfuse.ir.kernel import Shader
from glfuse.ir.tensor import Tensor

_LIBRARY = "generator/library.glsl"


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
