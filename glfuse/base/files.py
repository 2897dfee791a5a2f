"""Where glfuse's files live, and how they are written."""

import errno
import io
import math
import mmap
import os
import secrets
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from glfuse.base.errors import InputError

MODEL_SUFFIXES = (".tflite", ".hlo")
BUNDLE_SUFFIXES = (".task", ".litertlm")
LFS_POINTER = b"version https://git-lfs"
MAX_FILE_BYTES = 1 << 31  # of a file that is read whole

Content = bytes | memoryview  # of a file

_LEAST_MAPPED = 1 << 24
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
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
    return _is_visible_file(path, BUNDLE_SUFFIXES)


def _is_visible_file(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.suffix.lower() in suffixes and path.name[0] != "." and not path.is_dir()


def models_under(folder: Path) -> list[Path]:
    return [path for path in files_under(folder) if is_model_file(path) or is_bundle(path)]


def files_under(folder: Path) -> list[Path]:
    """In order, at any depth and through links, but not inside a virtual environment."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found: list[Path] = []
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or (seen and "pyvenv.cfg" in names):
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        found += (Path(parent, name) for name in names)
    return sorted(found)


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


def map_file(path: Path) -> Content:
    """A large file is mapped, so that only the parts in use take memory."""
    with suppress(OSError):  # `read_bytes` names the cause
        if path.stat().st_size >= _LEAST_MAPPED:
            with path.open("rb") as stream:
                return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    return read_bytes(path)


def release_pages(content: Content) -> None:
    """A mapped file then takes no memory here until it is read again."""
    if isinstance(content, memoryview) and isinstance(content.obj, mmap.mmap):
        content.obj.madvise(mmap.MADV_DONTNEED)


def decode_text(content: bytes) -> str | None:
    """Text as any editor saves it, with plain line ends; None if the content is not text."""
    from charset_normalizer import from_bytes

    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Its ranking takes rare characters for a misreading, but valid UTF-8 is never an accident.
    texts = (reading for reading in readings if "\0" not in str(reading))
    reading = max(texts, key=lambda reading: "utf_8" in reading.could_be_from_charset, default=None)
    return None if reading is None else io.StringIO(str(reading), newline=None).read()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all. A link, a pipe or a device stays one."""
    with _naming_failures(path), (_streaming if _is_stream(path) else _drafting)(path) as stream:
        yield stream


def require_writable(path: Path) -> None:
    """So that a bad path costs no work. It leaves nothing behind."""
    with _naming_failures(path):
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()


def is_standard_output(path: Path) -> bool:
    """A terminal or /dev/null does not count: nothing that is mixed there is kept."""
    return _standard_descriptor(path) == 1 and not path.is_char_device()


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _drafting(path: Path) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    draft = target.parent / f".glfuse-{secrets.token_hex(6)}.tmp"
    try:
        with draft.open("xb") as stream:
            _copy_permissions(target, stream.fileno())
            yield stream
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(source: Path, descriptor: int) -> None:
    with suppress(FileNotFoundError):
        status = source.stat()
        with suppress(OSError):  # anyone may choose among their groups, but only root an owner
            os.fchown(descriptor, -1, status.st_gid)
            os.fchown(descriptor, status.st_uid, -1)
        os.fchmod(descriptor, status.st_mode & 0o777)


@contextmanager
def _streaming(path: Path) -> Iterator[BinaryIO]:
    yield (content := io.BytesIO())
    descriptor = _standard_descriptor(path)
    sys.stdout.flush()
    # Opened anew, a redirected stream would have a second offset, and later text would land on top.
    with path.open("ab") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as sink:
        sink.write(content.getvalue())


def _is_stream(path: Path) -> bool:
    """A pipe, a device, or /dev/stdout, which may lead to a log that must keep its other lines."""
    with suppress(OSError):
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            return path.is_symlink() and _standard_descriptor(path) is not None
        return not stat.S_ISDIR(mode)
    return False


def _standard_descriptor(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the folder {folder}: {error.strerror}") from None
    with ExitStack() as drafts:  # none takes its name until all are written
        for name, content in files.items():
            stream = drafts.enter_context(replacing(folder / name))
            stream.write(content)
            stream.flush()
