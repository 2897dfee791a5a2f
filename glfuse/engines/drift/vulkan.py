"""The Vulkan drivers that ML Drift could run on, and the installing of a software one."""

import ctypes
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from glfuse.base.errors import EngineUnavailable
from glfuse.base.files import cache_folder
from glfuse.engines.drift.conda import CHANNEL, InstallError, install_packages

Environment = dict[str, str]

_PACKAGES = ("mesa-lavapipe>=25", "libvulkan-loader")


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
    except (InstallError, OSError) as error:
        raise EngineUnavailable(
            f"could not install a Vulkan driver in {folder}: {error}\n"
            f"Check the network, or set {CHANNEL} to a mirror of conda-forge."
        ) from None
