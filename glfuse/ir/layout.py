"""How a tensor's elements lie in a GPU buffer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
Size3 = tuple[int, int, int]

LANES = 4


def divide_up(amount: int, part: int) -> int:
    return -(-amount // part)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


@dataclass(frozen=True)
class Layout:
    """Row-major elements folded to height, width and channels, and stored as PHWC4.

    Channels go in slices of four lanes, ordered slice, row, column. Leading axes fold into the
    height, so any rank fits, and a vector is simply stored in order.
    """

    height: int
    width: int
    channels: int

    @classmethod
    def of(cls, shape: Shape) -> "Layout":
        *leading, width, channels = (1, 1, *shape)
        return cls(math.prod(leading), width, channels)

    @property
    def slices(self) -> int:
        return divide_up(self.channels, LANES)

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def texels(self) -> int:
        return self.pixels * self.slices

    @property
    def grid(self) -> Size3:
        return self.width, self.height, self.slices

    def blank(self, dtype: npt.DTypeLike) -> Array:
        """A buffer's contents, all zeros."""
        return np.zeros((self.slices, self.pixels, LANES), dtype)

    def pack(self, values: Array, packed: Array) -> Array:
        """Fill a buffer's contents, leaving the spare lanes as they are."""
        rows = np.asarray(values).reshape(self.pixels, self.channels)
        whole, rest = divmod(self.channels, LANES)
        packed[:whole] = rows[:, : whole * LANES].reshape(self.pixels, whole, LANES).swapaxes(0, 1)
        for lane in range(rest):
            packed[whole, :, lane] = rows[:, whole * LANES + lane]
        return packed

    def spare_lanes(self, stored: Array) -> Array:
        """A view of what a buffer's contents hold beyond the last channel."""
        return stored[-1:, :, self.channels - (self.slices - 1) * LANES :]

    def unpack(self, stored: Array) -> Array:
        """The elements of a buffer's contents, as (pixels, channels)."""
        rows = stored.reshape(self.slices, self.pixels, LANES).swapaxes(0, 1)
        return rows.reshape(self.pixels, self.slices * LANES)[:, : self.channels]


def divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})
