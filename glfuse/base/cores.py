"""Sharing the machine's cores with a second process."""

import os
from contextlib import ExitStack

from threadpoolctl import ThreadpoolController


def has_spare_core() -> bool:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (cores or 1) > 1


def with_fewer_threads() -> ExitStack:
    """Halves NumPy's until it is closed. They meet at each product, so a busy core stalls all."""
    libraries, stack = ThreadpoolController().select(user_api="blas"), ExitStack()
    threads = max((library["num_threads"] for library in libraries.info()), default=1)
    stack.enter_context(libraries.limit(limits=max(threads // 2, 1)))
    return stack
