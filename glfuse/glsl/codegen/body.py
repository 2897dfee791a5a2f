"""What one invocation of a kernel does, with its templates turned into GLSL."""

from collections.abc import Sequence
from itertools import zip_longest

from glfuse.base.errors import ShaderError
from glfuse.glsl.codegen.source import describe_line
from glfuse.glsl.library import render
from glfuse.ir.code import MARKER, Code, Line, Template, TemplateError, expand
from glfuse.ir.kernel import Shader, Structure, load_line
from glfuse.ir.literals import parameter_literal

PARTS = "generator/shader.glsl"
_MOST_UNIFORMS = 128  # OpenGL promises 512 components; any further parameter is a literal


def body_of(shader: Shader) -> Code:
    """The kernel's source, between the loads and the stores that it leaves to the generator."""
    kernel = shader.kernel
    loaded = shader.inputs if kernel.input is Structure.AUTO else ()
    # In a portable kernel, whatever is loaded or fused in has the output's type.
    operands = [shader.output] * len(shader.inputs) if kernel.portable else shader.inputs
    holders = zip_longest(shader.outputs, operands)
    values = [(output or operand).storage.vector for output, operand in holders]
    stores = len(shader.outputs) if kernel.output is Structure.AUTO else 0
    return (
        *render(f"{PARTS}#values", values=values),
        *(load_line(position, position) for position in range(len(loaded))),
        *kernel.source,
        *render(f"{PARTS}#closing", stores=stores, shared=kernel.shared, workload=shader.workload),
    )


class Expander:
    """Replaces templates with literals and calls, and notes which buffers are read."""

    def __init__(self, shader: Shader, uses_uniforms: bool) -> None:
        self._shader = shader
        self._room = _MOST_UNIFORMS if uses_uniforms else 0
        self.uniforms: dict[str, str] = {}
        self.read: set[str] = set()

    def expanded(self, line: Line) -> Line:
        try:
            return line._replace(text=expand(line.text, self._replacement))
        except TemplateError as error:
            raise ShaderError(describe_line(self._shader, line, str(error))) from None

    def _replacement(self, template: Template) -> str:
        name, indices, value = template
        shader = self._shader
        if not indices:
            if name == MARKER:
                return ""
            parameter = shader.parameter(name)
            if parameter is None and name not in shader.kernel.shared:
                raise TemplateError(f"there is no parameter {name!r}")
            if isinstance(parameter, float) and len(self.uniforms) < self._room:
                self.uniforms[f"u_{name}"] = parameter_literal(parameter)
                return f"u_{name}"
            return name if parameter is None else parameter_literal(parameter)
        if name not in shader.bindings and name not in shader.kernel.shared:
            raise TemplateError(f"there is no object {name!r}")
        if len(indices) > (3 if name in shader.bindings else 1):
            raise TemplateError(f"{template} has too many indices")
        place = (*indices, "0") if len(indices) == 2 else indices
        if value is None:
            self.read.add(name)
            return self._reading(name, place)
        if name in shader.bindings and shader.bindings[name] not in shader.outputs:
            raise TemplateError(f"{name} can only be read")
        return self._writing(name, place, value)

    def _reading(self, name: str, place: Sequence[str]) -> str:
        return f"read_{name}({', '.join(place)})"

    def _writing(self, name: str, place: Sequence[str], value: str) -> str:
        return f"write_{name}({', '.join(place)}, {value})"
