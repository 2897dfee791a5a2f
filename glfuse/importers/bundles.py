"""Bundles of models: LiteRT-LM's, and MediaPipe's .task files, which are zip archives."""

import io
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath

from glfuse.base.errors import InputError, require
from glfuse.base.files import MAX_FILE_BYTES, Content
from glfuse.base.limits import require_count

_MOST_BUNDLES = 64  # inside one, at any depth; an archive can hold itself
_ALIGNMENT = 16
_LOCAL_HEADER = 30  # bytes before a member's name
_PADDING_FIELD = 0xD935  # the extra field that Android's zipalign pads with


def is_tflite(content: Content) -> bool:
    return content[4:8] == b"TFL3"


def is_bundle(content: Content) -> bool:
    is_zip = b"PK\x03\x04" in bytes(content[:8])  # MediaPipe pads the front
    return not is_tflite(content) and (is_zip or _is_litertlm(content))


def _is_litertlm(content: Content) -> bool:
    return content[:8] == b"LITERTLM"


def model_names(content: Content) -> list[str]:
    """A model of an inner bundle is called `inner.task/model.tflite`."""
    with _naming_damage():
        return list(_models(content))


def read_model(content: Content, member: str | None) -> tuple[str, Content]:
    """With its full name."""
    with _naming_damage():
        models = _models(content)
        chosen = [name for name in models if member in (None, name[: -len(".tflite")])]
        chosen = [member] if member in models else chosen
        listing = ", ".join(models)
        require(len(chosen) == 1, f"it is a bundle; choose a model as FILE:NAME, from {listing}")
        return chosen[0], models[chosen[0]]()


def with_model(content: Content, member: str, model: bytes) -> bytes:
    """The bundle, with another model in a member's place.

    MediaPipe maps each member where it lies, so none is compressed, and each is aligned.
    """
    if _is_litertlm(content):
        from glfuse.importers import litertlm  # its schema is slow to import

        return litertlm.with_model(content, member, model)
    stream = io.BytesIO()
    with _naming_damage(), zipfile.ZipFile(stream, "w") as new:
        old = zipfile.ZipFile(io.BytesIO(content))
        for entry in old.infolist():
            data = model if entry.filename == member else old.read(entry)
            if not entry.is_dir() and member.startswith(inner := f"{entry.filename}/"):
                data = with_model(data, member.removeprefix(inner), model)
            new.writestr(_aligned(entry, stream.tell()), data)
    return stream.getvalue()


def _aligned(old: zipfile.ZipInfo, offset: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(old.filename, old.date_time)
    entry.external_attr = old.external_attr
    padding = -(offset + _LOCAL_HEADER + len(entry.filename.encode()) + 6) % _ALIGNMENT
    entry.extra = struct.pack("<3H", _PADDING_FIELD, 2 + padding, _ALIGNMENT) + bytes(padding)
    return entry


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile passes on what its decompressors raise
        raise InputError(f"it is a damaged zip archive: {error}") from None


def _models(content: Content) -> dict[str, Callable[[], Content]]:
    if _is_litertlm(content):
        from glfuse.importers.litertlm import models_in

        views = models_in(content)
        return {name: partial(views.__getitem__, name) for name in views}
    models: dict[str, Callable[[], Content]] = {}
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
