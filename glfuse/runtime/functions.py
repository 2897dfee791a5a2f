"""The few OpenGL calls that moderngl lacks: texture buffers, images, resets and some limits."""

import ctypes
from collections.abc import Callable, Collection
from ctypes import POINTER, c_int, c_ssize_t, c_ubyte, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

from glfuse.ir.layout import Size3

TEXTURE0 = 0x84C0
TEXTURE_BUFFER = 0x8C2A
RGBA32UI = 0x8D70
RGBA32I = 0x8D82
RGBA16F = 0x881A
DISPATCH_INDIRECT_BUFFER = 0x90EE
READ_ONLY = 0x88B8
TEXTURE_FETCH_BARRIER = 0x0008
SHADER_IMAGE_ACCESS_BARRIER = 0x0020
BUFFER_UPDATE_BARRIER = 0x0200
SHADER_STORAGE_BARRIER = 0x2000
CONTEXT_LOST = 0x0507
ERRORS = {
    0x0500: "GL_INVALID_ENUM",
    0x0501: "GL_INVALID_VALUE",
    0x0502: "GL_INVALID_OPERATION",
    0x0505: "GL_OUT_OF_MEMORY",
}
_COPY_READ_BUFFER = 0x8F36
_COPY_WRITE_BUFFER = 0x8F37
_STREAM_READ = 0x88E1


class Functions:
    def __init__(self, load: Callable[[str], int]) -> None:
        def function(name: str, *arguments: Any) -> Callable[..., None]:
            return ctypes.CFUNCTYPE(None, *arguments)(load(name))

        self._load = load
        self.take_error: Callable[[], int] = ctypes.CFUNCTYPE(c_uint)(load("glGetError"))
        self.active_texture = function("glActiveTexture", c_uint)
        self.bind_texture = function("glBindTexture", c_uint, c_uint)
        image_binding = c_uint, c_uint, c_int, c_ubyte, c_int, c_uint, c_uint
        self.bind_image = function("glBindImageTexture", *image_binding)
        self.memory_barrier = function("glMemoryBarrier", c_uint)
        self._use_program = function("glUseProgram", c_uint)
        self._bind_buffer = function("glBindBuffer", c_uint, c_uint)
        self._launch = function("glDispatchComputeIndirect", c_ssize_t)
        self._generate = function("glGenTextures", c_int, POINTER(c_uint))
        self._delete = function("glDeleteTextures", c_int, POINTER(c_uint))
        self._view = function("glTexBufferRange", c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t)
        self._generate_buffers = function("glGenBuffers", c_int, POINTER(c_uint))
        self._reserve = function("glBufferData", c_uint, c_ssize_t, c_void_p, c_uint)
        self._copy = function("glCopyBufferSubData", c_uint, c_uint, *[c_ssize_t] * 3)
        self._read = function("glGetBufferSubData", c_uint, c_ssize_t, c_ssize_t, c_void_p)
        self._get = function("glGetInteger64v", c_uint, POINTER(c_uint64))
        self._get_indexed = function("glGetIntegeri_v", c_uint, c_uint, POINTER(c_int))

    def reset_query(self, version: int, extensions: Collection[str]) -> Callable[[], int]:
        """A function that says whether the GPU was reset, as far as this driver tells."""
        name = "glGetGraphicsResetStatus"
        if version >= 450 or "GL_KHR_robustness" in extensions:
            return ctypes.CFUNCTYPE(c_uint)(self._load(name))
        if "GL_ARB_robustness" in extensions:
            return ctypes.CFUNCTYPE(c_uint)(self._load(f"{name}ARB"))
        return lambda: 0

    def create_staging_buffer(self, size: int) -> int:
        """One that the driver keeps where the host can read it."""
        name = c_uint()
        self._generate_buffers(1, name)
        self._bind_buffer(_COPY_WRITE_BUFFER, name.value)
        self._reserve(_COPY_WRITE_BUFFER, size, None, _STREAM_READ)
        return name.value

    def read_through(self, staging: int, buffer: int, offset: int, size: int, address: int) -> None:
        self._bind_buffer(_COPY_READ_BUFFER, buffer)
        self._bind_buffer(_COPY_WRITE_BUFFER, staging)
        self._copy(_COPY_READ_BUFFER, _COPY_WRITE_BUFFER, offset, 0, size)
        self._read(_COPY_WRITE_BUFFER, 0, size, address)

    def launch_indirectly(self, program: int, groups: int) -> None:
        """Unlike moderngl's, this call lets other Python threads run meanwhile."""
        self._use_program(program)
        self._bind_buffer(DISPATCH_INDIRECT_BUFFER, groups)
        self._launch(0)

    def create_view(self, buffer: int, texel_format: int, offset: int, size: int) -> int:
        """A texture that reads a range of a buffer."""
        name = c_uint()
        self._generate(1, name)
        self.bind_texture(TEXTURE_BUFFER, name.value)
        self._view(TEXTURE_BUFFER, texel_format, buffer, offset, size)
        return name.value

    def delete_view(self, name: int) -> None:
        self._delete(1, c_uint(name))

    def integer(self, name: int) -> int:
        value = c_uint64()
        self._get(name, value)
        return value.value

    def size3(self, name: int) -> Size3:
        x, y, z = sizes = c_int(), c_int(), c_int()
        for axis, size in enumerate(sizes):
            self._get_indexed(name, axis, size)
        return x.value, y.value, z.value


@dataclass(frozen=True)
class Limits:
    texture_units: int
    storage_blocks: int
    storage_block_bytes: int
    texture_texels: int
    shared_bytes: int
    invocations: int
    workgroup: Size3
    groups: Size3
    alignment: int  # of a range, whether it is bound as storage or viewed as a texture

    @classmethod
    def query(cls, gl: Functions) -> "Limits":
        return cls(
            texture_units=gl.integer(0x91BC),
            storage_blocks=gl.integer(0x90DB),
            storage_block_bytes=gl.integer(0x90DE),
            texture_texels=gl.integer(0x8C2B),
            shared_bytes=gl.integer(0x8262),
            invocations=gl.integer(0x90EB),
            workgroup=gl.size3(0x91BF),
            groups=gl.size3(0x91BE),
            alignment=max(gl.integer(0x90DF), gl.integer(0x919F), 64),
        )
