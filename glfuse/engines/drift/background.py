"""Work for the child process that goes on while glfuse does something else."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, TypeVar

from glfuse.base.cores import with_fewer_threads

Result = TypeVar("Result")

_SECONDS_TO_END = 0.05


class Background:
    """Jobs are done one at a time, in order."""

    def __init__(self) -> None:
        self._is_inside = threading.local()
        self._thread = ThreadPoolExecutor(1, initializer=self._mark)
        self._jobs: list[Future[Any]] = []
        self._fewer_threads: ExitStack | None = None

    def _mark(self) -> None:
        self._is_inside.value = True

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        self._fewer_threads = self._fewer_threads or with_fewer_threads()
        self._jobs.append(future := self._thread.submit(job))
        return future

    def finish(self) -> None:
        """So that the caller has the child to itself. A job has that already."""
        if not hasattr(self._is_inside, "value"):
            wait([job for job in self._jobs if not job.cancelled()])
            self._jobs.clear()

    def stop(self, interrupt: Callable[[], None]) -> None:
        """`interrupt` is repeated, since a job may start another child."""
        running = [job for job in reversed(self._jobs) if not job.cancel()]
        while not all(job.done() for job in running):
            interrupt()
            wait(running, _SECONDS_TO_END)
        self._jobs.clear()
        if self._fewer_threads:
            self._fewer_threads.close()
        self._fewer_threads = None
