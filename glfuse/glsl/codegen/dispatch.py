"""Turns a dispatch into a complete GLSL compute shader."""

import math

from glfuse.glsl.codegen.body import PARTS, Expander, body_of
from glfuse.glsl.codegen.source import Source, completed
from glfuse.glsl.library import render
from glfuse.ir.code import Code, Line, comment
from glfuse.ir.plan import Control, Dispatch, Plan
from glfuse.ir.tensor import Tensor

_TEXEL_BYTES = 16
_MAX_IMAGES = 8  # the least that OpenGL 4.3 promises


def generate(plan: Plan, dispatch: Dispatch, max_texels: float = math.inf) -> Source:
    """A tensor with more than `max_texels` is too long for a texture, and is read as storage."""
    if dispatch.control:
        return _listing(dispatch.control)
    shader, kernel = dispatch.shader, dispatch.shader.kernel
    expander = Expander(shader, plan.uniforms)
    body = tuple(map(expander.expanded, kernel.functions + _main(dispatch)))
    slots: dict[str, list[Tensor]] = {"texture": [], "image": [], "storage": []}
    declarations: list[Line] = []
    for name, tensor in shader.bindings.items():
        written = tensor in shader.outputs
        if not (written or name in expander.read):
            continue
        texels = tensor.layout.texels * max(plan.texel_bytes(tensor) // _TEXEL_BYTES, 1)
        access = "image" if plan.access.images and len(slots["image"]) < _MAX_IMAGES else "texture"
        access = "storage" if written or texels > max_texels else access
        declarations += render(
            f"{PARTS}#buffer",
            name=name,
            tensor=tensor,
            storage=tensor.storage,
            access=access,
            slot=len(slots[access]),
            pairs_lanes=plan.access.paired_lanes,
            read=name in expander.read,
            written=written,
            half=tensor in plan.halves,
            guarded=not kernel.portable,
            per_axis=plan.textures and tensor not in plan.graph.inputs,
        )
        slots[access].append(tensor)
    for name, length in kernel.shared.items():
        declarations += render(f"{PARTS}#shared", name=name, length=length)
    for name, value in expander.uniforms.items():
        declarations += render(f"{PARTS}#uniform", name=name, value=value)
    header = render(f"{PARTS}#header", workgroup=dispatch.workgroup)
    return Source(completed(header, (*declarations, *body)), *map(tuple, slots.values()))


def _listing(control: Control) -> Source:
    """The shaders that the host runs for a loop or a branch, one after the other; for reading."""
    lines = [
        line
        for name, plan, dispatch in control.named_dispatches()
        for line in (Line(comment(f" {name}: {dispatch.shader}")), *generate(plan, dispatch).lines)
    ]
    return Source(tuple(lines))


def _main(dispatch: Dispatch) -> Code:
    shader = dispatch.shader
    launched = math.prod(dispatch.groups) * math.prod(dispatch.workgroup)
    opening = render(
        f"{PARTS}#opening",
        workload=shader.workload,
        workgroup=dispatch.workgroup,
        groups=dispatch.groups,
        flat=dispatch.flat,
        ragged=launched > math.prod(shader.workload),
        shared=shader.kernel.shared,
    )
    return (*opening, *body_of(shader), Line("}"))
