"""Reads the samples in files of arrays, pictures and sound, and holds those of only one file."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from glfuse.base.errors import InputError, require
from glfuse.base.files import read_bytes
from glfuse.base.text import counted
from glfuse.importers import ModelFile
from glfuse.importers.arrays import fit_samples, input_keys
from glfuse.importers.encoding import Encoding
from glfuse.importers.numpy_files import Archive, read_array
from glfuse.importers.raw_files import is_raw, raw_array, read_named
from glfuse.importers.sample import Sample, Unread, numbered
from glfuse.ir.layout import Array, Shape

_FRAMES = "of a picture with several frames or pages, only the first is read"
_MIXED = "the channels of a sound are averaged, since the model takes one"
_NPY = b"\x93NUMPY"


class SampleFiles:
    """`shapes` and `note` are for pictures and raw files, whose own shapes do not count."""

    def __init__(
        self,
        file: ModelFile,
        shapes: list[Shape],
        note: str | None,
        encoding: Encoding,
        is_recording: bool,
    ) -> None:
        self._file, self._shapes, self._note = file, shapes, note
        self._encoding, self._is_recording = encoding, is_recording
        self.has_read_picture = False
        self._latest: dict[Path, list[list[Array]]] = {}

    def samples(self, path: Path, content: bytes, is_alone: bool) -> list[Sample]:
        """A file among others is tested now, and read again when its turn comes."""
        with _naming(path):
            if is_raw(path) or _is_numpy(content):
                found = numbered(str(path), self._decoded(path, content))
            elif _is_sound(content):
                found = [self._sound(path, content)]
            else:
                found = [self._picture(path, content)]
            if is_alone and isinstance(found[0].content, Unread):  # a pipe cannot be read twice
                return [found[0]._replace(content=self._decoded(path, content)[0])]
        if is_alone:
            return found
        return [
            sample._replace(
                content=Unread(sample.shapes, partial(self._read, path, number, sample.shapes))
            )
            for number, sample in enumerate(found)
        ]

    def named(self, description: str, files: Mapping[str, Path]) -> list[Sample]:
        """One sample, from a raw file for each input."""
        with _naming(description):
            return [Sample(description, read_named(self._file, files, self._shapes), self._note)]

    def _sound(self, path: Path, content: bytes) -> Sample:
        from glfuse.importers.sounds import read_sound  # libsndfile is slow to load

        array, rate, is_mixed = read_sound(content, self._file, self._encoding.sample_rate)
        remarks = (_MIXED,) if is_mixed else ()
        return Sample(f"{path}, as {rate:,} samples a second", [array], remarks=remarks)

    def _picture(self, path: Path, content: bytes) -> Sample:
        from glfuse.importers import pictures  # Pillow is slow to import

        self.has_read_picture = True
        remarks = (_FRAMES,) if pictures.count_frames(content) > 1 else ()
        pictures.require_picture_input(self._file.reader.inputs, self._shapes, self._encoding)
        unread = Unread(self._shapes, partial(self._read, path, 0, self._shapes))
        return Sample(f"{path}, as a picture in {self._encoding}", unread, self._note, remarks)

    def _read(self, path: Path, number: int, shapes: list[Shape]) -> list[Array]:
        if path not in self._latest:
            self._latest.clear()
            content = read_bytes(path)
            with _naming(path):
                self._latest[path] = self._decoded(path, content)
        held = self._latest[path]
        if number >= len(held) or [array.shape for array in held[number]] != shapes:
            raise InputError(f"{path} has changed since glfuse first read it")
        return held[number]

    def _decoded(self, path: Path, content: bytes) -> list[list[Array]]:
        if is_raw(path) and not content.startswith(_NPY):
            return [[self._raw(content)]]
        if _is_sound(content):
            return [self._sound(path, content).arrays]
        if _is_numpy(content):
            return fit_samples(self._file, self._stored_arrays(content))
        from glfuse.importers.pictures import read_picture

        tensor = self._file.reader.inputs[0]
        return [[read_picture(content, tensor, self._shapes[0], self._encoding)]]

    def _raw(self, content: bytes) -> Array:
        inputs = self._file.reader.inputs
        advice = "give a folder with NAME.bin for each, or NAME:FILE,NAME:FILE"
        require(len(inputs) == 1, f"the model takes {counted(len(inputs), 'input')}; {advice}")
        return raw_array(content, inputs[0], self._shapes[0])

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
    return content.startswith((b"PK", _NPY))


def _is_sound(content: bytes) -> bool:
    return content[8:12] == b"WAVE"


@contextmanager
def _naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
