"""Finds an OpenGL 4.3 context: the first that works, of those that the user's choice allows."""

import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from glfuse.base.choices import ANY_GL, BACKENDS, GLChoice
from glfuse.base.errors import GLError, require_one_of
from glfuse.runtime import egl, llvmpipe
from glfuse.runtime.callers_context import set_aside
from glfuse.runtime.context import AFTER_FORK, Context, NativeContext, Renderer
from glfuse.runtime.probe import require_working
from glfuse.runtime.window import HiddenWindow

INSTALL_ADVICE = (
    "On Debian or Ubuntu, Mesa's software renderer needs neither a GPU nor a display:\n"
    "    sudo apt-get install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
)


@dataclass(frozen=True)
class Candidate:
    """An EGL device or the hidden window, and what came of opening it."""

    backend: str
    number: int | None  # among EGL's devices
    renderer: Renderer | None = None
    context: Context | None = None
    complaint: str = ""

    @property
    def place(self) -> str:
        return self.backend if self.number is None else f"{self.backend} {self.number}"

    def __str__(self) -> str:
        parts = self.place, self.renderer.name if self.renderer else "", self.complaint
        return ": ".join(filter(None, parts))

    def is_called(self, name: str) -> bool:
        if self.context is None:
            return False
        if name.isdecimal():
            return int(name) == self.number
        kind = "software" if self.context.driver.is_software else "hardware"
        renderer = self.context.renderer
        return name.lower() == kind or name.lower() in f"{renderer.vendor} {renderer.name}".lower()


_opened: dict[tuple[str, int | None], Candidate] = {}
_opening = threading.Lock()


def open_context(choice: GLChoice = ANY_GL) -> Context:
    """EGL's devices are tried in their order, and then a hidden GLFW window."""
    name = choice.completed().renderer or ""
    tried = []
    for candidate in candidates(choice):
        if candidate.context and candidate.is_called(name):
            return candidate.context
        tried.append(candidate)
    listed = [f"  {candidate}" for candidate in tried]
    if any(candidate.context for candidate in tried):
        raise GLError("\n".join([f"no usable renderer is called {name!r}; there are:", *listed]))
    advice = INSTALL_ADVICE
    if sys.platform == "darwin":
        advice = "macOS stops at OpenGL 4.1, which has no compute shaders; use a Linux container."
    raise GLError("\n".join(["no usable OpenGL 4.3 was found:", *listed, advice]))


def candidates(choice: GLChoice = ANY_GL) -> Iterator[Candidate]:
    """Each is opened when it is first asked for, and kept for the process."""
    backend = choice.completed().backend or "auto"
    require_one_of("the GL backend", backend, BACKENDS)
    if any(opened.context and opened.context.is_inherited for opened in list(_opened.values())):
        raise GLError(AFTER_FORK)
    if backend != "glfw":
        try:
            devices = egl.devices()
        except (GLError, OSError) as error:
            devices = []
            yield Candidate("egl", None, complaint=str(error))
        for number, device in enumerate(devices):
            yield _candidate("egl", number, partial(egl.EglContext, device))
    if backend != "egl":
        yield _candidate("glfw", None, HiddenWindow)


def _candidate(backend: str, number: int | None, make: Callable[[], NativeContext]) -> Candidate:
    with _opening:
        known = _opened.get((backend, number))
        if known is None or (known.context and known.context.is_lost):
            known = _opened[backend, number] = _tried(backend, number, make)
        return known


def _tried(backend: str, number: int | None, make: Callable[[], NativeContext]) -> Candidate:
    renderer = None
    try:
        with set_aside(), llvmpipe.naming_new_threads():
            context = Context(backend, make(), llvmpipe.recognise)
        renderer = context.renderer
        require_working(context)
    except Exception as error:  # moderngl raises plain Exception
        return Candidate(backend, number, renderer, complaint=str(error))
    context.driver.prepare()
    return Candidate(backend, number, renderer, context)
