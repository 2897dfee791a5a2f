"""A context from a hidden GLFW window, for where there is no EGL."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from glfuse.base.errors import GLError


class HiddenWindow:
    def __init__(self) -> None:
        import glfw  # it loads a library that a headless machine has no use for

        self._glfw: Any = glfw
        self._window = None
        with warnings.catch_warnings(action="ignore"):  # GLFW's errors, which are asked for below
            if glfw.init():
                glfw.default_window_hints()
                glfw.window_hint(glfw.VISIBLE, False)
                glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 4)
                glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
                glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
                glfw.window_hint(glfw.CONTEXT_ROBUSTNESS, glfw.LOSE_CONTEXT_ON_RESET)
                self._window = glfw.create_window(1, 1, "glfuse", None, None)
                glfw.default_window_hints()  # or the caller's next window would be hidden too
        if not self._window:
            _, complaint = glfw.get_error()
            raise GLError(os.fsdecode(complaint or "no window could be made"))

    @contextmanager
    def current(self) -> Iterator[None]:
        previous = self._glfw.get_current_context()
        self._glfw.make_context_current(self._window)
        try:
            yield
        finally:
            self._glfw.make_context_current(previous)

    def load_opengl_function(self, name: str) -> int:
        return self._glfw.get_proc_address(name) or 0

    load = load_opengl_function
