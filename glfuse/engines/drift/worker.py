"""One child process for all the models of an engine, since starting it takes longer than most."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from glfuse.base.background import Background
from glfuse.base.child import Child, Message, Writer
from glfuse.base.errors import (
    BeyondThisMachine,
    DelegateError,
    EngineUnavailable,
    NoEvidence,
    TimedOut,
)
from glfuse.base.idle_children import give_back, take_child
from glfuse.engines.drift import log, vulkan
from glfuse.engines.drift.releases import Release, installed_release
from glfuse.ir.layout import Array

_PROCESS = "glfuse.engines.drift.process"
_SET_UP_UNASKED = "GLFUSE_AUTO_SETUP"
_NO_DRIVER = (
    "ML Drift found no Vulkan driver that it can use; Mesa 22 is too old. "
    "Run `glfuse setup` to install a software one in glfuse's cache."
)
_NO_ACCELERATOR = (
    "LiteRT did not start its WebGPU accelerator, and would run the model on the CPU. "
    "Reinstall ai-edge-litert: its wheel should hold libLiteRtWebGpuAccelerator.so."
)

_numbers = count()  # of models; a child can pass from one worker to the next


class Settings(NamedTuple):
    in_fp32: bool
    seconds: float  # for each load and each run


class Handle(NamedTuple):
    child: Child
    number: int
    log: str  # of its loading


def start_child() -> None:
    """For the next worker of the installed release. Its imports take a second."""
    if (driver := next(vulkan.drivers(), None)) is not None:
        give_back(take_child(_PROCESS, 0, driver))


class Worker:
    """Starts a process on first use, and a new one after a crash."""

    def __init__(self, release: Release | None = None) -> None:
        self.release = release or installed_release()
        self.adapter = ""
        self._driver: vulkan.Environment | None = None
        self._child: Child | None = None
        self._loaded: set[int] = set()
        self.has_erred = False
        self.background = Background()

    def load(self, write_model: Writer, settings: Settings) -> Handle:
        self.background.finish()
        number = next(_numbers)
        request = {"fp32": np.array(settings.in_fp32)}
        for driver in self._candidates():
            child = self._running_child(settings.seconds, driver)
            try:
                _, text = self._ask(child, number, request, write_model)
            except BeyondThisMachine:
                raise
            except EngineUnavailable:
                child.close()
                self._child = None
                continue
            finally:
                self._driver = driver if self._child else None
            if not self.adapter:
                raise NoEvidence(_NO_ACCELERATOR)
            self._loaded.add(number)
            return Handle(child, number, text)
        raise EngineUnavailable(_NO_DRIVER)

    def _running_child(self, seconds: float, driver: vulkan.Environment) -> Child:
        if self._child is None or not self._child.is_alive:
            self._child = take_child(_PROCESS, seconds, driver, self.release.folder)
            self.adapter = log.adapter_in(self._child.whole_log()) or self.adapter
            self._loaded.clear()
        return self._child

    def holds(self, handle: Handle) -> bool:
        return handle.number in self._loaded and handle.child.is_alive

    @property
    def may_install(self) -> bool:
        """Whether the next load may begin by installing a driver."""
        return self._driver is None and os.environ.get(_SET_UP_UNASKED) == "1"

    def _candidates(self) -> Iterator[vulkan.Environment]:
        if self._driver is not None:
            yield self._driver
        yield from vulkan.drivers()
        if self.may_install:
            vulkan.install_driver(partial(print, file=sys.stderr))
            yield from list(vulkan.drivers())[-1:]

    def run(self, handle: Handle, inputs: Sequence[Array]) -> list[Array]:
        arguments = {f"arg{position}": array for position, array in enumerate(inputs)}
        answer, text = self._ask(handle.child, handle.number, arguments)
        if error := log.gpu_error_in(handle.log + text):
            raise DelegateError(f"it logs an error and leaves work undone: {error}")
        return list(answer.values())

    def forget(self, handle: Handle) -> None:
        self._loaded.discard(handle.number)

    def _ask(
        self, child: Child, number: int, request: Message, write_model: Writer | None = None
    ) -> tuple[Message, str]:
        header = {"number": np.array(number), "keep": np.array([*self._loaded], int)}
        answer: Message | DelegateError
        try:
            answer = child.ask({**header, **request}, write_model)
        except DelegateError as failure:
            answer = failure
        text = child.read_log()
        self.adapter = log.adapter_in(text) or self.adapter
        self.has_erred |= isinstance(answer, DelegateError) or bool(log.gpu_error_in(text))
        if not isinstance(answer, DelegateError):
            return answer, text
        if isinstance(answer, TimedOut) and log.shows_software_adapter(child.whole_log()):
            slow = f"this machine was too slow for ML Drift: on its software driver {answer}"
            raise BeyondThisMachine(f"{slow}. That is no fault of the model; raise --timeout")
        if log.lacks_adapter(text):
            raise EngineUnavailable(_NO_DRIVER)
        words = log.first_error_in(text)
        if words and child.is_alive:  # LiteRT's exception says only where it was raised
            raise DelegateError(f"it refuses: {words}")
        raise DelegateError(f"{answer}, after logging: {words}" if words else str(answer))

    def end_child(self) -> None:
        """The next load starts another."""
        if child := self._child:
            child.kill()

    def close(self) -> None:
        """A device that has seen an error serves no other engine."""
        self.background.stop(self.end_child)
        if self._child and self.has_erred:
            self._child.close()
        elif self._child:
            give_back(self._child)
        self._child, self.has_erred = None, False
        self._loaded.clear()
