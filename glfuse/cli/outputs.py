"""What a command makes sure of, before its work, about the files that it will write."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path

import click

from glfuse.base.errors import InputError, require
from glfuse.base.files import files_under, is_standard_output, require_writable

# glfuse writes these, and reads none of them from a folder of samples.
_NEVER_SAMPLES = (".tflite", ".html", ".xml", ".md", ".py")


def reserve(
    outputs: Iterable[Path | None], inputs: Iterable[object], as_json: bool = False
) -> None:
    """If an output is standard output, the command's own text moves to standard error."""
    paths = [path for path in outputs if path]
    protect_inputs(paths, inputs)
    is_distinct = len(set(map(os.path.realpath, paths))) == len(paths)
    require(is_distinct, f"the outputs need a file each, not {' and '.join(map(str, paths))}")
    for path in paths:
        require_writable(path)
        if is_standard_output(path):
            require(not as_json, f"{path} is standard output, where --json prints; drop one")
            click.get_current_context().with_resource(redirect_stdout(sys.stderr))


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """An input is a file, or a folder of samples. Whatever is no path is passed over."""
    existing = list(filter(os.path.isfile, outputs))
    for given in _files_of(inputs) if existing else ():
        for output in existing:
            with suppress(OSError):
                if output.samefile(given):
                    raise InputError(f"{output} is an input, and glfuse does not overwrite those")


def _files_of(inputs: Iterable[object]) -> Iterator[Path]:
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            continue
        if os.path.isdir(given):  # noqa: PTH112 - unlike Path's, it takes any string
            inside = files_under(Path(given))
            yield from (path for path in inside if path.suffix.lower() not in _NEVER_SAMPLES)
        else:
            yield Path(given)
