"""A project's `[tool.glfuse]` table, and the checks that it asks for."""

import re
import tomllib
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from glfuse.base.choices import GL_ENGINE, SHADER_ENGINES
from glfuse.base.errors import InputError
from glfuse.base.files import decode_text, read_bytes
from glfuse.checking.report import Report
from glfuse.importers import ModelSource
from glfuse.testing.assertions import Guarded

_Tolerance = float | dict[str, float]


class _ModelSettings(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    engine: str | None = None
    engine_command: str | None = None
    captured: str | None = None
    timeout: float | None = None
    litert: str | None = None
    fusion: str | None = None
    precision: str | None = None
    device: str | None = None
    inputs: str | None = None
    pixel_range: str | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    sample_rate: int | None = None
    seed: int | None = None
    signature: str | None = None
    shapes: list[list[int]] | None = None
    switch_off: list[str] | None = None
    accept: list[str] | None = None
    tolerance: _Tolerance | None = None
    drift: _Tolerance | None = None


class _Table(_ModelSettings):
    models: list[str] = []
    baselines: str = "glfuse-baselines"
    model: dict[str, _ModelSettings] = {}


@dataclass(frozen=True)
class Project:
    root: Path
    table: _Table

    @classmethod
    def read(cls, root: Path) -> "Project":
        path = root / "pyproject.toml"
        try:
            document = tomllib.loads(decode_text(read_bytes(path)) or "") if path.exists() else {}
            return cls(root, msgspec.convert(document.get("tool", {}).get("glfuse", {}), _Table))
        except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
            raise InputError(f"[tool.glfuse] in {path}: {error}") from None

    def guard(
        self, model: ModelSource, update: bool, name: str | None = None, **given: Any
    ) -> Report:
        """Check a model, and compare it with its baseline."""
        __tracebackhide__ = True
        if not isinstance(model, bytes) and (self.root / model).exists():
            model = self.root / model
        model_name = self._name_of(model)
        if isinstance(model, str) and (self.root / _bundle_of(model)).is_file():
            model = self.root / model
        if not (name := name or (model_name and _as_file_name(model_name))):
            raise InputError("a model given as bytes needs a `name` for its baseline")
        settings = self._settings(model_name or name) | given
        drift = settings.pop("drift", settings.get("tolerance"))
        guarded = Guarded.of(model, **settings)
        guarded.assert_equivalent()
        first, notes = guarded.parts[0], []
        for part in guarded.parts:
            report = part.report
            # The first signature's baselines have no signature in their names.
            is_further = report.signature != first.report.signature
            stem = f"{name}.{quote(report.signature or '', safe='')}" if is_further else name
            path = self.root / self.table.baselines / f"{stem}.{_variant(report)}.json"
            if update or part.checked is first.checked or path.exists():
                part.assert_as_before(path, drift, update)
            else:
                what = report.engine + f", signature {report.signature!r}" * is_further
                notes.append(
                    f"no baseline guards {what}; run pytest with --glfuse-update to add it"
                )
        return replace(guarded.report, notes=(*guarded.report.notes, *notes))

    def name_of_member(self, bundle: Path, member: str) -> str:
        """For its baseline. Quoted, since a name in an archive may lead anywhere."""
        return f"{self._name_of(bundle)}/{quote(member, safe='')}"

    def idle_patterns(self) -> list[str]:
        """Probably typos, but no error: a pattern may also match the `name` given to a guard."""

        def matches_a_file(pattern: str) -> bool:
            pattern = _bundle_of(pattern)
            folder = re.split(r"[*?[]", pattern)[0].rpartition("/")[0].lstrip("/")
            folders = *self.table.models, folder
            files = (path for name in folders for path in (self.root / name).rglob("*"))
            return any(fnmatchcase(self._name_of(path) or "", pattern) for path in files)

        return [pattern for pattern in self.table.model if not matches_a_file(pattern)]

    def _name_of(self, model: ModelSource) -> str | None:
        if isinstance(model, bytes):
            return None
        path = Path(file := _bundle_of(str(model)))
        is_inside = path.is_relative_to(self.root) and ".." not in path.parts
        name = path.relative_to(self.root).as_posix() if is_inside else path.name
        return name + str(model).removeprefix(file)

    def _settings(self, name: str) -> dict[str, Any]:
        """The general settings, then those of each pattern that matches, in the file's order."""
        matching = (
            overrides
            for pattern, overrides in self.table.model.items()
            if fnmatchcase(name, pattern) or fnmatchcase(_bundle_of(name), pattern)
        )
        settings = {
            key: value
            for source in (self.table, *matching)
            for key in _ModelSettings.__struct_fields__
            if (value := getattr(source, key)) is not None
        }
        paths = (key for key in ("inputs", "captured") if key in settings)
        return settings | {key: self.root / settings[key] for key in paths}


def _bundle_of(name: str) -> str:
    """`hands.task` of `hands.task:palm`; any other name stays."""
    return re.split(r"(?i)(?:(?<=\.task)|(?<=\.litertlm)):", name)[0]


def _as_file_name(name: str) -> str:
    """A member's folders inside its bundle must not lead its baseline elsewhere."""
    bundle = _bundle_of(name)
    return bundle + name.removeprefix(bundle).replace("/", "%2F")


def _variant(report: Report) -> str:
    if report.engine in SHADER_ENGINES:
        mode = report.fusion if report.engine == GL_ENGINE else report.engine
        return f"{mode}-{report.precision}-{report.device}"
    return f"{report.engine}-{report.precision}"
