"""LiteRT-LM's .litertlm files: a header, and sections with models, a tokenizer and settings."""

import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from litert_lm_builder import litertlm_core as layout
from litert_lm_builder import litertlm_header_schema_py_generated as schema

from glfuse.base.errors import InputError, require
from glfuse.base.files import Content
from glfuse.base.limits import require_count
from glfuse.module.tables import DAMAGE, text

_START = layout.HEADER_BEGIN_BYTE_OFFSET
_MOST_SECTIONS = 1024
_BEGIN_SLOT, _END_SLOT = 6, 8  # of a section's offsets, in its vtable


class _Section(NamedTuple):
    kind: int
    name: str
    begin: int
    end: int
    places: tuple[int, int]  # in the file, of those two numbers


def models_in(content: Content) -> dict[str, Content]:
    """Each is named after its `model_type`, and is a view of the content."""
    view, models = memoryview(content), _models(_sections(content))
    return {name: view[section.begin : section.end] for name, section in models.items()}


def with_model(content: Content, member: str, model: bytes) -> bytes:
    """The sections move as they must, and each starts a block, so that it can be mapped."""
    view, sections = memoryview(content), _sections(content)
    replaced, new = _models(sections)[member], bytearray(view[: min(s.begin for s in sections)])
    for section in sections:
        new += bytes(-len(new) % layout.BLOCK_SIZE)
        struct.pack_into("<Q", new, section.places[0], len(new))
        new += model if section is replaced else view[section.begin : section.end]
        struct.pack_into("<Q", new, section.places[1], len(new))
    return bytes(new)


def _sections(content: Content) -> list[_Section]:
    try:
        (major,) = struct.unpack_from("<I", content, len(layout.HEADER_MAGIC_BYTES))
        is_known = major == layout.LITERTLM_MAJOR_VERSION
        require(is_known, f"it is a .litertlm file of version {major}, which glfuse cannot read")
        (end,) = struct.unpack_from("<Q", content, layout.HEADER_END_LOCATION_BYTE_OFFSET)
        listing = schema.LiteRTLMMetaData.GetRootAs(content[_START:end], 0).SectionMetadata()
        require_count(count := listing.ObjectsLength(), "sections", _MOST_SECTIONS)
        sections = [_section(listing.Objects(number)) for number in range(count)]
    except InputError:
        raise
    except DAMAGE:
        raise InputError("it is a .litertlm file whose header is damaged") from None
    is_whole = all(end <= section.begin <= section.end <= len(content) for section in sections)
    require(is_whole, "it is a truncated .litertlm file: a section lies past its end")
    return sections


def _section(entry: Any) -> _Section:
    """The package's own unpacking into objects raises a NameError, so the tables are read."""
    table, name = entry._tab, "model"
    for item in map(entry.Items, range(entry.ItemsLength())):
        if item.Key() == b"model_type" and item.ValueType() == schema.VData.StringValue:
            value = schema.StringValue()
            value.Init(item.Value().Bytes, item.Value().Pos)
            name = text(value.Value()).lower().removeprefix("tf_lite_")
    begin, end = (_START + table.Pos + table.Offset(slot) for slot in (_BEGIN_SLOT, _END_SLOT))
    return _Section(entry.DataType(), name, entry.BeginOffset(), entry.EndOffset(), (begin, end))


def _models(sections: Sequence[_Section]) -> dict[str, _Section]:
    kinds, models, counts = schema.AnySectionDataType, {}, Counter[str]()
    has_weights_apart = any(section.kind == kinds.TFLiteWeights for section in sections)
    require(not has_weights_apart, "its weights lie in a section apart, which glfuse cannot read")
    for section in (section for section in sections if section.kind == kinds.TFLiteModel):
        counts[section.name] += 1
        number = f"-{counts[section.name]}" if counts[section.name] > 1 else ""
        models[f"{section.name}{number}.tflite"] = section
    require(models, "it is a .litertlm file with no .tflite model in it")
    return models
