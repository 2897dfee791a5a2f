"""Which models a run of pytest must test. It imports nothing that pytest has not."""

import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

from glfuse.base.errors import InputError, require
from glfuse.base.files import decode_text, models_under, read_bytes


def settings_folder(config: pytest.Config) -> Path | None:
    """In a repository of several projects, pytest's root may lie above the one that is tested."""
    starts = (*_given(config), config.invocation_params.dir, config.rootpath)
    return next(filter(None, map(_settings_above, starts)), None)


def _given(config: pytest.Config) -> list[Path]:
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        return []
    return _absolute(config.invocation_params.dir, (arg.partition("::")[0] for arg in config.args))


def _settings_above(root: Path) -> Path | None:
    """That of the nearest pyproject.toml, if it has a table for glfuse, however that is spelt."""
    for folder in (root, *root.parents):
        if (path := folder / "pyproject.toml").is_file():
            text = decode_text(read_bytes(path)) or ""
            try:
                is_set = "glfuse" in text and "glfuse" in tomllib.loads(text).get("tool", {})
            except tomllib.TOMLDecodeError as error:
                raise InputError(f"{path}: {error}") from None
            return folder if is_set else None
    return None


@dataclass(frozen=True)
class Selection:
    known: frozenset[Path]  # with links resolved
    wanted: list[Path]
    left_out: list[Path]  # folders of the settings that the command line does not reach

    @classmethod
    def of(cls, config: pytest.Config, settings: Iterable[Path]) -> "Selection":
        """Only paths that pick single tests or some of the models narrow the settings' folders."""
        here = config.invocation_params.dir
        asked = _absolute(here, config.getoption("glfuse_models"))
        named, given = _absolute(here, settings), _given(config)
        is_narrowed = any(not path.is_dir() or _lies_in(path, named) for path in given)
        ignored = _absolute(here, config.getoption("ignore") or ())
        known: set[Path] = set()
        wanted, left_out = [], []
        for folder in dict.fromkeys([*named, *asked]):
            models = models_under(folder) if folder.is_dir() else []
            require(models, f"there is no model in {folder}")
            known.update(model.resolve() for model in models)
            if is_narrowed and folder not in asked:
                models = [model for model in models if _lies_in(model, given)]
                left_out += [] if models else [folder]
            # To ignore `build` is not to ignore a `build/models` that was named.
            parts = [path for path in ignored if _lies_in(path, [folder])]
            wanted += [model for model in models if not _lies_in(model, parts)]
        return cls(frozenset(known), list(dict.fromkeys(wanted)), left_out)


def _absolute(here: Path, paths: Iterable[str | Path]) -> list[Path]:
    return [Path(os.path.normpath(here / path)) for path in paths]


def _lies_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(
        path.is_relative_to(folder) or path.resolve().is_relative_to(folder.resolve())
        for folder in folders
    )
