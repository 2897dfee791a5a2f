"""Runs a command as a first-time user would, and measures its time and its memory."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

GLFUSE = (sys.executable, "-m", "glfuse")

_POLL_SECONDS = 0.02


class Usage(NamedTuple):
    status: int
    output: str
    errors: str
    seconds: float
    cpu_seconds: float  # of all its processes
    peak_bytes: int


def resident_bytes(pid: int) -> int:
    """Of a process and all its descendants. Shared libraries count once for each."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for path in lists for child in path.read_text().split()]
        return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children))
    return 0


def run_cold(command: Sequence[str | Path]) -> Usage:
    """With no shader cached."""
    cold = os.environ | {"MESA_SHADER_CACHE_DISABLE": "true"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, cpu_start, peak = time.perf_counter(), _cpu_seconds(), 0
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=cold)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        texts = output.read(), errors.read()
        return Usage(process.returncode, *texts, seconds, _cpu_seconds() - cpu_start, peak)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
