"""Stores a snapshot: a JSON file that reads well in a diff, and an .npz of the outputs."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from glfuse.base.errors import InputError
from glfuse.base.files import decode_text, read_bytes, write_folder
from glfuse.importers.numpy_files import Archive
from glfuse.reference.compare import largest_magnitude
from glfuse.regression.snapshot import Snapshot, digest

FORMAT = 1


class _Header(msgspec.Struct):
    format: int


class _Output(msgspec.Struct):
    name: str
    type: str  # like `largest`, only for whoever reads a diff
    largest: float


class _Document(_Header, omit_defaults=True):
    renderer: str
    inputs: str
    values: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]  # a digest; it names the .npz
    outputs: list[_Output]
    findings: tuple[str, ...]
    dispatches: tuple[str, ...]
    portable: bool = False


def load(path: Path) -> Snapshot:
    document = _document(path)
    content = read_bytes(_values_path(path, document))
    try:
        archive = Archive(content)
        outputs = tuple(archive.read(f"out{position}") for position in range(len(document.outputs)))
    except Exception as error:  # NumPy passes on what zipfile and its header parser raise
        raise InputError(f"{_values_path(path, document)} is damaged: {error}") from None
    if digest(outputs) != document.values:
        raise InputError(f"{_values_path(path, document)} does not belong to {path}")
    names = tuple(output.name for output in document.outputs)
    facts = document.renderer, document.inputs, names, outputs
    return Snapshot(*facts, document.dispatches, document.findings, is_portable=document.portable)


def store(path: Path, snapshot: Snapshot) -> None:
    """The new values get a name of their own, so the old baseline is whole until the last step."""
    outputs = [
        _Output(name, f"{x.dtype}{list(x.shape)}", float(f"{largest_magnitude(x):.4g}"))
        for name, x in zip(snapshot.names, snapshot.outputs, strict=True)
    ]
    facts = snapshot.renderer, snapshot.inputs, digest(snapshot.outputs)
    document = _Document(
        FORMAT, *facts, outputs, snapshot.findings, snapshot.dispatches, snapshot.is_portable
    )
    values, replaced = io.BytesIO(), None
    np.savez_compressed(
        values, allow_pickle=False, **{f"out{n}": x for n, x in enumerate(snapshot.outputs)}
    )
    with suppress(InputError):
        replaced = _values_path(path, _document(path))
    write_folder(path.parent, {_values_path(path, document).name: values.getvalue()})
    write_folder(
        path.parent, {path.name: msgspec.json.format(msgspec.json.encode(document)) + b"\n"}
    )
    if replaced and replaced != _values_path(path, document):
        replaced.unlink(missing_ok=True)


def _document(path: Path) -> _Document:
    text = decode_text(read_bytes(path)) or ""
    try:
        if (version := msgspec.json.decode(text, type=_Header).format) != FORMAT:
            raise InputError(f"{path} is in format {version}, and this glfuse reads {FORMAT}")
        return msgspec.json.decode(text, type=_Document)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a readable baseline: {error}") from None


def _values_path(path: Path, document: _Document) -> Path:
    return path.with_suffix(f".{document.values}.npz")
