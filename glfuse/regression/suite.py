"""Checks many models, each in a process of its own, so that none can take the others down."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from glfuse.base.errors import InputError
from glfuse.base.files import BUNDLE_SUFFIXES, MODEL_SUFFIXES, is_bundle, models_under
from glfuse.checking.report import Report
from glfuse.importers import members_of

_GRACE_SECONDS = 2
_LONGEST_POLL = 2e6  # seconds; the system call takes 31 bits of milliseconds


@dataclass(frozen=True)
class Result:
    model: str
    status: int  # as the command line's
    seconds: float
    report: Report | None = None
    error: str | None = None


def expand_folders(models: Sequence[str]) -> list[str]:
    """A folder and a bundle each stand for the models in them."""
    found = []
    for model in models:
        if not Path(model).is_dir():
            found += _unbundled(model)
        elif inside := models_under(Path(model)):
            found += (name for path in inside for name in _unbundled(str(path)))
        else:
            raise InputError(
                f"{model} holds no {', '.join(MODEL_SUFFIXES)}, {' or '.join(BUNDLE_SUFFIXES)} file"
            )
    return found


def _unbundled(model: str) -> list[str]:
    members = members_of(Path(model)) if is_bundle(Path(model)) else []
    return [f"{model}:{member}" for member in members] if members[1:] else [model]


def _completed(command: Sequence[str], timeout: float) -> "subprocess.CompletedProcess[str]":
    """A late process is first asked to end, so that it can end the engine that it started."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, errors="replace"
    ) as process:
        try:
            output, errors = process.communicate(timeout=min(timeout, _LONGEST_POLL))
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def check_apart(model: str, arguments: Sequence[str], timeout: float) -> Result:
    command = [sys.executable, "-P", "-m", "glfuse", "check", "--json", *arguments, "--", model]
    start = time.monotonic()
    try:
        done = _completed(command, timeout)
        answer = json.loads(done.stdout)
    except subprocess.TimeoutExpired:
        return Result(model, InputError.exit_status, timeout, error=f"it took over {timeout:g} s")
    except json.JSONDecodeError:
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else None
        cause = cause or done.stderr.strip().rpartition("\n")[2]
        seconds = time.monotonic() - start
        return Result(model, InputError.exit_status, seconds, error=f"the check crashed: {cause}")
    report = None if "error" in answer else msgspec.convert(answer, Report, strict=False)
    return Result(model, done.returncode, time.monotonic() - start, report, answer.get("error"))
