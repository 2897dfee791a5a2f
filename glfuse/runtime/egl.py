"""Headless contexts from EGL. moderngl's own cannot ask to be told when the GPU is reset."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import Any

from glfuse.base.errors import GLError

OPENGL_API = 0x30A2
_PLATFORM_DEVICE = 0x313F
_END = 0x3038
# Pairs of a name and a value.
_ANY_OPENGL_CONFIG = (0x3033, 0, 0x3040, 0x8)
_VERSION_4_3_CORE = (0x3098, 4, 0x30FB, 3, 0x30FD, 1)
_LOSE_CONTEXT_ON_RESET = (0x31BD, 0x31BF)
_MOST_DEVICES = 64

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "eglGetProcAddress": (c_void_p, c_char_p),
    "eglInitialize": (c_uint, c_void_p, c_void_p, c_void_p),
    "eglChooseConfig": (c_uint, c_void_p, c_void_p, c_void_p, c_int, c_void_p),
    "eglCreateContext": (c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "eglDestroyContext": (c_uint, c_void_p, c_void_p),
    "eglMakeCurrent": (c_uint, c_void_p, c_void_p, c_void_p, c_void_p),
    "eglGetCurrentContext": (c_void_p,),
    "eglGetCurrentDisplay": (c_void_p,),
    "eglGetCurrentSurface": (c_void_p, c_int),
}


@cache
def library() -> ctypes.CDLL:
    egl = ctypes.CDLL("libEGL.so.1")
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(egl, name)
        function.restype, function.argtypes = result, arguments
    return egl


def address_of(name: str) -> int:
    return library().eglGetProcAddress(name.encode()) or 0


def _extension(name: str, *signature: Any) -> Any:
    if not (address := address_of(name)):
        raise GLError(f"EGL has no {name}")
    return CFUNCTYPE(*signature)(address)


def _require(succeeded: object, action: str) -> None:
    if not succeeded:
        raise GLError(f"EGL could not {action} (error {library().eglGetError():#x})")


def _terminated(*attributes: int) -> "ctypes.Array[c_int]":
    return (c_int * (len(attributes) + 1))(*attributes, _END)


def devices() -> list[int]:
    """GPUs and software renderers, in EGL's order."""
    query = _extension("eglQueryDevicesEXT", c_uint, c_int, c_void_p, POINTER(c_int))
    found, count = (c_void_p * _MOST_DEVICES)(), c_int()
    _require(query(_MOST_DEVICES, found, count) and count.value, "find a device")
    return [device for device in found[: count.value] if device]


class EglContext:
    def __init__(self, device: int, shares_with: "EglContext | None" = None) -> None:
        egl, config, count = library(), c_void_p(), c_int()
        display_of = _extension("eglGetPlatformDisplayEXT", c_void_p, c_uint, c_void_p, c_void_p)
        self.device = device
        self._display = display_of(_PLATFORM_DEVICE, device, None)
        _require(egl.eglInitialize(self._display, None, None), "start the device")
        wanted = _terminated(*_ANY_OPENGL_CONFIG)
        egl.eglChooseConfig(self._display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
        _require(count.value and egl.eglBindAPI(OPENGL_API), "find desktop OpenGL on the device")
        partner = shares_with._handle if shares_with else None

        def create(*attributes: int) -> int | None:
            listed = _terminated(*_VERSION_4_3_CORE, *attributes)
            return egl.eglCreateContext(self._display, config, partner, listed) or None

        self._handle: int | None = create(*_LOSE_CONTEXT_ON_RESET) or create()
        _require(self._handle, "make an OpenGL 4.3 context on the device")

    def enter(self) -> None:
        egl = library()
        egl.eglBindAPI(OPENGL_API)  # each thread has its own
        _require(egl.eglMakeCurrent(self._display, None, None, self._handle), "change contexts")

    @contextmanager
    def current(self) -> Iterator[None]:
        self.enter()
        try:
            yield
        finally:
            library().eglMakeCurrent(self._display, None, None, None)

    def close(self) -> None:
        library().eglDestroyContext(self._display, self._handle)

    load = load_opengl_function = staticmethod(address_of)  # what moderngl asks of a loader
