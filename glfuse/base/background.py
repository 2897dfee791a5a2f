"""Talks to a child process in a thread, while glfuse does something else."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, TypeVar

from glfuse.base.cores import fewer_threads

Result = TypeVar("Result")

_SECONDS_TO_END = 0.05


class Background:
    """Jobs are done one at a time, in order."""

    def __init__(self) -> None:
        self._inside = threading.local()
        self._thread: ThreadPoolExecutor | None = None
        self._until_stopped = ExitStack()
        self._jobs: list[Future[Any]] = []

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        if self._thread is None:
            self._until_stopped.enter_context(fewer_threads())
            thread = ThreadPoolExecutor(1, initializer=self._mark)
            self._thread = self._until_stopped.enter_context(thread)
        self._jobs.append(future := self._thread.submit(job))
        return future

    def _mark(self) -> None:
        self._inside.is_job = True

    def finish(self) -> None:
        """So that the caller has the child to itself. A job has that already."""
        if not hasattr(self._inside, "is_job"):
            wait(self._jobs)
            self._jobs.clear()

    def stop(self, interrupt: Callable[[], None]) -> None:
        """`interrupt` is repeated, since a job may start another child."""
        running = [job for job in reversed(self._jobs) if not job.cancel()]
        while not all(job.done() for job in running):
            interrupt()
            wait(running, _SECONDS_TO_END)
        self._jobs.clear()
        self._thread = None
        self._until_stopped.close()
