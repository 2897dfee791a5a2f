"""Temporary files. A lack of room for them is the machine's trouble, and never a model's."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glfuse.base.errors import NoRoom

_SPARE_BYTES = 1 << 16  # for headers, and for files that end within a block


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="glfuse-") as folder:
            yield Path(folder)
    except OSError as error:
        raise no_room(error) from None


def require_room(folder: Path, size: int) -> None:
    if shutil.disk_usage(folder).free < size + _SPARE_BYTES:
        raise no_room(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))


def no_room(error: OSError) -> NoRoom:
    return NoRoom(
        f"cannot write a temporary file: {error.strerror or error}; "
        "set TMPDIR to a writable folder with room"
    )
