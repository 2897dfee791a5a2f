"""A part of a buffer, and the three ways in which a shader can be given it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial

import moderngl

from glfuse.runtime.functions import READ_ONLY, TEXTURE0, TEXTURE_BUFFER, Functions

Step = Callable[[], object]


@dataclass(frozen=True)
class Range:
    gl: Functions
    cleanup: ExitStack  # releases its view
    buffer: moderngl.Buffer
    offset: int
    size: int
    texel_format: int

    def storage_binding(self, slot: int) -> Step:
        return partial(self.buffer.bind_to_storage_buffer, slot, self.offset, self.size)

    def texture_binding(self, unit: int) -> tuple[Step, Step]:
        return (
            partial(self.gl.active_texture, TEXTURE0 + unit),
            partial(self.gl.bind_texture, TEXTURE_BUFFER, self._view),
        )

    def image_binding(self, unit: int) -> Step:
        whole = self._view, 0, False, 0, READ_ONLY, self.texel_format
        return partial(self.gl.bind_image, unit, *whole)

    def clearing(self) -> Step:
        return partial(self.buffer.clear, self.size, self.offset)

    @cached_property
    def _view(self) -> int:
        view = self.gl.create_view(self.buffer.glo, self.texel_format, self.offset, self.size)
        self.cleanup.callback(self.gl.delete_view, view)
        return view
