"""Counts llvmpipe's compute threads, and gives each cores of its own.

llvmpipe wakes its threads for every dispatch. Linux tends to queue such short sleepers on the core
that woke them, so they take turns while the other cores idle.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_LLVMPIPE = re.compile(r"llvmpipe \(.*\b(128|256|512) bits\)")
_MOST_THREADS = 32  # llvmpipe's own limit
_THREADS = Path("/proc/self/task")
_OWN_NAME = Path("/proc/thread-self/comm")
_WORKER_NAME = b"glfuse-compute"


@dataclass(frozen=True)
class ThreadPool:
    threads: int
    lanes: int  # invocations in one of its vectors


def pool_of(renderer: str, extensions: Collection[str]) -> ThreadPool | None:
    """A wrong number of threads would only cost speed."""
    found = _LLVMPIPE.match(renderer)
    if found is None or "GL_ARB_shader_ballot" not in extensions:
        return None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("LP_NUM_THREADS", "")
    threads = min(int(asked) if asked.isdecimal() else _MOST_THREADS, cores or 1)
    return ThreadPool(max(threads, 1), int(found[1]) // 32)


@contextmanager
def naming_new_threads() -> Iterator[None]:
    """Around the opening of a context, so that `workers` can find the threads that it starts.

    A thread inherits its parent's name, and of llvmpipe's only the compute threads keep it.
    """
    name = None
    with suppress(OSError):
        name = _OWN_NAME.read_bytes().removesuffix(b"\n")
        _OWN_NAME.write_bytes(_WORKER_NAME)
    try:
        yield
    finally:
        if name is not None:
            with suppress(OSError):
                _OWN_NAME.write_bytes(name)


def workers() -> list[int]:
    found = []
    for name in _THREADS.glob("*/comm"):
        with suppress(OSError):  # a thread may end meanwhile
            if name.read_bytes().strip() == _WORKER_NAME:
                found.append(int(name.parent.name))
    return sorted(found)


def spread_workers() -> None:
    """Within the cores that they may already use. A system that refuses only runs slower."""
    threads = workers()
    if len(threads) < 2 or os.environ.get("GLFUSE_SPREAD_THREADS") == "0":
        return
    with suppress(OSError):
        cores = sorted(set().union(*map(os.sched_getaffinity, threads)))
        shares = min(len(threads), len(cores))
        for number, thread in enumerate(threads):
            os.sched_setaffinity(thread, cores[number % shares :: shares])
