"""The passes of sorting, selecting and suppressing. Only lowering makes these operations."""

from dataclasses import dataclass

from glfuse.ir import xla
from glfuse.ir.graph import Graph
from glfuse.ir.ops import Op, Operator
from glfuse.ir.tensor import DType

CHUNK = 16  # keys for each maximum of the next level


def record_words(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 else 1


@dataclass(frozen=True)
class SortRecords(Op):
    """int32 [line, place, word]: the bits of each operand's element, then its place on the axis.

    Records of two words are `paired` in one texel, which halves what every pass moves.
    """

    axis: int
    paired: bool


@dataclass(frozen=True, eq=False)
class MergeRuns(Op):
    """Merges neighbouring sorted runs of `width` records. `keys` are the operands they hold."""

    width: int
    comparator: Graph[Operator]
    keys: tuple[int, ...]
    length: int
    paired: bool


class ChunkMaxima(Op):
    """The largest of every `CHUNK` int32 keys in a row."""


class SelectBest(Op):
    """[row, rank, (key, position)] of a row's largest keys.

    A second operand is the same for the row's chunk maxima, and only those chunks are searched.
    """


class TakeBest(Op):
    """From an array and its `SelectBest`: the values and their positions, in one dispatch."""


@dataclass(frozen=True)
class SuppressRun(Op):
    """Offers `length` more of the sorted candidates, from `start` on, to the boxes kept so far.

    Operands: boxes, sorted scores, their order, and the last run's result. That is
    [row, 1 + slots, 1]: how many boxes are kept, less one, and then which. It starts as all -1.
    """

    whole: xla.Suppress
    start: int
    length: int
