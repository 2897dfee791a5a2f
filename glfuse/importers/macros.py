"""Keeps the macros of a shader graph's node from the nodes that are fused with it."""

import re
from collections.abc import Iterator

from glfuse.ir.code import MARKER, Code, Line, identifiers

_DIRECTIVE = re.compile(r"\s*#\s*(\w+)\s*(\w*)")
_MARKER = re.compile(rf"(\${MARKER}\s*:[^$]*\$)")
_OPENING = ("if", "ifdef", "ifndef")
_DECIDING = ("define", "undef", *_OPENING, "elif", "else", "endif")


def with_own_macros(code: Code) -> Code:
    """They end with the source, and pause at a marker, where another node's code may come in."""
    lines: list[Line] = []
    directives: list[Line] = []
    names: dict[str, None] = {}
    depth = 0
    for line in _without_continuations(code):
        if (directive := _DIRECTIVE.match(line.text)) and directive[1] in _DECIDING:
            directives.append(line)
            depth += (directive[1] in _OPENING) - (directive[1] == "endif")
            if directive[1] == "define":
                names[directive[2]] = None
        if directive or not names:
            lines.append(line)
            continue
        for piece in (
            line._replace(text=text) for text in _MARKER.split(line.text) if text.strip()
        ):
            if not _MARKER.fullmatch(piece.text):
                lines.append(piece)
                continue
            needed = identifiers((piece,))
            lines += _undefining(line, [name for name in names if name not in needed])
            lines += [piece, *_undefining(line, [name for name in names if name in needed])]
            lines += [*directives, *[line._replace(text="#endif")] * depth]
    return (*lines, *(_undefining(lines[-1], list(names)) if names else ()))


def _undefining(place: Line, names: list[str]) -> list[Line]:
    return [place._replace(text=f"#undef {name}") for name in names]


def _without_continuations(code: Code) -> Iterator[Line]:
    started: Line | None = None
    for physical in code:
        line = started._replace(text=started.text[:-1] + physical.text) if started else physical
        started = line if line.text.endswith("\\") else None
        if not started:
            yield line
    if started:
        yield started
