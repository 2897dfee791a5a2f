"""The terminal. Text from a user's file is never read as markup or as control codes."""

import os
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from glfuse.base.text import printable

_PIPE_WIDTH = 80
_BRIEF_WIDTH = 100


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means a finding


def console(stderr: bool = False, pipe_width: int = _PIPE_WIDTH) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else pipe_width
    return _Console(
        stderr=stderr,
        width=width,
        color_system=None if os.environ.get("NO_COLOR") else "auto",  # else bold would remain
        markup=False,
        emoji=False,
        highlight=False,
    )


def say(text: str = "", style: str = "", stderr: bool = False) -> None:
    console(stderr).print(Text(printable(text), style), soft_wrap=True)


def say_wrapped(text: str, indent: int = 0, style: str = "") -> None:
    """A paragraph of at most 80 columns, whose further lines hang by two."""
    terminal = console()
    width = max(min(terminal.width, _PIPE_WIDTH) - indent - 2, 20)
    for number, line in enumerate(Text(printable(text)).wrap(terminal, width)):
        say(" " * (indent + 2 * bool(number)) + line.plain.rstrip(), style)


def say_paragraph(text: str, indent: int = 0, style: str = "") -> None:
    """In at most 100 columns, for a report that must fit a screen."""
    terminal = console()
    width = min(terminal.width, _BRIEF_WIDTH) if terminal.is_terminal else _BRIEF_WIDTH
    for line in Text(printable(text)).wrap(terminal, max(width - indent, 20)):
        say(" " * indent + line.plain.rstrip(), style)


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], wide: int = 0, is_brief: bool = False
) -> None:
    """Column `wide` wraps when the table is too broad; the others stay whole, on the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        is_wide = column == wide
        justify = "left" if is_wide else "right"
        table.add_column(heading, justify=justify, no_wrap=not is_wide, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    terminal = console(pipe_width=_BRIEF_WIDTH if is_brief else _PIPE_WIDTH)
    with terminal.capture() as drawn:
        terminal.print(table)
    terminal.file.write("".join(f"{line.rstrip()}\n" for line in drawn.get().splitlines()))
