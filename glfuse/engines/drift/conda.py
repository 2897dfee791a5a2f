"""Installs packages from conda-forge. The installer ignores Ctrl-C, so it runs in a child."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

CHANNEL = "GLFUSE_CONDA_CHANNEL"  # a mirror of conda-forge


class InstallError(Exception):
    pass


def install_packages(folder: Path, names: Sequence[str]) -> None:
    """In place of what the folder held, which stays if this fails. Its `complete` comes last."""
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
        old = Path(scratch, "old")
        try:
            if folder.exists():
                folder.rename(old)
            _run_installer(folder, Path(scratch), names)  # packages hold the path of their folder
            (folder / "complete").touch()
        except BaseException:
            if old.exists() or not (folder / "complete").exists():
                shutil.rmtree(folder, ignore_errors=True)
            if old.exists():
                old.rename(folder)
            raise


def _run_installer(folder: Path, scratch: Path, names: Sequence[str]) -> None:
    command = [sys.executable, "-P", __file__, str(folder), str(scratch), *names]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as child:
        try:
            complaint, _ = child.communicate()
        finally:
            child.kill()
            child.wait()
    if child.returncode:
        raise InstallError(complaint.strip() or f"the installer ended with {child.returncode}")


async def _install(folder: Path, scratch: Path, names: Sequence[str]) -> None:
    import rattler

    packages = await rattler.solve(
        [os.environ.get(CHANNEL) or "conda-forge"],
        names,
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        packages, folder, cache_dir=scratch / "packages", show_progress=sys.stderr.isatty()
    )


if __name__ == "__main__":
    try:
        asyncio.run(_install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's errors share no base
        print(error, flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads outlive the work, and can crash Python as it shuts down
