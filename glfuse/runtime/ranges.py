"""A part of a buffer, and the three ways in which a shader can be given it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import moderngl

from glfuse.ir.layout import Array
from glfuse.runtime.context import Context
from glfuse.runtime.functions import READ_ONLY, TEXTURE0, TEXTURE_BUFFER

Step = Callable[[], object]


@dataclass(frozen=True)
class Range:
    context: Context
    cleanup: ExitStack  # releases its view
    buffer: moderngl.Buffer
    offset: int
    size: int
    texel_format: int

    @classmethod
    def holding(
        cls, context: Context, cleanup: ExitStack, values: Array, texel_format: int
    ) -> Self:
        """The whole of a new buffer."""
        buffer = context.gl.buffer(values, dynamic=True)
        cleanup.callback(buffer.release)
        return cls(context, cleanup, buffer, 0, buffer.size, texel_format)

    def read_into(self, array: Array) -> None:
        """Fills a contiguous array from the start of the range."""
        self.context.read_into(array, self.buffer, self.offset)

    def storage_binding(self, slot: int) -> Step:
        return partial(self.buffer.bind_to_storage_buffer, slot, self.offset, self.size)

    def texture_binding(self, unit: int) -> tuple[Step, Step]:
        return (
            partial(self.context.functions.active_texture, TEXTURE0 + unit),
            partial(self.context.functions.bind_texture, TEXTURE_BUFFER, self._view),
        )

    def image_binding(self, unit: int) -> Step:
        whole = self._view, 0, False, 0, READ_ONLY, self.texel_format
        return partial(self.context.functions.bind_image, unit, *whole)

    def clearing(self) -> Step:
        return partial(self.buffer.clear, self.size, self.offset)

    @cached_property
    def _view(self) -> int:
        gl = self.context.functions
        view = gl.create_view(self.buffer.glo, self.texel_format, self.offset, self.size)
        self.cleanup.callback(gl.delete_view, view)
        return view
