"""The Vulkan drivers that ML Drift could run on, and the installing of a software one."""

import asyncio
import ctypes
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from glfuse.base.errors import EngineUnavailable
from glfuse.base.files import cache_folder

Environment = dict[str, str]

_PACKAGES = ("mesa-lavapipe>=25", "libvulkan-loader")
_CHANNEL = "GLFUSE_CONDA_CHANNEL"  # a mirror of conda-forge


def driver_folder() -> Path:
    return cache_folder() / "vulkan"


def _is_installed() -> bool:
    return (driver_folder() / "complete").exists()


def drivers() -> Iterator[Environment]:
    """What a process needs in its environment: for the machine's own, then for the installed."""
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        pass
    else:
        yield {}
    if _is_installed():
        folder = driver_folder()
        manifests = os.pathsep.join(map(str, folder.glob("share/vulkan/icd.d/*.json")))
        libraries = filter(None, [str(folder / "lib"), os.environ.get("LD_LIBRARY_PATH")])
        yield {"VK_DRIVER_FILES": manifests, "LD_LIBRARY_PATH": os.pathsep.join(libraries)}


def install_driver(announce: Callable[[str], None], again: bool = False) -> None:
    """Mesa's lavapipe, from conda-forge. It counts as installed only once all of it is there."""
    folder = driver_folder()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if _is_installed() and not again:
                return
            announce(f"Installing a software Vulkan driver (80 MB, from conda-forge) in {folder}")
            install_packages(folder, _PACKAGES)
    except Exception as error:  # rattler's errors share no base
        raise EngineUnavailable(
            f"could not install a Vulkan driver in {folder}: {error}\n"
            f"Check the network, or set {_CHANNEL} to a mirror of conda-forge."
        ) from None


def install_packages(folder: Path, names: Sequence[str]) -> None:
    """From conda-forge, in place of what the folder held. Its file `complete` comes last."""
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
        asyncio.run(_install(folder, names, Path(scratch)))
    (folder / "complete").touch()


async def _install(folder: Path, names: Sequence[str], scratch: Path) -> None:
    import rattler

    packages = await rattler.solve(
        [os.environ.get(_CHANNEL) or "conda-forge"],
        names,
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        packages, folder, cache_dir=scratch / "packages", show_progress=sys.stderr.isatty()
    )
