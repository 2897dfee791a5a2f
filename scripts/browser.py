"""The browsers that the tests drive: the system's, or else Playwright's own builds."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from console import output_of, say, succeeds
from uv_tool import TOOLS

DOWNLOADS = TOOLS / "browsers"
CHROMIUM, FIREFOX = KINDS = "chromium", "firefox"
_COMMANDS = {
    CHROMIUM: ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    FIREFOX: ("firefox-esr", "firefox"),
}
_IN_DOWNLOAD = {CHROMIUM: "*/*headless?shell", FIREFOX: "firefox/firefox"}


def find(kind: str = CHROMIUM) -> str | None:
    for command in filter(None, map(shutil.which, _COMMANDS[kind])):
        if not _is_snap(Path(command)):
            return command
    for mark in sorted(DOWNLOADS.glob(f"{kind}*/INSTALLATION_COMPLETE"), reverse=True):
        for program in mark.parent.glob(_IN_DOWNLOAD[kind]):
            return str(program)
    return None


def missing() -> list[str]:
    return [kind for kind in KINDS if not find(kind)]


def channel_of(kind: str, executable: str) -> str | None:
    """Playwright drives a Firefox that it did not build through WebDriver BiDi."""
    is_stock = kind == FIREFOX and DOWNLOADS not in Path(executable).parents
    return "moz-firefox" if is_stock else None


def _is_snap(command: Path) -> bool:
    """A snap cannot read the tests' temporary files, and its stub may have nothing behind it."""
    if command.resolve().name == "snap":
        return True
    with command.open("rb") as stream:
        start = stream.read(4096)
    return start.startswith(b"#!") and b"/snap/" in start


def is_packaged_as_snap() -> bool:
    """On Ubuntu, apt's browsers only install their snaps."""
    return output_of(["sh", "-c", '. /etc/os-release && echo "$ID"']) == "ubuntu"


def download(python: Path, kind: str = CHROMIUM) -> None:
    """Failure is not fatal: only the page's tests need a browser."""
    name = kind.capitalize()
    say(f"there is no {name} outside a snap: Playwright will fetch its own into {DOWNLOADS}")
    playwright = [str(python), "-m", "playwright"]
    environment = {**os.environ, "PLAYWRIGHT_BROWSERS_PATH": str(DOWNLOADS)}
    if not succeeds([*playwright, "install", "--only-shell", kind], environment):
        say(f"could not fetch it. The page's tests fail until {name} is on the PATH.")
    elif shutil.which("apt-get") and not output_of([str(find(kind)), "--version"]):
        say(f"installing the libraries that it needs, with: playwright install-deps {kind}")
        if not succeeds([*playwright, "install-deps", kind], environment):
            say(f"could not. As root, run: {' '.join(playwright)} install-deps {kind}")
