"""What one call of the driver needs: a shader, its bindings and its workgroups."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import moderngl

from glfuse.glsl.codegen.dispatch import generate
from glfuse.glsl.codegen.source import Source
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Size3
from glfuse.ir.plan import Dispatch, Plan
from glfuse.runtime import functions
from glfuse.runtime.buffers import Buffers
from glfuse.runtime.compiler import compiled, require_within_limits
from glfuse.runtime.context import Context
from glfuse.runtime.ranges import Step

# A barrier names how the data will be used *next*. Shaders fetch what earlier ones stored, and
# store over what earlier ones used.
_BETWEEN_LAUNCHES = (
    functions.TEXTURE_FETCH_BARRIER
    | functions.SHADER_IMAGE_ACCESS_BARRIER
    | functions.SHADER_STORAGE_BARRIER
)


class Launch(NamedTuple):
    shader: Shader  # to name in an error
    source: Source
    bindings: list[Step]
    groups: Size3

    def steps(self, context: Context, program: moderngl.ComputeShader) -> list[Step]:
        barrier = partial(context.functions.memory_barrier, _BETWEEN_LAUNCHES)
        return [*self.bindings, partial(program.run, *self.groups), barrier]

    def recorded(self, context: Context, cleanup: ExitStack) -> list[Step]:
        """Compile it; `cleanup` releases the program."""
        program = cleanup.enter_context(compiled(context, self.shader, self.source))
        return self.steps(context, program)


def launch_of(context: Context, plan: Plan, buffers: Buffers, dispatch: Dispatch) -> Launch:
    source = generate(plan, dispatch, context.limits.texture_texels)
    require_within_limits(context, plan, dispatch, source)
    bindings = buffers.uploads(dispatch.shader)
    for unit, tensor in enumerate(source.sampled):
        bindings += buffers.range_of(tensor).texture_binding(unit)
    bindings += (buffers.range_of(t).image_binding(unit) for unit, t in enumerate(source.images))
    bindings += (buffers.range_of(t).storage_binding(slot) for slot, t in enumerate(source.stored))
    return Launch(dispatch.shader, source, bindings, dispatch.groups)
