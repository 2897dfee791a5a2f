"""Sharing the machine's cores with a second process."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_lock, _limit = threading.Lock(), ExitStack()
_users: set[object] = set()  # the limit is the whole process's, and they may end in any order


def has_spare_core() -> bool:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (cores or 1) > 1


@contextmanager
def fewer_threads() -> Iterator[None]:
    """Halves NumPy's. They meet at each product, so one busy core stalls them all."""
    user = object()
    with _lock:
        if not _users:
            libraries = ThreadpoolController().select(user_api="blas")
            threads = max((library["num_threads"] for library in libraries.info()), default=1)
            _limit.enter_context(libraries.limit(limits=max(threads // 2, 1)))
        _users.add(user)
    try:
        yield
    finally:
        with _lock:
            _users.remove(user)
            if not _users:
                _limit.close()
