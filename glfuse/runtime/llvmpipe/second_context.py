"""Compiles on two cores at once.

llvmpipe makes a shader's machine code at its first launch, on the calling thread, and keeps it in
the calling context. So a second context takes some launches, and runs them ever after.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, groupby

import moderngl

from glfuse.base.errors import GLError
from glfuse.base.progress import Progress
from glfuse.runtime import egl
from glfuse.runtime.compiler import compiled
from glfuse.runtime.context import Context
from glfuse.runtime.launches import Launch
from glfuse.runtime.llvmpipe.threads import ThreadPool
from glfuse.runtime.ranges import Step

_LEAST_LINES = 1000  # less compiles too soon to repay a context


class SecondContext:
    """An EGL context that shares the objects of the main one."""

    def __init__(self, main: egl.EglContext) -> None:
        self._own = egl.EglContext(main.device, shares_with=main)
        self.enter, self.leave = self._own.enter, main.enter

    @contextmanager
    def working(self, work: Callable[[], None]) -> Iterator[None]:
        """Do `work` on another thread meanwhile, unless no thread can be started."""
        errors: list[BaseException] = []

        def in_own_context() -> None:
            try:
                self.enter()
                work()
            except BaseException as error:
                errors.append(error)
            finally:
                egl.library().eglReleaseThread()

        thread = threading.Thread(target=in_own_context)
        with suppress(RuntimeError):
            thread.start()
        try:
            yield
        finally:
            if thread.ident:
                thread.join()
        if errors:
            raise errors[0]

    def close(self) -> None:
        self._own.close()


def second_context_for(
    context: Context, pool: ThreadPool, launches: Sequence[Launch], cleanup: ExitStack
) -> SecondContext | None:
    lengths = {launch.source.text: len(launch.source.lines) for launch in launches}
    pays = pool.threads > 1 and len(lengths) > 1 and sum(lengths.values()) >= _LEAST_LINES
    if not (pays and isinstance(context.native, egl.EglContext)):
        return None
    try:
        second = SecondContext(context.native)
    except GLError:
        return None
    cleanup.callback(second.close)
    return second


def record_together(
    context: Context,
    second: SecondContext,
    launches: Sequence[Launch],
    cleanup: ExitStack,
    progress: Progress,
) -> list[Step]:
    """The two work from opposite ends until they meet, so a run seldom changes contexts."""
    waiting = deque({launch.source.text: launch for launch in launches}.values())
    programs: dict[str, moderngl.ComputeShader] = {}
    theirs: set[str] = set()
    no_groups = context.gl.buffer(bytes(12))
    cleanup.callback(no_groups.release)

    def build(take: Callable[[], Launch]) -> Iterator[str]:
        for launch in _drained(take):
            program = cleanup.enter_context(compiled(context, launch.shader, launch.source))
            for bind in launch.bindings:
                bind()
            context.functions.launch_indirectly(program.glo, no_groups.glo)
            programs[launch.source.text] = program
            yield launch.source.text

    counts, ours = range(1, len(waiting) + 1), build(waiting.popleft)
    with second.working(lambda: theirs.update(build(waiting.pop))):
        try:
            for count in progress(counts, "compiling"):
                if len(programs) < count:
                    next(ours, None)
        finally:
            waiting.clear()  # so that an error or Ctrl-C stops the other thread too
    steps: list[Step] = []
    for is_theirs, run in groupby(launches, lambda launch: launch.source.text in theirs):
        inner = list(chain(*(x.steps(context, programs[x.source.text]) for x in run)))
        steps += [second.enter, *inner, second.leave] if is_theirs else inner
    return steps


def _drained(take: Callable[[], Launch]) -> Iterator[Launch]:
    with suppress(IndexError):
        while True:
            yield take()
