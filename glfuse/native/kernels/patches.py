"""The geometry of a rectangle of output pixels whose windows overlap."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import NamedTuple

from glfuse.ir.layout import Shape, divide_up
from glfuse.ir.ops import Window

_MOST_PRODUCTS_UNROLLED = 40


class Read(NamedTuple):
    """One texel, placed relative to the patch's first window."""

    across: int
    down: int
    check: str  # that it lies inside the map; empty if it always does
    uses: list[tuple[int, int]]  # (pixel, tap)


@dataclass(frozen=True)
class Patch:
    window: Window
    source: Shape
    target: Shape
    columns: int
    rows: int

    @property
    def pixels(self) -> int:
        return self.columns * self.rows

    @property
    def across(self) -> int:
        """Patches in a row of the output."""
        return divide_up(self.target[2], self.columns)

    @property
    def down(self) -> int:
        return divide_up(self.target[1], self.rows)

    @property
    def span(self) -> int:
        """The window's rows in one turn of the loop. Only rows in one turn can share texels."""
        is_small = self.pixels * self.window.taps <= _MOST_PRODUCTS_UNROLLED
        return self.window.size[0] if self.rows > 1 or is_small else 1

    @property
    def turns(self) -> int:
        return self.window.size[0] // self.span

    def _offsets(self, axis: int) -> dict[int, list[tuple[int, int]]]:
        """Along one axis: for each offset that is read, the (pixel, tap) pairs that read it."""
        pixels, taps = (self.columns, self.window.size[1]) if axis else (self.rows, self.span)
        offsets = defaultdict(list)
        for pixel, tap in product(range(pixels), range(taps)):
            offset = pixel * self.window.stride[axis] + tap * self.window.dilation[axis]
            offsets[offset].append((pixel, tap))
        return offsets

    @property
    def reads_per_turn(self) -> int:
        return len(self._offsets(0)) * len(self._offsets(1))

    def reads(self) -> Iterator[Read]:
        width = self.window.size[1]
        for (down, by_row), (across, by_column) in product(
            *(self._offsets(a).items() for a in (0, 1))
        ):
            uses = [(y * self.columns + x, i * width + j) for y, i in by_row for x, j in by_column]
            checks = filter(None, (self._check(0, down), self._check(1, across)))
            yield Read(across, down, " && ".join(checks), uses)

    def _check(self, axis: int, offset: int) -> str:
        window, size = self.window, self.source[1 + axis]
        last_pixel = (self.across - 1) * self.columns if axis else (self.down - 1) * self.rows
        last_turn = 0 if axis else (self.turns - 1) * window.dilation[0]
        lowest = offset - window.before[axis]
        highest = lowest + last_pixel * window.stride[axis] + last_turn
        return "" if lowest >= 0 and highest < size else f"uint(at.{'yx'[axis]}) < {size}u"

    def places(self) -> Iterator[tuple[int, int, int, list[str]]]:
        """Each pixel, where it lies in the patch, and the checks that it lies in the output."""
        _, height, width, _ = self.target
        for pixel, (down, across) in enumerate(product(range(self.rows), range(self.columns))):
            sides = ("x", across, width, self.columns), ("y", down, height, self.rows)
            checks = [
                f"first.{a} + {i} < {n}" for a, i, n, step in sides if i >= (n % step or step)
            ]
            yield pixel, across, down, checks


@dataclass(frozen=True)
class Strip(Patch):
    """A tall patch, which a loop slides down: a turn reads one stride of rows, and ends one row."""

    @property
    def open_rows(self) -> int:
        """The output rows whose windows share an input row."""
        return divide_up(self.window.size[0], self.window.stride[0])

    @property
    def first_turn(self) -> int:
        """Turns that would read only the padding above the map are left out."""
        above = self.window.before[0] // self.window.stride[0] if self.down == 1 else 0
        return min(above, self.open_rows - 1)

    @property
    def turns(self) -> int:
        return self.rows + self.open_rows - 1 - self.first_turn

    def age_of(self, tap: int) -> int:
        """The turns since a window was opened, when it comes to a tap."""
        return tap // self.window.size[1] // self.window.stride[0]

    def _offsets(self, axis: int) -> dict[int, list[tuple[int, int]]]:
        if axis:
            return super()._offsets(axis)
        height, stride = self.window.size[0], self.window.stride[0]
        return {top: [(0, row) for row in range(top, height, stride)] for top in range(stride)}

    def _check(self, axis: int, offset: int) -> str:
        return super()._check(axis, offset) if axis else f"uint(at.y) < {self.source[1]}u"

    def places_in_row(self) -> Iterator[tuple[int, list[str]]]:
        """Each pixel of the `row` that a turn ends, and the checks that it is one to store."""
        below = [f"row < {self.target[1]}"] if self.target[1] % self.rows else []
        for pixel, _, _, checks in islice(self.places(), self.columns):
            yield pixel, ["row >= first.y", *below, *checks]
