"""A plan's tensors in GPU memory."""

from contextlib import ExitStack
from functools import partial

import numpy as np

from glfuse.base.errors import TooLargeForDriver
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.runtime import functions, memory
from glfuse.runtime.context import Context
from glfuse.runtime.ranges import Range, Step

_MAX_BYTES = (1 << 31) - 1  # moderngl sizes buffers with a C int
_FORMATS = {False: functions.RGBA32UI, True: functions.RGBA16F}  # by whether lanes are halves


class Buffers:
    """One buffer of constants and one of activations. `cleanup` releases what is created here.

    With `spares_memory`, the weights of a large plan share their room, and `uploads` fills it.
    """

    def __init__(
        self, context: Context, plan: Plan, keep_all: bool, spares_memory: bool, cleanup: ExitStack
    ) -> None:
        self._context, self._plan, self._cleanup = context, plan, cleanup
        self._ranges: dict[Tensor, Range] = {}
        self._arenas: dict[tuple[bool, bool], Range] = {}
        self._staging: dict[Tensor, Array] = {}
        alive = memory.lifetimes(plan)
        alive = dict.fromkeys(alive, (0, 0)) if keep_all else alive
        self.activation_bytes = self._allocate(alive, is_constant=False)
        bound = (t for dispatch in plan.dispatches for t in dispatch.shader.bindings.values())
        constants = (t for t in (*bound, *plan.graph.outputs) if t.data is not None)
        self._passing = memory.passing_weights(plan) if spares_memory else {}
        self._uploaded_for: Shader | None = None
        held = {t: (0, len(plan.dispatches)) for t in constants if t not in self._passing}
        self._allocate(held | self._passing, is_constant=True)
        for tensor in held:
            self._upload(tensor)

    def _allocate(self, alive: dict[Tensor, memory.Lifetime], is_constant: bool) -> int:
        arena = memory.place(self._plan, alive, self._context.limits.alignment)
        if arena.size > _MAX_BYTES:
            raise TooLargeForDriver(
                f"{self._context.renderer.name} cannot allocate {arena.size:,} bytes"
            )
        buffer = self._context.gl.buffer(reserve=arena.size, dynamic=True)
        self._cleanup.callback(buffer.release)
        self._context.require_sound(f"allocate {arena.size:,} bytes for")
        part = partial(Range, self._context, self._cleanup, buffer)
        for is_half, texel_format in _FORMATS.items():
            self._arenas[is_constant, is_half] = part(0, arena.size, texel_format)
        for tensor, where in arena.ranges.items():
            self._ranges[tensor] = part(*where, _FORMATS[tensor in self._plan.halves])
        return arena.size

    def _staged(self, tensor: Tensor) -> Array:
        if tensor not in self._staging:
            self._staging[tensor] = self._blank(tensor)
        return self._staging[tensor]

    def _blank(self, tensor: Tensor) -> Array:
        return tensor.layout.blank(
            np.float16 if tensor in self._plan.halves else tensor.storage.dtype
        )

    def uploads(self, shader: Shader) -> list[Step]:
        """What must precede each launch of a shader."""
        weights = [t for t in shader.kernel.objects.values() if t in self._passing]

        def upload() -> None:
            if self._uploaded_for is not shader:
                self._uploaded_for = None  # in case of an interrupt
                self._context.functions.memory_barrier(functions.BUFFER_UPDATE_BARRIER)
                for tensor in weights:
                    self._upload(tensor)
                self._uploaded_for = shader

        return [upload] if weights else []

    def _upload(self, constant: Tensor) -> None:
        assert constant.data is not None
        self._write_through(self._blank(constant), constant, constant.data)

    def write(self, tensor: Tensor, values: Array) -> None:
        self._write_through(self._staged(tensor), tensor, values)

    def _write_through(self, texels: Array, tensor: Tensor, values: Array) -> None:
        with np.errstate(over="ignore"):
            self.write_texels(tensor, tensor.layout.pack(values, texels))

    def write_texels(self, tensor: Tensor, texels: Array) -> None:
        if tensor.size:
            place = self._ranges[tensor]
            place.buffer.write(texels, place.offset)

    def read(self, tensor: Tensor) -> Array:
        return tensor.layout.unpack(self.read_texels(tensor)).reshape(tensor.shape)

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._ranges

    def read_texels(self, tensor: Tensor) -> Array:
        """As stored: (slice, pixel, lane), spare lanes included."""
        texels = self._blank(tensor)
        if tensor.size:
            self._ranges[tensor].read_into(texels)
        return texels

    def range_of(self, tensor: Tensor) -> Range:
        return self._ranges[tensor]

    def arena(self, is_constant: bool, is_half: bool) -> Range:
        """All the constants or all the activations, as texels of one size."""
        return self._arenas[is_constant, is_half]

    @property
    def longest_arena_bytes(self) -> int:
        return max(arena.size for arena in self._arenas.values())

    def copying(self, tensor: Tensor, target: "Buffers", twin: Tensor) -> Step:
        """Copies within the GPU, to a tensor of the same type."""
        old, new = self._ranges[tensor], target._ranges[twin]
        copy = self._context.gl.copy_buffer
        return partial(copy, new.buffer, old.buffer, old.size, old.offset, new.offset)
