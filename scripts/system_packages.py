"""What glfuse needs from the operating system, and installing it with apt."""

from __future__ import annotations

import ctypes
import os
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from console import say, succeeds


class Need(NamedTuple):
    name: str
    apt: str
    dnf: str
    pacman: str


MESA = Need(
    "Mesa (OpenGL, with a software renderer)",
    apt="libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri",
    dnf="mesa-libEGL mesa-libGL mesa-dri-drivers",
    pacman="mesa libglvnd",
)
XVFB = Need(
    "Xvfb (a virtual display for the tests)",
    apt="xvfb xauth",
    dnf="xorg-x11-server-Xvfb xorg-x11-xauth",
    pacman="xorg-server-xvfb xorg-xauth",
)
CHROMIUM = Need(
    "Chromium (a browser for the tests)", apt="chromium", dnf="chromium", pacman="chromium"
)
FIREFOX = Need(
    "Firefox (a browser for the tests)", apt="firefox-esr", dnf="firefox", pacman="firefox"
)
PIP = Need("pip (to fetch uv)", apt="python3-pip", dnf="python3-pip", pacman="python-pip")


def has_opengl() -> bool:
    """Debian's packages of these two libraries depend on Mesa's drivers, llvmpipe included."""
    try:
        ctypes.CDLL("libEGL.so.1")
        ctypes.CDLL("libGL.so.1")
    except OSError:
        return False
    return True


def has_xvfb() -> bool:
    return all(map(shutil.which, ("xvfb-run", "Xvfb", "xauth")))


def install(needs: Sequence[Need]) -> None:
    """Install these, or say how to. Failure is not fatal: `glfuse fuse` needs no OpenGL."""
    if not needs:
        return
    say(f"missing: {'; '.join(need.name for need in needs)}")
    packages = " ".join(need.apt for need in needs)
    if not shutil.which("apt-get"):
        say(
            "there is no apt here. Install them with this system's package manager, such as\n"
            f"  dnf install {' '.join(need.dnf for need in needs)}\n"
            f"  pacman -S {' '.join(need.pacman for need in needs)}"
        )
    elif not _apt_install(packages):
        say(f"could not install them. As root, run: apt-get update && apt-get install {packages}")


def _apt_install(packages: str) -> bool:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo and not shutil.which("sudo"):
        return False
    say(f"installing with: {' '.join([*sudo, 'apt-get install', packages])}")
    proxies = [name for name in ("http_proxy", "https_proxy", "no_proxy") if name in os.environ]
    if sudo and proxies:
        sudo.append(f"--preserve-env={','.join(proxies)}")
    if sudo and not succeeds([*sudo, "true"]):  # a refused password is asked for only once
        return False
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    # A new machine may still be running its own upgrades.
    apt += ["-o", "DPkg::Lock::Timeout=300", "-o", "Dpkg::Use-Pty=0"]
    succeeds([*apt, "update"])  # one broken third-party source need not stop the install
    return succeeds([*apt, "install", "--yes", "--no-install-recommends", *packages.split()])
