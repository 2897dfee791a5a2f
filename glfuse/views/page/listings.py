"""Highlighted GLSL. Shaders repeat each other, so each distinct line is sent once."""

from itertools import groupby

from pygments.lexers.graphics import GLShaderLexer
from pygments.token import Comment, Error, Keyword, Name, Number, _TokenType

from glfuse.glsl.codegen.dispatch import generate
from glfuse.ir.code import Code
from glfuse.ir.plan import Dispatch, Plan
from glfuse.views.words import one_line

_CLASSES = (
    (Comment, "comment"),
    (Keyword.Type, "type"),
    (Keyword, "keyword"),
    (Number, "number"),
    (Error, "template"),  # the `$` of a template that is not expanded yet
)
_OPERANDS = ("value_", "input_data_", "output_data_", "read_input_data_", "write_output_data_")
_NO_ORIGIN = -1
_LONGEST_LINE = 2000


class Listings:
    def __init__(self) -> None:
        self._lexer = GLShaderLexer()
        self._line_numbers: dict[str, int] = {}
        self.lines: list[list[str]] = []  # a class and a text, in turns
        self.listings: list[list[int]] = []  # a line and its operator's index, in turns
        self.size = 0  # in the page, roughly

    def add_dispatch(self, plan: Plan, dispatch: Dispatch) -> int:
        """Without GLSL, it lists the kernel's operations."""
        if not plan.has_glsl:
            return self.add(dispatch.shader.kernel.source)
        return self.add(generate(plan, dispatch).lines)

    def add(self, code: Code) -> int:
        listing: list[int] = []
        for line in code:
            listing += self._line(line.text), line.origin.position if line.origin else _NO_ORIGIN
        self.listings.append(listing)
        self.size += 4 * len(listing)
        return len(self.listings) - 1

    def _line(self, text: str) -> int:
        if text not in self._line_numbers:
            self._line_numbers[text] = len(self.lines)
            shown = one_line(text.expandtabs(2), _LONGEST_LINE)
            tokens = self._lexer.get_tokens_unprocessed(shown)
            runs = groupby(tokens, lambda token: _class_of(*token[1:]))
            pieces = [(kind, "".join(token[2] for token in run)) for kind, run in runs]
            self.lines.append([part for piece in pieces for part in piece])
            self.size += len(str(self.lines[-1]))
        return self._line_numbers[text]


def _class_of(token: _TokenType, text: str) -> str:
    lineage = token.split()
    if Name in lineage and text.startswith(_OPERANDS):
        return "operand"
    return next((name for kind, name in _CLASSES if kind in lineage), "")
