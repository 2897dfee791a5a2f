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
from glfuse.base.files import MODEL_SUFFIXES, is_bundle, is_model_file
from glfuse.checking.report import Report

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
    found = []
    for model in models:
        if not Path(model).is_dir():
            found.append(model)
        elif inside := [p for p in sorted(Path(model).rglob("*")) if is_model_file(p)]:
            found += map(str, inside)
        else:
            raise InputError(f"{model} holds no {' or '.join(MODEL_SUFFIXES)} file")
    return found


def bundles_in_folders(models: Sequence[str]) -> list[Path]:
    """Those that `expand_folders` passes over, and that none of the models comes from."""
    named = {Path(name) for model in models for name in (model, model.rpartition(":")[0])}
    inside = (path for model in models if Path(model).is_dir() for path in Path(model).rglob("*"))
    return sorted(set(filter(is_bundle, inside)) - named)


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
