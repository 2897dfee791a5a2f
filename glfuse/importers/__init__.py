"""Opens whatever a user calls a model, and tells its format from its content."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Protocol, cast

from glfuse.base.errors import InputError
from glfuse.base.files import LFS_POINTER, Content, bundled, decode_text, map_file, release_pages
from glfuse.base.limits import MAX_TEXT_BYTES, require_count
from glfuse.importers import bundles, known_models
from glfuse.importers.shader_graph import ShaderGraphFile
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Shape
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor

if TYPE_CHECKING:
    from glfuse.importers.tflite import TfliteFile
    from glfuse.module.module import Module

ModelSource = str | os.PathLike[str] | bytes

_HLO = re.compile(r"(^[ \t]*|\] )HloModule\s|^ENTRY [%\w]", re.MULTILINE)
_MLIR = re.compile(r"^module @", re.MULTILINE)
_FOREIGN = {
    LFS_POINTER: "a Git LFS pointer, not the model; run `git lfs pull`",
    b"\x89HDF": "a Keras or HDF5 file; convert it to .tflite first",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x93NUMPY": "a NumPy array, which belongs after --inputs",
    b"<": "a web page, not the model; download the raw file",
}


class Reader(Protocol):
    @property
    def inputs(self) -> tuple[Tensor, ...]: ...

    @property
    def dynamic_axes(self) -> tuple[tuple[int, ...], ...]: ...

    def model(self, input_shapes: Sequence[Shape]) -> Model | Graph[Shader]: ...


@dataclass(frozen=True)
class ModelFile:
    name: str  # as the user gave it
    path: Path | None
    stored: Content | None  # None for an edited module, which is written only on demand
    reader: Reader
    signature: str | None = None
    member: str | None = None  # its name in the bundle at `path`

    @cached_property
    def content(self) -> Content:
        from glfuse.module.writer import write_module

        return write_module(self.module) if self.stored is None else self.stored

    def write_to(self, stream: IO[bytes], edit: "Module | None" = None) -> None:
        """The file, or an edit of it, for another process. The weights are not held here too."""
        from glfuse.module.writer import write_module_to

        if self.stored is not None and (edit is None or edit is self.module):
            stream.write(self.stored)
        else:
            write_module_to(stream, edit or self.module)
        release_pages(self.module.source)

    @property
    def is_tflite(self) -> bool:
        return self.stored is None or bundles.is_tflite(self.stored)

    @property
    def module(self) -> "Module":
        """Of a .tflite model."""
        assert self._tflite
        return self._tflite.module

    @property
    def _tflite(self) -> "TfliteFile | None":
        return cast("TfliteFile", self.reader) if self.is_tflite else None

    @property
    def input_names(self) -> list[list[str]]:
        """What each input may be called, with its signature's name for it first."""
        inputs = self.reader.inputs
        aliases = self._tflite.signature_names if self._tflite else [None] * len(inputs)
        pairs = zip(aliases, inputs, strict=True)
        return [list(dict.fromkeys(filter(None, (alias, x.name)))) for alias, x in pairs]

    @property
    def takes_indices(self) -> bool:
        """Whether an input could hold token ids or the like, also as floats."""
        if self._tflite is None:
            return False
        has_integers = any(x.value_dtype.kind in "iu" for x in self.reader.inputs)
        return has_integers or "CAST" in self._tflite.operator_names

    @property
    def output_names(self) -> Sequence[str]:
        """Of a .tflite model."""
        return self._tflite.output_names if self._tflite else ()

    @property
    def output_aliases(self) -> Sequence[str | None]:
        """What its signature calls each output."""
        return self._tflite.output_aliases if self._tflite else ()

    @property
    def signature_name(self) -> str | None:
        """Also where nobody chose a signature, and the first subgraph has one."""
        return self._tflite.signature_name if self._tflite else None

    @property
    def has_other_signatures(self) -> bool:
        return bool(self._tflite and self._tflite.other_signatures)

    def other_signatures(self) -> list["ModelFile"]:
        names = self._tflite.other_signatures if self._tflite else ()
        return list(map(self.at, names))

    def at(self, signature: str | None) -> "ModelFile":
        try:
            reader = _tflite_reader(self.module, signature)
        except InputError as error:
            raise type(error)(f"{self.name}, signature {signature!r}: {error}") from None
        return replace(self, reader=reader, signature=signature)

    def with_module(self, module: "Module") -> "ModelFile":
        """An edit of it, under the same name and signature."""
        if module is self.module:
            return self
        return replace(self, stored=None, reader=_tflite_reader(module, self.signature))

    def model(self, input_shapes: Sequence[Shape] | None = None) -> Model | Graph[Shader]:
        try:
            return self.reader.model(input_shapes or [t.shape for t in self.reader.inputs])
        except InputError as error:
            raise type(error)(f"{self.name}: {error}") from None

    def operators(self, input_shapes: Sequence[Shape] | None = None) -> Model:
        """The same, of a file that is known to be no shader graph."""
        model = self.model(input_shapes)
        assert isinstance(model, Model)
        return model


