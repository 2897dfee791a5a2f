"""Where glfuse's files live, and how they are written."""

import codecs
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from glfuse.base.errors import InputError

MODEL_SUFFIXES = (".tflite", ".hlo")
LFS_POINTER = b"version https://git-lfs"
MAX_FILE_BYTES = 1 << 31  # what a flatbuffer can address

_PACKAGE = Path(__file__).parents[1]


def bundled(folder: str) -> Path:
    """`shaders` or `graphs`: inside an installed package, beside it in a checkout."""
    installed = _PACKAGE / folder
    return installed if installed.is_dir() else _PACKAGE.parent / folder


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "glfuse"


def is_model_file(path: Path) -> bool:
    """Whether a folder's entry counts as one of its models."""
    return _is_visible_file(path, MODEL_SUFFIXES)


def is_bundle(path: Path) -> bool:
    return _is_visible_file(path, (".task",))


def _is_visible_file(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.suffix.lower() in suffixes and path.name[0] != "." and not path.is_dir()


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            too_large = os.fstat(stream.fileno()).st_size > MAX_FILE_BYTES
            content = b"" if too_large else stream.read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if too_large:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
    if content.startswith(LFS_POINTER):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return content


def decode_text(content: bytes) -> str | None:
    """Text as any editor saves it, with plain line ends; None if the content is not text."""
    encodings = ["utf-8-sig", "cp1252"]
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif 0 in content[:2]:
        encodings = ["utf-16-be" if content[0] == 0 else "utf-16-le"]
    for encoding in encodings:
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
            return None if "\0" in text else text
    return None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all. A link, a pipe or a device stays one."""
    try:
        is_stream, target = _is_stream(path), Path(os.path.realpath(path))
        folder = Path(tempfile.gettempdir()) if is_stream else target.parent
        draft = folder / f".glfuse-{secrets.token_hex(6)}.tmp"
        with draft.open("xb") as stream:
            try:
                yield stream
                stream.close()
                if is_stream:
                    with path.open("ab") as sink:
                        sink.write(draft.read_bytes())
                else:
                    draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """A pipe, a device, or /dev/stdout, which may lead to a log that must keep its other lines."""
    with suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            return path.is_symlink() and any(os.path.samestat(status, os.fstat(n)) for n in (1, 2))
        return not stat.S_ISDIR(status.st_mode)
    return False


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the folder {folder}: {error.strerror}") from None
    with ExitStack() as drafts:  # none takes its name until all are written
        for name, content in files.items():
            stream = drafts.enter_context(replacing(folder / name))
            stream.write(content)
            stream.close()


def require_other_file(output: Path, *inputs: object) -> None:
    for given in (path for path in inputs if isinstance(path, str | os.PathLike)):
        with suppress(OSError):
            if output.samefile(given):
                raise InputError(f"{output} is an input, and glfuse does not overwrite those")
