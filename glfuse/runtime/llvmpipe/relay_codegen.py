"""Writes the shader of a relay. It binds the two arenas whole, and looks up where tensors start."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glfuse.glsl.codegen.body import Expander, body_of
from glfuse.glsl.codegen.source import Source, completed
from glfuse.glsl.library import render
from glfuse.ir.code import Code, Line, braced, comment, edited, rename_identifiers
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import LANES
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Storage, Tensor
from glfuse.runtime.llvmpipe.relay_tasks import Block

_PARTS = "llvmpipe/relay.glsl"
_DEFINITION = re.compile(r"^\w+ (\w+)\(.*\) \{$")


class Region(NamedTuple):
    """An arena, seen as texels of one size."""

    is_constant: bool
    is_half: bool

    @property
    def name(self) -> str:
        return "half_" * self.is_half + ("constants" if self.is_constant else "activations")


@dataclass(frozen=True)
class RelaySource(Source):
    """Unit 0 is the schedule and block 0 the counters; the regions follow in order."""

    read: tuple[Region, ...] = ()
    written: tuple[Region, ...] = ()


def generate_relay(plan: Plan, blocks: Sequence[Block], lanes: int, max_wait: int) -> RelaySource:
    tasks = [task for block in blocks for task in block.rounds[0]]
    names = {task: f"task{number}" for number, task in enumerate(tasks)}
    functions: list[Line] = []
    read: set[Region] = set()
    for task, name in names.items():
        shader = task.dispatch.shader
        expander = _ArenaExpander(plan, shader)
        functions += map(expander.expanded, _functions(shader, name))
        read |= {_region(plan, shader.bindings[operand]) for operand in expander.read}
    written = {_region(plan, tensor) for task in tasks for tensor in task.dispatch.shader.outputs}
    declarations = [
        line
        for section, regions in (("reader", read), ("writer", written))
        for slot, region in enumerate(sorted(regions), 1)
        for line in render(
            f"{_PARTS}#{section}",
            name=region.name if section == "reader" else f"stored_{region.name}",
            slot=slot,
            half=region.is_half,
            is_image=plan.access.images,
        )
    ]
    header = render(f"{_PARTS}#header", lanes=lanes, rows=max(task.rows for task in tasks))
    main = render(f"{_PARTS}#main", blocks=blocks, names=names, lanes=lanes, max_wait=max_wait)
    lines = completed(header, (*declarations, *functions, *main))
    return RelaySource(lines, read=tuple(sorted(read)), written=tuple(sorted(written)))


def _functions(shader: Shader, name: str) -> Code:
    """A task as a function of `gid`, after its own functions under names that no other task has."""
    definitions = (_DEFINITION.match(line.text.strip()) for line in shader.kernel.functions)
    renaming = {found[1]: f"{name}_{found[1]}" for found in definitions if found}
    code = (*shader.kernel.functions, *braced(body_of(shader), f"void {name}(ivec3 gid) {{"))
    heading = Line(comment(f" {shader.label}"))
    return (heading, *edited(code, lambda text: rename_identifiers(text, renaming)))


def _region(plan: Plan, tensor: Tensor) -> Region:
    return Region(tensor.data is not None, tensor in plan.halves)


class _ArenaExpander(Expander):
    def __init__(self, plan: Plan, shader: Shader) -> None:
        super().__init__(shader, uses_uniforms=False)
        self._plan = plan

    def _index(self, name: str, place: Sequence[str]) -> str:
        row, lane = divmod(list(self._shader.bindings).index(name), LANES)
        start, layout = f"starts{row}.{'xyzw'[lane]}", self._shader.bindings[name].layout
        if len(place) == 1:
            return f"{start} + ({place[0]})"
        x, y, z = place
        return f"{start} + ({z}) * {layout.pixels} + ({y}) * {layout.width} + ({x})"

    def _reading(self, name: str, place: Sequence[str]) -> str:
        tensor = self._shader.bindings[name]
        region, function = _region(self._plan, tensor), "texelFetch"
        if self._plan.access.images:
            function = "imageLoad"
        is_bits = tensor.storage is Storage.FLOAT and not region.is_half
        cast = "uintBitsToFloat" if is_bits else tensor.storage.vector
        return f"{cast}({function}({region.name}, {self._index(name, place)}))"

    def _writing(self, name: str, place: Sequence[str], value: str) -> str:
        tensor = self._shader.bindings[name]
        region = _region(self._plan, tensor)
        if not region.is_half:
            value = f"{'floatBitsToUint' if tensor.storage is Storage.FLOAT else 'uvec4'}({value})"
        return f"write_stored_{region.name}({self._index(name, place)}, {value})"
