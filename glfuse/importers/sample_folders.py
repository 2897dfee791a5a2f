"""Finds the samples in a folder, and says what else is there."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from glfuse.base.errors import InputError
from glfuse.base.text import counted
from glfuse.importers import raw_files

_MOST_NAMED = 3


def samples_in(folder: Path) -> tuple[list[Path], str | None]:
    """The files at any depth, in order, and a note on those that are left out."""
    from glfuse.importers.pictures import picture_suffixes  # Pillow is slow to import

    paths, samples = list(_visible_files(folder, set())), list[Path]()
    # Recordings and dumps often lie beside the arrays that were made from them.
    for suffixes in ({".npz", ".npy", *picture_suffixes()}, {".wav"}, raw_files.SUFFIXES):
        samples = samples or [path for path in paths if path.suffix.lower() in suffixes]
    others = [str(path.relative_to(folder)) for path in sorted({*paths} - {*samples})]
    if not samples:
        rest = f", only {_listing(others)}" if others else ""
        raise InputError(f"{folder} holds no arrays, pictures or sound that glfuse reads{rest}")
    if not others:
        return samples, None
    left_out = f"left out {counted(len(others), 'file')} of {folder}"
    return samples, f"{left_out}, as no samples like the others: {_listing(others)}"


def _visible_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, and one that leads to a folder already seen adds nothing."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        folders = set(filter(Path.is_dir, paths))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    for path in paths:
        yield from _visible_files(path, seen) if path in folders else [path]


def _listing(names: Sequence[str]) -> str:
    """One of each kind comes first, so that many labels do not hide a photo."""
    kinds = {Path(name).suffix.lower(): name for name in reversed(names)}
    named = list(dict.fromkeys([*sorted(kinds.values()), *names]))[: max(_MOST_NAMED, len(kinds))]
    rest = len(names) - len(named)
    return ", ".join(named) + (f" and {rest:,} more" if rest else "")
