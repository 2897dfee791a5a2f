"""An OpenGL context, lent to one thread at a time."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import moderngl

from glfuse.base.errors import GLError
from glfuse.ir.layout import Array
from glfuse.native.targets import Target
from glfuse.native.tiling.cache import load_choices
from glfuse.runtime.callers_context import keeping_moderngls_default, set_aside
from glfuse.runtime.driver import Driver
from glfuse.runtime.functions import CONTEXT_LOST, ERRORS, Functions, Limits

Recogniser = Callable[[str, Collection[str]], Driver | None]  # by renderer and extensions

_VERSION = 430
_STAGING_BYTES = 1 << 22


class NativeContext(Protocol):
    """From EGL or from GLFW."""

    def current(self) -> AbstractContextManager[None]: ...

    def load_opengl_function(self, name: str) -> int: ...


@dataclass(frozen=True)
class Renderer:
    name: str
    vendor: str
    version: str  # of OpenGL and of the driver
    backend: str


class Context:
    def __init__(self, backend: str, native: NativeContext, recognise: Recogniser) -> None:
        self.native = native
        self.is_lost = False
        self.shaders: dict[str, moderngl.ComputeShader] = {}  # by their source
        self.shader_users: Counter[str] = Counter()
        self._lock = threading.RLock()
        self._depth = 0
        self._abandoned: list[ExitStack] = []
        self._process = os.getpid()
        with self.current(), keeping_moderngls_default():
            loader: dict[str, Any] = {"context": native}
            gl = self.gl = moderngl.create_context(_VERSION, standalone=True, **loader)
            self.functions = Functions(native.load_opengl_function)
            self._was_reset = self.functions.reset_query(gl.version_code, gl.extensions)
            self._staging = self.functions.create_staging_buffer(_STAGING_BYTES)
            self.limits = Limits.query(self.functions)
            name, vendor, version = (gl.info[f"GL_{k}"] for k in ("RENDERER", "VENDOR", "VERSION"))
            self.renderer = Renderer(name, vendor, version, backend)
            self.driver = recognise(name, gl.extensions) or Driver()
            self.functions.take_error()  # moderngl asks for things that a core profile lacks

    def target(self) -> Target:
        """What `tuned` plans for here, with what `tune` has measured."""
        return self.driver.target(load_choices(self.renderer))

    @property
    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    @contextmanager
    def current(self) -> Iterator[None]:
        if self.is_inherited:
            raise GLError(AFTER_FORK)
        with self._lock:
            self._depth += 1
            try:
                if self._depth > 1:
                    yield
                else:
                    with set_aside(), self.native.current():
                        yield
                        while self._abandoned:
                            self._abandoned.pop().close()
            finally:
                self._depth -= 1

    def read_into(self, array: Array, buffer: moderngl.Buffer, offset: int) -> None:
        """Through a copy: a driver may move a buffer that the host reads off the GPU."""
        for start in range(0, array.nbytes, _STAGING_BYTES):
            size = min(array.nbytes - start, _STAGING_BYTES)
            address = array.ctypes.data + start
            self.functions.read_through(self._staging, buffer.glo, offset + start, size, address)
        self.require_sound("run")

    def require_sound(self, action: str) -> None:
        """OpenGL ignores a call that fails, and all calls after a reset: old numbers remain."""
        error = self.functions.take_error()
        self.is_lost = self.is_lost or error == CONTEXT_LOST or bool(self._was_reset())
        if self.is_lost:
            raise GLError(f"{self.renderer.name} {_RESET}")
        if error:
            name = ERRORS.get(error, f"error {error:#x}")
            raise GLError(f"{self.renderer.name} could not {action} the program: {name}")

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


AFTER_FORK = (
    "OpenGL does not survive a fork, and this process was forked after glfuse had opened it; "
    "start workers with multiprocessing's 'spawn' method"
)
_RESET = (
    "was reset, and has lost what was loaded on it. Drivers do that when a shader runs for "
    "seconds. Compile the model again, or take `--renderer software`"
)
