"""MediaPipe's .task files: zip archives of models, and of further such archives."""

import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath

from glfuse.base.errors import InputError, require
from glfuse.base.files import MAX_FILE_BYTES, Content
from glfuse.base.limits import require_count

_MOST_BUNDLES = 64  # inside one, at any depth; an archive can hold itself


def is_tflite(content: Content) -> bool:
    return content[4:8] == b"TFL3"


def is_zip(content: Content) -> bool:
    return not is_tflite(content) and b"PK\x03\x04" in bytes(
        content[:8]
    )  # MediaPipe pads the front


def model_names(content: Content) -> list[str]:
    """A model of an inner bundle is called `inner.task/model.tflite`."""
    with _naming_damage():
        return list(_models(content))


def read_model(content: Content, member: str | None) -> tuple[str, bytes]:
    """With its full name."""
    with _naming_damage():
        models = _models(content)
        chosen = [name for name in models if member in (None, name[: -len(".tflite")])]
        chosen = [member] if member in models else chosen
        listing = ", ".join(models)
        require(len(chosen) == 1, f"it is a bundle; choose a model as FILE:NAME, from {listing}")
        return chosen[0], models[chosen[0]]()


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile passes on what its decompressors raise
        raise InputError(f"it is a damaged zip archive: {error}") from None


def _models(content: Content) -> dict[str, Callable[[], bytes]]:
    models: dict[str, Callable[[], bytes]] = {}
    bundles: list[tuple[str, Content]] = [("", content)]
    unpacked = 0
    for prefix, packed in bundles:  # the list grows
        archive = zipfile.ZipFile(io.BytesIO(packed))
        for entry in archive.infolist():
            name, path = prefix + entry.filename, PurePosixPath(entry.filename.lower())
            if entry.is_dir() or path.name.startswith("._"):  # macOS adds one for each file
                continue
            if path.suffix == ".task":
                unpacked += entry.file_size
                require_count(unpacked, "bytes of inner bundles", MAX_FILE_BYTES)
                require_count(len(bundles), "inner bundles", _MOST_BUNDLES)
                bundles.append((f"{name}/", archive.read(entry)))
            elif path.suffix == ".tflite" or _starts_as_model(archive, entry):
                require(name not in models, f"it holds two models called {name}")
                models[name] = partial(_read, archive, entry)
    require(models, "it is a zip archive with no .tflite model in it")
    return models


def _starts_as_model(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    with archive.open(entry) as stream:
        return is_tflite(stream.read(8))


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    complaint = f"{entry.filename} is over the limit of {MAX_FILE_BYTES:,} bytes"
    require(entry.file_size <= MAX_FILE_BYTES, complaint)
    return archive.read(entry)
