"""Reads the manual: its commands, the output that it shows for them, and its links."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
USER_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
INTERNAL_PAGES = sorted(ROOT.glob("docs/internals/*.md"))
PAGES = USER_PAGES + INTERNAL_PAGES

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
_COMMAND = r"(?:glfuse |pytest|python -m |pip |adb |eval |model-explorer |(?:scripts|\.ci)/)"
# Errors below 0.0001 are rounding, which differs from one machine to another.
_NOISE = re.compile(r"\b(?:\d\.\de-(?:0[5-9]|[1-9]\d)|0\.0e\+00)\b")


class Command(NamedTuple):
    line: str
    shown: str | None = None


def blocks(page, language):
    return [text for tag, text in _BLOCK.findall(page.read_text()) if tag == language]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def commands(page):
    """Those that stand on lines of their own, in the order in which a reader types them."""
    for language, text in _BLOCK.findall(page.read_text()):
        if language == "console":
            for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                yield Command(*step.split("\n", 1))
        elif language == "sh":
            yield from (Command(line.split("  #")[0].strip()) for line in text.splitlines())
        elif language == "yaml":
            yield from (Command(line.split("  #")[0]) for line in re.findall("run: (.*)", text))
        elif language != "python":
            yield from map(Command, re.findall(rf"^(?:\$ )?({_COMMAND}.*)", text, re.M))
    yield from map(Command, re.findall(rf"^    (?:\$ )?({_COMMAND}.*)", prose(page), re.M))


def mentions(page):
    """The commands inside sentences and tables."""
    spans = (" ".join(span.split()) for span in re.findall("`([^`]+)`", prose(page)))
    return list(dict.fromkeys(span for span in spans if re.match(_COMMAND, span)))


def shows(shown, printed):
    """Whether that is what was printed. `...` stands for any text, and spacing is free."""
    parts = (_NOISE.sub("0", " ".join(part.split())) for part in shown.split("..."))
    pattern = ".*".join(map(re.escape, parts))
    return bool(re.fullmatch(pattern, _NOISE.sub("0", " ".join(printed.split()))))


def links(page):
    """Each is the file, and the anchor or an empty string."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name if name else page), anchor


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
