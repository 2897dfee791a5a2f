"""Downloads a wheel through whichever package index the user has configured. It installs none."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

INDEX_ADVICE = "Check the network and the package index (PIP_INDEX_URL or UV_DEFAULT_INDEX)."


class NoWheel(Exception):
    """Its message is all that pip printed."""

    @property
    def last_words(self) -> str:
        """The last retry's warning, just above the errors, is what names a network fault."""
        return "".join(f"  {line}\n" for line in str(self).strip().splitlines()[-4:])


def download_wheel(requirement: str, scratch: Path, tags: Sequence[str] = ()) -> Path:
    """Into an empty folder. Without `tags`, it is the wheel for this Python on this machine."""
    # A file keeps the passwords in index addresses out of the process list.
    requirements = scratch / "requirements.txt"
    requirements.write_text("\n".join([*_uv_extra_sources(), requirement]), encoding="utf-8")
    command = [sys.executable, "-P", "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += ["--no-input", "--no-color", "--disable-pip-version-check", *tags]
    command += [f"--requirement={requirements}", f"--dest={scratch}"]
    pip = subprocess.run(
        command,
        env=_pip_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if pip.returncode:
        raise NoWheel(pip.stderr)
    return next(scratch.glob("*.whl"))


def _pip_environment() -> dict[str, str]:
    environment = dict(os.environ)
    uv_index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    if uv_index and not os.environ.get("PIP_INDEX_URL"):
        environment["PIP_INDEX_URL"] = _without_name(uv_index)
    # Nothing is installed, so the user's rules for installing do not apply.
    return environment | {"PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_VIRTUALENV": "0"}


def _uv_extra_sources() -> list[str]:
    """uv's further indexes and folders, as lines of a requirements file."""
    indexes = f"{os.environ.get('UV_INDEX', '')} {os.environ.get('UV_EXTRA_INDEX_URL', '')}".split()
    folders = filter(None, os.environ.get("UV_FIND_LINKS", "").split(","))
    return [
        *(f"--extra-index-url {shlex.quote(_without_name(index))}" for index in indexes),
        *(f"--find-links {shlex.quote(folder)}" for folder in folders),
    ]


def _without_name(index: str) -> str:
    """uv accepts `name=address`; pip takes only the address."""
    return re.sub(r"^[\w.-]+=", "", index)
