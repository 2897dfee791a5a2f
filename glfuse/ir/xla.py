"""The operations that follow XLA's semantics: ordering, gathering, random state and control."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from glfuse.base.errors import require
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Shape
from glfuse.ir.ops import Elementwise, Op, Operator, Reshape
from glfuse.ir.tensor import BOOL, DType, Tensor

Algorithm = Literal["philox", "threefry"]

ALGORITHM_IDS: dict[int, Algorithm] = {1: "philox", 2: "threefry"}  # TensorFlow's
COUNTER_WORDS: dict[Algorithm, int] = {"philox": 2, "threefry": 1}  # of 64 bits; the key follows


def require_scalar_function(
    region: Graph[Operator], role: str, takes: Sequence[DType], gives: Sequence[DType]
) -> None:
    """A comparator or a reducer runs inside a shader, on one element of each operand."""
    for side, verb, dtypes in ((region.inputs, "take", takes), (region.outputs, "return", gives)):
        wanted = ", ".join(f"{dtype}[]" for dtype in dtypes)
        found = ", ".join(tensor.describe() for tensor in side)
        require(found == wanted, f"the {role} must {verb} ({wanted}), not ({found})")
    for node in region:
        is_scalar = all(tensor.size == 1 for tensor in (*node.inputs, *node.outputs))
        require(
            is_scalar and isinstance(node.op, Elementwise | Reshape | Broadcast),
            f"the {role} may only compute on scalars, but holds {node.origins[0].name} "
            f"{node.output.name!r}, which is {node.output.describe()}",
        )


def require_equal_dimensions(operands: Sequence[Tensor]) -> None:
    require(operands, "it needs at least one operand")
    for position, tensor in enumerate(operands):
        require(
            tensor.shape == operands[0].shape,
            f"the operands' dimensions must match, but operand {position} is "
            f"{tensor.describe()} and operand 0 is {operands[0].describe()}",
        )


@dataclass(frozen=True)
class Iota(Op):
    axis: int


@dataclass(frozen=True)
class Broadcast(Op):
    """Input axis i becomes output axis `axes[i]`."""

    axes: Shape


class GetTupleElement(Op):
    """One use of one result of a sort. Other tuples leave no trace in the graph."""


@dataclass(frozen=True, eq=False)
class Sort(Op):
    """Stable. The comparator takes the left and the right element of each operand in turn."""

    axis: int
    comparator: Graph[Operator]

    def validate(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        require_equal_dimensions(inputs)
        rank = inputs[0].rank
        require(0 <= self.axis < rank, f"dimension {self.axis} does not exist at rank {rank}")
        pairs = [tensor.value_dtype for tensor in inputs for _ in range(2)]
        require_scalar_function(self.comparator, "comparator", pairs, [BOOL])
        shapes = [[tensor.shape for tensor in side] for side in (inputs, outputs)]
        require(shapes[0] == shapes[1], "the results' dimensions must match the operands'")


@dataclass(frozen=True)
class TopK(Op):
    """The values and int32 positions of the best along the last axis; ties go to the lower one.

    Floats are in the total order, except that -0 equals +0 if `zeros_tie`.
    """

    largest: bool = True
    zeros_tie: bool = False

    @property
    def label(self) -> str:
        return "topk"


@dataclass(frozen=True)
class ArgExtreme(Op):
    """The int32 position of the first largest or smallest element along an axis."""

    axis: int
    largest: bool

    @property
    def label(self) -> str:
        return "arg_max" if self.largest else "arg_min"


@dataclass(frozen=True, eq=False)
class Fold(Op):
    """Reduces N arrays together. The reducer takes N totals, then N elements.

    The N initial values follow the arrays. With several `parts` there are none, and the outputs'
    first axis holds a partial result for each run of elements. Elements are combined in order.
    """

    axes: Shape
    reducer: Graph[Operator]
    parts: int = 1

    @property
    def label(self) -> str:
        return "reduce"


@dataclass(frozen=True)
class Suppress(Op):
    """Greedy non-maximum suppression of [n, 4] corner boxes under each row of [rows, n] scores.

    A row of the output lists the boxes that are kept, best first, and then -1.
    """

    least_score: float
    most_overlap: float


class DynamicUpdateSlice(Op):
    """Operands: the array, the update, and a vector of starts, which are clamped."""


@dataclass(frozen=True)
class RandomBlocks(Op):
    """Row j is the block of counter + j. The operand holds the uint64 counter, then the key."""

    algorithm: Algorithm
    carries: bool = True  # from the counter's low 64 bits into its high ones

    @property
    def label(self) -> str:
        return self.algorithm


class RngReadAndSkip(Op):
    """From a state, an algorithm id and a delta: the old state as int64[3], and the new state."""


@dataclass(frozen=True, eq=False)
class Control(Op):
    """The host chooses which of `regions` runs next."""

    name: str
    regions: tuple[Graph[Operator], ...]


class While(Control):
    """The regions are the condition and the body. The operands are the carried values."""


class Conditional(Control):
    """An int32 picks the region, the last if it is out of range; each region's operands follow."""

    def branch(self, index: int) -> tuple[int, slice]:
        """The region that an index picks, and where its operands are among the node's."""
        region = index if 0 <= index < len(self.regions) else len(self.regions) - 1
        first = 1 + sum(len(earlier.inputs) for earlier in self.regions[:region])
        return region, slice(first, first + len(self.regions[region].inputs))
