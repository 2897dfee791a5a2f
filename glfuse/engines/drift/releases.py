"""Other releases of LiteRT than the installed one, each unpacked once into the cache."""

import re
import sys
import tempfile
import zipfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from glfuse.base.errors import EngineUnavailable, InputError, require
from glfuse.base.files import cache_folder
from glfuse.base.wheels import INDEX_ADVICE, NoWheel, download_wheel

KNOWN_TO_WORK = "These releases are known to work: 2.1.5, 2.1.6, 2.2.0, 2.3.0 and 2.4.1."

_PACKAGE = "ai-edge-litert"
_NEEDED = "ai_edge_litert/gpu_options.py", "ai_edge_litert/libLiteRtWebGpuAccelerator.so"


class Release(NamedTuple):
    version: str
    folder: Path | None = None  # none for the installed one

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:3]))


def installed_release() -> Release:
    return Release(version(_PACKAGE))


def fetch_release(wanted: str, announce: Callable[[str], None]) -> Release:
    is_version = isinstance(wanted, str) and re.fullmatch(r"\d+(\.\d+){2}((a|b|rc)\d+)?", wanted)
    require(is_version, f"{wanted!r} is no version of LiteRT. {KNOWN_TO_WORK}")
    if wanted == installed_release().version:
        return installed_release()
    # A wheel holds code for one version of Python.
    folder = cache_folder() / "litert" / f"{wanted}-{sys.implementation.cache_tag}"
    if not folder.exists():
        announce(f"Fetching LiteRT {wanted} (about 20 MB) into {folder}")
        _fill(folder, wanted)
    if not all((folder / name).exists() for name in _NEEDED):
        lack = "has no Python interface to ML Drift that sets its precision"
        raise EngineUnavailable(f"LiteRT {wanted} {lack}. {KNOWN_TO_WORK}")
    return Release(wanted, folder)


def _fill(folder: Path, wanted: str) -> None:
    """The folder appears only once all of it is there."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            with zipfile.ZipFile(download_wheel(f"{_PACKAGE}=={wanted}", Path(scratch))) as wheel:
                wheel.extractall(unpacked := Path(scratch, "unpacked"))
            unpacked.rename(folder)
    except NoWheel as failure:
        raise InputError(
            f"cannot download LiteRT {wanted}. pip says:\n{failure.last_words}"
            f"{KNOWN_TO_WORK} If it is one of them: {INDEX_ADVICE}"
        ) from None
    except (OSError, zipfile.BadZipFile) as error:
        if not folder.exists():  # or else another process was quicker
            raise InputError(f"cannot store LiteRT {wanted} in {folder}: {error}") from None
