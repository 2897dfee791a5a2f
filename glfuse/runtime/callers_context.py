"""Keeps glfuse out of the way of a program that uses OpenGL itself."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import c_ulong, c_void_p
from functools import cache
from typing import Any

import moderngl

from glfuse.runtime import egl

_EGL_DRAW, _EGL_READ = 0x3059, 0x305A


@contextmanager
def set_aside() -> Iterator[None]:
    """Releases the thread's current context, and makes it current again afterwards.

    While one of GLX is current, EGL refuses to make its own current, and the other way round.
    """
    with ExitStack() as restoring:
        if library := _egl():
            _release_egl(library, restoring)
        if library := _glx():
            _release_glx(library, restoring)
        yield


@contextmanager
def keeping_moderngls_default() -> Iterator[None]:
    """`moderngl.get_context` returns the context that was made last, which must not be ours."""
    store: Any = moderngl._store  # type: ignore[attr-defined]
    default = store.default_context
    try:
        yield
    finally:
        store.default_context = default


def _release_egl(library: ctypes.CDLL, restoring: ExitStack) -> None:
    api = library.eglQueryAPI()
    if context := library.eglGetCurrentContext():
        display = library.eglGetCurrentDisplay()
        surfaces = map(library.eglGetCurrentSurface, (_EGL_DRAW, _EGL_READ))
        restoring.callback(library.eglMakeCurrent, display, *surfaces, context)
        library.eglMakeCurrent(display, None, None, None)
    restoring.callback(library.eglBindAPI, api)


def _release_glx(library: ctypes.CDLL, restoring: ExitStack) -> None:
    if context := library.glXGetCurrentContext():
        display = library.glXGetCurrentDisplay()
        drawables = library.glXGetCurrentDrawable(), library.glXGetCurrentReadDrawable()
        restoring.callback(library.glXMakeContextCurrent, display, *drawables, context)
        library.glXMakeContextCurrent(display, 0, 0, None)


@cache
def _egl() -> ctypes.CDLL | None:
    with suppress(OSError):
        return egl.library()
    return None


@cache
def _glx() -> ctypes.CDLL | None:
    try:
        glx = ctypes.CDLL("libGL.so.1")
    except OSError:
        return None
    glx.glXGetCurrentContext.restype = glx.glXGetCurrentDisplay.restype = c_void_p
    glx.glXGetCurrentDrawable.restype = glx.glXGetCurrentReadDrawable.restype = c_ulong
    glx.glXMakeContextCurrent.argtypes = c_void_p, c_ulong, c_ulong, c_void_p
    return glx
