"""Values that wait in a temporary file, since memory would not hold them all."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from glfuse.base.scratch import no_room
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import DType, Tensor

_LEAST_BYTES = 1 << 16  # a smaller array stays in memory


class _Place(NamedTuple):
    offset: int
    shape: Shape
    dtype: DType


class Spilled(Mapping[Tensor, Array]):
    """Each look reads the array again. The file has no name, and goes with this object."""

    def __init__(self, items: Iterable[tuple[Tensor, Array]] = ()) -> None:
        self._entries: dict[Tensor, Array | _Place] = {}
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise no_room(error) from None
        weakref.finalize(self, self._file.close)
        for tensor, values in items:
            self.add(tensor, values)

    def add(self, tensor: Tensor, values: Array) -> Array:
        """Returns the values, so that it can serve as the reference's `adjust`."""
        if values.nbytes < _LEAST_BYTES:
            self._entries[tensor] = values
            return values
        place = _Place(self._file.seek(0, 2), values.shape, values.dtype)
        try:
            np.ascontiguousarray(values).tofile(self._file)
        except OSError as error:
            raise no_room(error) from None
        self._entries[tensor] = place
        return values

    def __getitem__(self, tensor: Tensor) -> Array:
        entry = self._entries[tensor]
        if not isinstance(entry, _Place):
            return entry
        self._file.seek(entry.offset)
        return np.fromfile(self._file, entry.dtype, np.prod(entry.shape, dtype=int)).reshape(
            entry.shape
        )

    def __contains__(self, tensor: object) -> bool:
        return tensor in self._entries

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