def examples() -> dict[str, Path]:
    files = sorted(bundled("graphs").iterdir())
    return {path.stem: path for path in files if path.suffix in (".toml", ".hlo")}


def open_model(
    source: ModelSource,
    signature: str | None = None,
    announce: Callable[[str], None] = lambda message: None,
) -> ModelFile:
    """A path, `bundle.task:member`, the name of an example or a known model, or a file's bytes."""
    path, member = None, None
    content: Content
    if isinstance(source, bytes):
        name, content = "the model", source
    else:
        name = os.fspath(source)
        path, member = _locate(name, announce)
        content = map_file(path)
    try:
        if is_bundle := bundles.is_bundle(content):
            member, content = bundles.read_model(content, member)
        reader = _reader(content, name, signature)
        return ModelFile(name, path, content, reader, signature, member if is_bundle else None)
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None


def open_module(module: "Module") -> ModelFile:
    """One that glfuse has made, such as a cut."""
    return ModelFile("the model", None, None, _tflite_reader(module, None))


def members_of(bundle: Path) -> list[str]:
    """The names of its models. A damaged one has none, and `open_model` says why."""
    with suppress(InputError):
        return bundles.model_names(map_file(bundle))
    return []


def _locate(name: str, announce: Callable[[str], None]) -> tuple[Path, str | None]:
    if os.path.isfile(name):  # noqa: PTH113 - unlike Path's, it takes any string without raising
        return Path(name), None
    for colon in reversed(list(re.finditer(":", name))):  # either part may hold one
        if os.path.isfile(bundle := name[: colon.start()]):  # noqa: PTH113
            return Path(bundle), name[colon.end() :]
    if name in known_models.KNOWN_MODELS:
        return known_models.fetch(name, announce), None
    if name in examples():
        return examples()[name], None
    if name.isidentifier() and not os.path.exists(name):  # noqa: PTH110
        raise InputError(f"{name} is no file, example or known model; `glfuse list` names those")
    return Path(name), None


def _tflite_reader(module: "Module", signature: str | None) -> Reader:
    from glfuse.importers.tflite import TfliteFile

    return TfliteFile(module, signature)


def _reader(content: Content, name: str, signature: str | None) -> Reader:
    if bundles.is_tflite(content):
        from glfuse.module.reader import read_module  # the schema is slow to import

        return _tflite_reader(read_module(content), signature)
    size, content = len(content), bytes(content[: MAX_TEXT_BYTES + 1])
    if not content.strip():
        raise InputError("the file is empty")
    for magic, what in _FOREIGN.items():
        if content.lstrip().startswith(magic):
            raise InputError(f"it is {what}")
    if content[0] == 0x08 and content[2:3] in (b"\x12", b"\x3a", b"\x42"):
        raise InputError("it is an ONNX model; convert it to .tflite first")
    require_count(size, "bytes, and is no .tflite model", MAX_TEXT_BYTES)
    text = decode_text(content)
    if text is None or name.lower().endswith(".tflite"):
        raise InputError("it is not a .tflite model (no TFL3 mark), HLO text or a shader graph")
    if signature is not None:
        raise InputError("only a .tflite model has signatures")
    if _MLIR.search(text):
        raise InputError('it is StableHLO; print HLO instead, with jax as_text(dialect="hlo")')
    if _HLO.search(text) or name.lower().endswith(".hlo"):
        from glfuse.importers.hlo import HloFile  # lark is slow to import

        return HloFile(text)
    return ShaderGraphFile(text)
