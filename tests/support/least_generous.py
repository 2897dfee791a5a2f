"""Turns any driver into the least generous one that the OpenGL 4.3 specification allows.

Division multiplies by a reciprocal, halves are truncated, functions err as far as they may, memory
that nothing wrote holds NaNs, and every limit is at its minimum. `pytest --least-generous` runs
any test in this way.
"""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import jinja2
import moderngl
import numpy as np

from glfuse.runtime.buffers import Buffers
from glfuse.runtime.driver import Driver
from glfuse.runtime.functions import Limits

LEAST_LIMITS = Limits(
    texture_units=16,
    storage_blocks=8,
    storage_block_bytes=1 << 24,
    texture_texels=1 << 16,
    shared_bytes=1 << 15,
    invocations=1024,
    workgroup=(1024, 1024, 64),
    groups=(65535, 65535, 65535),
    alignment=256,
)
_FUNCTIONS = {
    *("exp", "exp2", "log", "log2", "pow", "sqrt", "inversesqrt", "tanh"),
    *("sin", "cos", "tan", "atan", "packHalf2x16", "texelFetch"),
}
_OPERATORS = {"/": "worst_quotient", "%": "worst_remainder"}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?\w*"
_LONG_OPERATOR = r"\+\+|--|&&|\|\||(?:<<|>>)=?|[-+*/%<>=!&|^]="
_TOKEN = re.compile(rf"^#.*\n|{_NUMBER}|\w+|{_LONG_OPERATOR}|\n|\S", re.MULTILINE)
_CLOSING = {"(": ")", "[": "]"}
_PREFIXES = ("-", "+", "~", "!")


def impose(context, patch):
    """Until `patch` is undone."""
    compile_text, allocate = moderngl.Context.compute_shader, Buffers._allocate

    def poisoning(buffers, alive, is_constant):
        size = allocate(buffers, alive, is_constant)
        buffers.arena(is_constant, False).buffer.write(np.full(size, 0xFF, np.uint8))
        return size

    patch.setattr(
        moderngl.Context, "compute_shader", lambda gl, text: compile_text(gl, worsened(text))
    )
    patch.setattr(Buffers, "_allocate", poisoning)
    patch.setattr(context, "limits", LEAST_LIMITS)
    patch.setattr(context, "driver", Driver())
    patch.setattr(context, "shaders", {})
    patch.setattr(context, "shader_users", type(context.shader_users)())
    patch.setattr(context, "renderer", replace(context.renderer, name="the least generous driver"))


def worsened(text):
    """Line numbers stay as they are."""
    version, _, body = re.sub(r"//.*", "", text).partition("\n")
    for block in re.findall(r"(\w+)\[\]; };", body):
        body = re.sub(rf"\b{block}\[i\]", f"{block}[worst_index(i, {block}.length())]", body)
    body = " ".join(_rewritten(iter(_TOKEN.findall(body))))
    return f"{version}\n{_definitions_for(body)} {body}\n"


def _definitions_for(code):
    named, needed = set(re.findall(r"worst_\w+", code)), []
    for definition in reversed(_definitions()):
        defined, *called = re.findall(r"worst_\w+", definition)
        if defined in named:
            named.update(called)
            needed.append(definition)
    return " ".join(reversed(needed))


@cache
def _definitions():
    template = Path(__file__).with_suffix(".glsl").read_text()
    text = re.sub(r"//.*", "", jinja2.Template(template, line_statement_prefix="//%").render())
    return [" ".join(found.split()) for found in re.findall(r"\w+ worst_\w+\([^}]*}", text)]


def _rewritten(tokens, closing=None):
    """Up to the closing bracket. Each operand, with its calls and indices, becomes one item."""
    items = []
    for token in tokens:
        if token == closing:
            break
        if token in _CLOSING:
            token += " ".join(_rewritten(tokens, _CLOSING[token])) + _CLOSING[token]
        elif token == ".":
            token += next(tokens)
        elif token in _FUNCTIONS:
            token = f"worst_{token}"
        is_suffix = token[0] in "([" or token in ("++", "--") or re.match(r"\.[a-z]", token)
        before, last = ("", "", *items[-2:])[-2:]
        follows_prefix = last in _PREFIXES and not _is_operand(before)
        if follows_prefix or (is_suffix and _is_operand(last)):
            items[-1] += token
        else:
            items.append(token)
    return _with_calls(items)


def _is_operand(item):
    is_keyword = re.match(r"(return|else|do|if|for|while)\b", item)
    return not is_keyword and not item.startswith("#") and re.search(r"\w", item)


def _with_calls(items):
    """Products and quotients are taken from the left."""
    done, rest = [], iter(items)
    for item in rest:
        if item == "*":
            done[-1] += f" * {next(rest)}"
        elif item in _OPERATORS:
            done[-1] = f"{_OPERATORS[item]}({done[-1]}, {next(rest)})"
        elif item == "/=":
            divisor = " ".join(_with_calls(iter(lambda: next(rest), ";")))
            done[-1] += f" = worst_quotient({done[-1]}, {divisor});"
        else:
            done.append(item)
    return done
