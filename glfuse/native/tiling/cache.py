"""Remembers the tiles that `tune` measured, for each renderer and driver."""

import fcntl
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from glfuse.base.errors import InputError
from glfuse.base.files import cache_folder, replacing
from glfuse.native.kernels.tiled import Tile

FORMAT = 1
WORKGROUPS = (8, 16, 32, 64, 128, 256)


class Renderer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...


class _Document(msgspec.Struct):
    format: int
    renderer: str
    driver: str
    choices: dict[str, Tile | None]


def cache_path(renderer: Renderer) -> Path:
    digest = hashlib.sha256(f"{renderer.name}\n{renderer.version}".encode()).hexdigest()
    return cache_folder() / "tuning" / f"{digest[:16]}.json"


def load_choices(renderer: Renderer) -> dict[str, Tile | None]:
    """A cache that is missing, damaged or another driver's is as good as an empty one."""
    try:
        document = msgspec.json.decode(cache_path(renderer).read_bytes(), type=_Document)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}
    if (document.format, document.renderer, document.driver) != (
        FORMAT,
        renderer.name,
        renderer.version,
    ):
        return {}
    choices = document.choices.items()
    return {key: t for key, t in choices if t is None or t.workgroup in (None, *WORKGROUPS)}


def store_choices(renderer: Renderer, choices: Mapping[str, Tile | None]) -> None:
    """Add to the cache. Writers take turns, and readers always see a whole file."""
    path = cache_path(renderer)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            merged = dict(sorted({**load_choices(renderer), **choices}.items()))
            encoded = msgspec.json.encode(
                _Document(FORMAT, renderer.name, renderer.version, merged)
            )
            with replacing(path) as stream:
                stream.write(msgspec.json.format(encoded) + b"\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
