"""Small helpers for messages."""

import re
from collections.abc import Sequence

# An underscore within a word, and the mark before a number, mean nothing to Markdown.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@!]|(?<![^\W_])_|_(?![^\W_])|#(?!\d)|:(?=//)|(?<=www)\.")


def printable(text: str) -> str:
    """Control and format characters become visible escapes; line breaks stay."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def markdown_text(text: str) -> str:
    """Markdown that shows the text as it is, within a line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))


def markdown_code(text: str) -> str:
    """The same as code, where a backslash escapes nothing."""
    fence = "`" + max(re.findall("`+", text), key=len, default="")
    space = " " if "`" in text else ""
    return fence + space + printable(text).replace("\n", r"\n") + space + fence


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("ch", "s")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def listed(names: Sequence[str]) -> str:
    """`a, b and c`."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def elided(text: str, length: int = 48) -> str:
    """Converters join the names of all the layers in a tensor; the start says enough."""
    return text if len(text) <= length else text[: length - 3] + "..."
