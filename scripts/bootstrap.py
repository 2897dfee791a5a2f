"""Set up whatever is missing, then print the path of the project's Python.

This and the modules it imports run on the system's Python, 3.8 or later, with only the
standard library. Apart from system packages and uv's cache, everything goes under .tools/.
"""

from __future__ import annotations

import argparse
import fcntl
import hashlib
import shutil
import sys

import browser
import system_packages
from console import fail, output_of, say, succeeds
from uv_tool import INDEX_ADVICE, ROOT, TOOLS, find_pip, find_uv, install_uv, uv_environment

# Every locked package has a wheel for each of these, as scripts/lock checks.
PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14")
LOCK = ROOT / "requirements.lock"
VENV = TOOLS / "venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "built-from"
BROWSER_PACKAGES = {
    browser.CHROMIUM: system_packages.CHROMIUM,
    browser.FIREFOX: system_packages.FIREFOX,
}


def fingerprint() -> str:
    """Changes when the environment must. It holds absolute paths, so a move counts too."""
    sources = bytes(ROOT) + LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    return hashlib.sha256(sources).hexdigest()


def is_current() -> bool:
    return PYTHON.exists() and STAMP.exists() and STAMP.read_text() == fingerprint()


def missing_from_system(for_tests: bool) -> list[system_packages.Need]:
    needs = []
    if not system_packages.has_opengl():
        needs.append(system_packages.MESA)
    if for_tests and not system_packages.has_xvfb():
        needs.append(system_packages.XVFB)
    if for_tests and browser.missing() and not browser.is_packaged_as_snap():
        needs += (BROWSER_PACKAGES[kind] for kind in browser.missing())
    if not (is_current() or find_uv() or find_pip()):
        needs.append(system_packages.PIP)
    return needs


def choose_python(uv: str) -> str:
    """An installed interpreter if one suits, or else a version for uv to download."""
    if "{}.{}".format(*sys.version_info) in PYTHON_VERSIONS:
        return sys.executable
    for version in PYTHON_VERSIONS:
        installed = output_of([uv, "python", "find", "--system", "--no-project", version])
        if installed:
            return installed
    say(f"no Python {', '.join(PYTHON_VERSIONS)} is installed: uv will fetch one into {TOOLS}")
    return PYTHON_VERSIONS[-2]


def build_environment() -> None:
    uv = find_uv() or install_uv()
    environment = uv_environment()
    say(f"installing the packages of {LOCK.name} in {VENV}")
    STAMP.unlink(missing_ok=True)
    if not PYTHON.exists():
        shutil.rmtree(VENV, ignore_errors=True)
        create = [uv, "venv", "--quiet", "--no-project", f"--python={choose_python(uv)}", str(VENV)]
        if not succeeds(create, environment):
            fail(
                f"could not create {VENV}. "
                f"Install Python {PYTHON_VERSIONS[0]} to {PYTHON_VERSIONS[-1]} and run this again."
            )
    target = f"--python={PYTHON}"
    # Hashes pin every file, so it does not matter which index supplies it.
    locked = ["--require-hashes", "--index-strategy=unsafe-best-match", str(LOCK)]
    # Without bytecode, every start would parse the libraries again where Python may not cache them.
    if not succeeds([uv, "pip", "sync", "--compile-bytecode", target, *locked], environment):
        fail(f"could not install the packages. {INDEX_ADVICE}")
    # The build backend is in the lock, so this step fetches nothing.
    editable = ["--no-deps", "--no-build-isolation", "--editable", str(ROOT)]
    if not succeeds([uv, "pip", "install", "--quiet", target, *editable], environment):
        fail("could not install glfuse itself. If pyproject.toml changed, run scripts/lock.")
    STAMP.write_text(fingerprint())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", action="store_true", help="also provide what the tests need")
    for_tests = parser.parse_args().tests
    if not is_current() or missing_from_system(for_tests) or (for_tests and browser.missing()):
        TOOLS.mkdir(exist_ok=True)
        with (TOOLS / "busy").open("w") as busy:
            fcntl.flock(busy, fcntl.LOCK_EX)  # a second caller waits, then finds the work done
            system_packages.install(missing_from_system(for_tests))
            if not is_current():
                build_environment()
            for kind in browser.missing() if for_tests else ():
                browser.download(PYTHON, kind)
    print(PYTHON)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        fail(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
