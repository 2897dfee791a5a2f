"""Renders the files in `shaders/`.

They are Jinja templates whose statements stand in `//%` comments, so an editor still highlights
them as GLSL. A file may be divided by `//: name` lines; `file.glsl#name` renders one section.
"""

import re
from functools import cache

import jinja2

from glfuse.base.files import bundled
from glfuse.ir.code import Code, parse_code

_HEADING = re.compile(r"^//: (\S+)\n", re.MULTILINE)


@cache
def sections(file: str) -> dict[str, str]:
    top, *rest = _HEADING.split((bundled("shaders") / file).read_text(encoding="utf-8"))
    return {"": top, **dict(zip(rest[::2], rest[1::2], strict=True))}


def _source(name: str) -> str:
    file, _, section = name.partition("#")
    return sections(file)[section]


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FunctionLoader(_source),
    line_statement_prefix="//%",
    undefined=jinja2.StrictUndefined,
)


def render(template: str, /, **values: object) -> Code:
    return parse_code(_ENVIRONMENT.get_template(template).render(values))
