"""An OpenGL context, lent to one thread at a time."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import moderngl

from glfuse.base.errors import GLError
from glfuse.native.targets import Target
from glfuse.native.tiling.cache import load_choices
from glfuse.runtime.driver import Driver
from glfuse.runtime.functions import Functions, Limits

Activation = Callable[[], AbstractContextManager[Any]]
Recogniser = Callable[[str, Collection[str]], Driver | None]  # by renderer and extensions


@dataclass(frozen=True)
class Renderer:
    name: str
    vendor: str
    version: str  # of OpenGL and of the driver
    backend: str


class Context:
    def __init__(
        self, backend: str, gl: moderngl.Context, activation: Activation, recognise: Recogniser
    ) -> None:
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
            self.renderer = Renderer(name, vendor, version, backend)
            self.driver = recognise(name, gl.extensions) or Driver()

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


AFTER_FORK = (
    "OpenGL does not survive a fork, and this process was forked after glfuse had opened it; "
    "start workers with multiprocessing's 'spawn' method"
)
