"""Finds an OpenGL 4.3 context, and lends it to one thread at a time."""

import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import moderngl

from glfuse.base.choices import BACKENDS
from glfuse.base.errors import GLError, InputError
from glfuse.ir.plan import Crew
from glfuse.runtime.functions import Functions, Limits
from glfuse.runtime.llvmpipe.threads import crew_of, naming_new_threads, spread_workers

INSTALL_ADVICE = (
    "On Debian or Ubuntu, Mesa's software renderer needs neither a GPU nor a display:\n"
    "    sudo apt-get install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
)
_VERSION = 430

Activation = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Renderer:
    name: str
    vendor: str
    version: str  # of OpenGL and of the driver
    backend: str
    crew: Crew | None = None  # of llvmpipe, which can run relays


class Context:
    def __init__(self, backend: str, gl: moderngl.Context, activation: Activation) -> None:
        self.gl = gl
        self.shaders: dict[str, moderngl.ComputeShader] = {}  # by their source
        self.shader_users: Counter[str] = Counter()
        self._activation = activation
        self._lock = threading.RLock()
        self._depth = 0
        self._abandoned: list[ExitStack] = []
        self._process = os.getpid()
        with self.current():
            loader: Any = gl.mglo._context
            self.functions = Functions(loader.load_opengl_function)
            self.limits = Limits.query(self.functions)
            name, vendor, version = (gl.info[f"GL_{k}"] for k in ("RENDERER", "VENDOR", "VERSION"))
            self.renderer = Renderer(name, vendor, version, backend, crew_of(name, gl.extensions))

    @property
    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    @contextmanager
    def current(self) -> Iterator[None]:
        if self.is_inherited:
            raise GLError(_AFTER_FORK)
        with self._lock:
            self._depth += 1
            try:
                if self._depth > 1:
                    yield
                else:
                    with self._activation():
                        yield
                        while self._abandoned:
                            self._abandoned.pop().close()
            finally:
                self._depth -= 1

    def abandon(self, cleanup: ExitStack) -> None:
        """Release GL objects now, or when the context is next free.

        The collector calls this on any thread, even one that the context's holder is waiting for.
        """
        if self.is_inherited:
            return
        self._abandoned.append(cleanup)
        if self._lock.acquire(blocking=False):
            try:
                with self.current():
                    pass
            finally:
                self._lock.release()


_AFTER_FORK = (
    "OpenGL does not survive a fork, and this process was forked after glfuse had opened it; "
    "start workers with multiprocessing's 'spawn' method"
)
_contexts: dict[str, Context] = {}
_opening = threading.Lock()


def open_context(backend: str | None = None) -> Context:
    """The process's context: headless EGL if there is one, else a hidden GLFW window."""
    backend = backend or os.environ.get("GLFUSE_BACKEND") or "auto"
    if backend not in BACKENDS:
        raise InputError(f"the GL backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    if any(context.is_inherited for context in _contexts.values()):
        raise GLError(_AFTER_FORK)
    complaints = []
    with _opening:
        for name in BACKENDS[1:] if backend == "auto" else (backend,):
            try:
                if name not in _contexts:
                    with naming_new_threads():
                        _contexts[name] = _open_egl() if name == "egl" else _open_glfw()
                    if _contexts[name].renderer.crew:
                        spread_workers()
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
    return Context("egl", gl, lambda: gl)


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
    return Context("glfw", gl, activation)
