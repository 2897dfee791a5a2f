"""Reads the samples in .npz, .npy and picture files, and holds those of only one file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from glfuse.base.errors import InputError
from glfuse.base.files import read_bytes
from glfuse.importers import ModelFile
from glfuse.importers.arrays import fit_samples, input_keys
from glfuse.importers.numpy_files import Archive, read_array
from glfuse.importers.sample import Sample, Unread, numbered
from glfuse.ir.layout import Array, Shape

_FRAMES = "of a picture with several frames or pages, only the first is read"


class SampleFiles:
    """`shapes` and `note` are for pictures, which have no shape of their own that counts."""

    def __init__(
        self,
        file: ModelFile,
        shapes: list[Shape],
        note: str | None,
        pixel_range: str,
        is_recording: bool,
    ) -> None:
        self._file, self._shapes, self._note = file, shapes, note
        self._pixel_range, self._is_recording = pixel_range, is_recording
        self._latest: dict[Path, list[list[Array]]] = {}

    def samples(self, path: Path, content: bytes, is_alone: bool) -> list[Sample]:
        """A file among others is tested now, and read again when its turn comes."""
        with _naming(path):
            if _is_numpy(content):
                found = numbered(str(path), self._decoded(content))
            else:
                found = [self._picture(path, content)]
            if is_alone:  # it may be a pipe, which cannot be read twice
                is_read = _is_numpy(content)
                return found if is_read else [found[0]._replace(content=self._decoded(content)[0])]
        return [
            sample._replace(
                content=Unread(sample.shapes, partial(self._read, path, number, sample.shapes))
            )
            for number, sample in enumerate(found)
        ]

    def _picture(self, path: Path, content: bytes) -> Sample:
        from glfuse.importers import pictures  # Pillow is slow to import

        remarks = (_FRAMES,) if pictures.count_frames(content) > 1 else ()
        pictures.require_picture_input(self._file.reader.inputs, self._shapes, self._pixel_range)
        unread = Unread(self._shapes, partial(self._read, path, 0, self._shapes))
        return Sample(f"{path}, as a picture in [{self._pixel_range}]", unread, self._note, remarks)

    def _read(self, path: Path, number: int, shapes: list[Shape]) -> list[Array]:
        if path not in self._latest:
            self._latest.clear()
            content = read_bytes(path)
            with _naming(path):
                self._latest[path] = self._decoded(content)
        held = self._latest[path]
        if number >= len(held) or [array.shape for array in held[number]] != shapes:
            raise InputError(f"{path} has changed since glfuse first read it")
        return held[number]

    def _decoded(self, content: bytes) -> list[list[Array]]:
        if _is_numpy(content):
            return fit_samples(self._file, self._stored_arrays(content))
        from glfuse.importers.pictures import read_picture

        tensor = self._file.reader.inputs[0]
        return [[read_picture(content, tensor, self._shapes[0], self._pixel_range)]]

    def _stored_arrays(self, content: bytes) -> list[Array]:
        try:
            if not content.startswith(b"PK"):
                return [read_array(io.BytesIO(content))]
            archive = Archive(content)
            return list(map(archive.read, self._keys(archive.names)))
        except InputError:
            raise
        except Exception as error:  # NumPy passes on what zipfile and its header parser raise
            raise InputError(f"it is not a readable NumPy file: {error}") from None

    def _keys(self, held: list[str]) -> list[str]:
        count = len(self._file.reader.inputs)
        is_in_order = held == [f"arr_{i}" for i in range(count)]  # np.savez(path, *arrays)
        # The only array of a recording is its output.
        is_only_one = len(held) == count == 1 and not self._is_recording
        return held if is_in_order or is_only_one else input_keys(self._file, held)


def _is_numpy(content: bytes) -> bool:
    return content.startswith((b"PK", b"\x93NUMPY"))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
