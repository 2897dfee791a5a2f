"""Finds an OpenGL 4.3 context."""

import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import moderngl

from glfuse.base.choices import BACKENDS
from glfuse.base.errors import GLError, require_one_of
from glfuse.runtime import llvmpipe
from glfuse.runtime.context import AFTER_FORK, Context

INSTALL_ADVICE = (
    "On Debian or Ubuntu, Mesa's software renderer needs neither a GPU nor a display:\n"
    "    sudo apt-get install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
)
_VERSION = 430

_contexts: dict[str, Context] = {}
_opening = threading.Lock()


def open_context(backend: str | None = None) -> Context:
    """The process's context: headless EGL if there is one, else a hidden GLFW window."""
    backend = backend or os.environ.get("GLFUSE_BACKEND") or "auto"
    require_one_of("the GL backend", backend, BACKENDS)
    if any(context.is_inherited for context in _contexts.values()):
        raise GLError(AFTER_FORK)
    complaints = []
    with _opening:
        for name in BACKENDS[1:] if backend == "auto" else (backend,):
            try:
                if name not in _contexts:
                    with llvmpipe.naming_new_threads():
                        _contexts[name] = _open_egl() if name == "egl" else _open_glfw()
                    _contexts[name].driver.prepare()
                return _contexts[name]
            except Exception as error:  # moderngl raises plain Exception
                complaints.append(f"  {name}: {error}")
    advice = INSTALL_ADVICE
    if sys.platform == "darwin":
        advice = "macOS stops at OpenGL 4.1, which has no compute shaders; use a Linux container."
    raise GLError("\n".join(["no usable OpenGL 4.3 was found:", *complaints, advice]))


def _open_egl() -> Context:
    # The unversioned names that glcontext tries first come only with the development packages.
    settings: dict[str, Any] = {"backend": "egl", "libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
    gl = moderngl.create_context(_VERSION, standalone=True, **settings)
    return Context("egl", gl, lambda: gl, llvmpipe.recognise)


def _open_glfw() -> Context:
    import glfw

    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        window = None
        if glfw.init():
            glfw.window_hint(glfw.VISIBLE, False)
            glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 4)
            glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
            glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
            window = glfw.create_window(1, 1, "glfuse", None, None)
    if not window:
        raise GLError(str(complaints[0].message) if complaints else "no window could be made")

    @contextmanager
    def activation() -> Iterator[None]:
        previous = glfw.get_current_context()
        glfw.make_context_current(window)
        try:
            yield
        finally:
            glfw.make_context_current(previous)

    class Loader:
        load = load_opengl_function = staticmethod(lambda name: glfw.get_proc_address(name) or 0)

    with activation():
        moderngl.init_context(Loader())
        gl = moderngl.get_context()
    return Context("glfw", gl, activation, llvmpipe.recognise)
