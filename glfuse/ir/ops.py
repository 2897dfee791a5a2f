"""What the nodes of an operator graph compute. Maps are BHWC, and pairs are (height, width)."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from glfuse.ir.graph import Node
from glfuse.ir.layout import LANES, Array, Shape, divide_up
from glfuse.ir.tensor import Tensor

Pair = tuple[int, int]


class Op:
    """Base of the operations. Operands that must be constant are their attributes."""

    @property
    def label(self) -> str:
        return re.sub(r"(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()

    def validate(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Raise an `InputError` if these tensors do not fit the operation."""


@dataclass(frozen=True, eq=False)
class Operator(Node):
    op: Op

    @classmethod
    def of(cls, op: Op, inputs: Iterable[Tensor], output: Tensor, source: Node) -> "Operator":
        """A node that stands for `source`, or for a part of it."""
        return cls(op.label, tuple(inputs), (output,), source.origins, op)

    def validate(self) -> None:
        self.op.validate(self.inputs, self.outputs)


@dataclass(frozen=True)
class Window:
    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)  # padding
    after: Pair = (0, 0)

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def is_padded(self) -> bool:
        return any(self.before + self.after)

    @property
    def is_pointwise(self) -> bool:
        return self == Window()

    def padded_by(self, before: Pair, after: Pair) -> "Window":
        (top, left), (bottom, right) = self.before, self.after
        return replace(
            self,
            before=(top + before[0], left + before[1]),
            after=(bottom + after[0], right + after[1]),
        )

    def reach(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def output_shape(self, shape: Shape, channels: int) -> Shape:
        height, width = (
            (size + self.before[axis] + self.after[axis] - self.reach(axis)) // self.stride[axis]
            for axis, size in enumerate(shape[1:3])
        )
        return shape[0], max(height + 1, 0), max(width + 1, 0), channels


@dataclass(frozen=True, eq=False)
class IntegerSum:
    """A quantized layer's sum is a whole number of `units`, and is rounded to steps of `scale`."""

    units: Array  # one, or one for each output channel
    scale: float


@dataclass(frozen=True, eq=False)
class Weighted(Op):
    """Weights are (output channel, height, width, input channel)."""

    weights: Array  # if large, perhaps a `Deferred`
    bias: Array | None
    window: Window = Window()
    integer_sum: IntegerSum | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False)
class Convolution(Weighted):
    """Grouped, if the input has more channels than the weights."""

    was_sparse: bool = False


class Depthwise(Weighted):
    """The weights have one input channel; output channel o reads input channel o // multiplier."""


class TransposedConvolution(Weighted):
    """Input pixel i adds to output pixels i * stride + tap - window.before."""


class FullyConnected(Weighted):
    """Reads its input as rows as wide as the weights."""


@dataclass(frozen=True)
class MatMul(Op):
    transpose_left: bool = False
    transpose_right: bool = False


@dataclass(frozen=True)
class Pool(Op):
    """Padding is skipped. A second output holds each maximum's place in its window."""

    function: Literal["max", "mean"]
    window: Window


@dataclass(frozen=True)
class MaxUnpool(Op):
    """Puts each value back at the place that a `Pool` recorded."""

    window: Window


@dataclass(frozen=True)
class Elementwise(Op):
    """Operands broadcast to the output's shape, as in NumPy.

    A `strict` function follows XLA where TFLite leaves the result open: NaN, the sign of zero,
    casts that overflow, and the order of roundings.
    """

    function: str
    parameters: Mapping[str, float] = field(default_factory=dict)
    strict: bool = False

    @property
    def label(self) -> str:
        return "relu" if self.function in ("clamp", "leaky_relu") else self.function


@dataclass(frozen=True, eq=False)
class WithConstant(Op):
    """A function of one tensor and a constant, as the delegate holds it: (height, width, channels).

    Its kind says how the delegate stores the constant, which decides the kernel and the rewrites.
    """

    function: str
    constant: Array
    kind: Literal["scalar", "per-channel", "full"]
    constant_first: bool = False

    @property
    def label(self) -> str:
        return self.function


@dataclass(frozen=True, eq=False)
class Separable(Op):
    """A depthwise convolution, functions of single elements, and a pointwise convolution."""

    depthwise: Depthwise
    between: tuple[tuple[Elementwise, Operator], ...]
    pointwise: Convolution

    @property
    def label(self) -> str:
        parts = self.depthwise, *(function for function, _ in self.between), self.pointwise
        return "+".join(part.label for part in parts)


@dataclass(frozen=True)
class Reduce(Op):
    """With several `parts`, the output's first axis holds a partial result for each."""

    function: Literal["sum", "mean", "max", "min", "prod"]
    axes: tuple[int, ...]
    parts: int = 1

    def extents(self, shape: Shape) -> Shape:
        """The steps along each reduced axis; the last axis goes a slice at a time."""
        return tuple(divide_up(shape[a], LANES if a == len(shape) - 1 else 1) for a in self.axes)


@dataclass(frozen=True, eq=False)
class Rows(Op):
    """Reductions along the last axis, and functions of single elements that end in whole rows."""

    parts: tuple[Operator, ...]

    @property
    def label(self) -> str:
        return "+".join(part.label for part in self.parts)


@dataclass(frozen=True)
class CumulativeSum(Op):
    axis: int
    exclusive: bool
    reverse: bool


@dataclass(frozen=True)
class Softmax(Op):
    beta: float = 1.0
    logarithm: bool = False


@dataclass(frozen=True)
class Resize(Op):
    method: Literal["bilinear", "nearest"]
    align_corners: bool = False
    half_pixel_centers: bool = False


@dataclass(frozen=True)
class Pad(Op):
    """A second operand, if there is one, takes the place of `value`."""

    before: Shape
    mode: Literal["constant", "reflect", "symmetric"] = "constant"
    value: float = 0


@dataclass(frozen=True)
class Concat(Op):
    axis: int


@dataclass(frozen=True)
class Slice(Op):
    """Keeps the rank. Output index i reads start + i * step."""

    start: Shape
    step: Shape


@dataclass(frozen=True)
class Transpose(Op):
    permutation: Shape


@dataclass(frozen=True)
class DepthToSpace(Op):
    block: Pair


@dataclass(frozen=True)
class SpaceToDepth(Op):
    block: Pair


@dataclass(frozen=True)
class Unrunnable(Op):
    """Holds the place of an operator that the delegate claims and then fails on."""

    name: str
    reason: str

    @property
    def label(self) -> str:
        return self.name


class ForeignValues(Protocol):
    """Gives a foreign operator's results for its operands: LiteRT's, or else seeded stand-ins."""

    why_stand_ins: str | None  # set at import, or as soon as LiteRT has failed on some operands
    is_dynamic: bool  # the size of a result is known to depend on the data

    def __call__(self, operands: Sequence[Array]) -> list[Array]: ...


@dataclass(frozen=True, eq=False)
class Foreign(Op):
    """An operator that glfuse cannot compute. Its inputs are all the operands that it has."""

    name: str
    reason: str
    values: ForeignValues

    @property
    def label(self) -> str:
        return self.name.lower()


class ReadVariable(Op):
    """What a variable holds as a run starts: at first its operand, a constant. Never folded."""


class Lstm(Op):
    """From four gates and the previous state: the new state and the activation."""


class Reshape(Op):
    pass


class Tile(Op):
    """Repeats its input until it has the output's shape, which may have more leading axes."""


@dataclass(frozen=True)
class LandmarksToMatrix(Op):
    """The 4x4 matrix that maps a crop onto the rotated box around some (x, y, z) landmarks."""

    subset: tuple[int, ...]
    left: int
    right: int
    target_rotation: float
    crop: tuple[float, float]  # (width, height), like `scale`
    scale: tuple[float, float]
    multiplier: float = 1.0


@dataclass(frozen=True)
class TransformLandmarks(Op):
    """Maps x and y of each landmark through a 4x4 matrix."""

    dimensions: int


class TransformTensor(Op):
    """Samples a map bilinearly where a 4x4 matrix sends each output pixel's centre."""


class Resample(Op):
    """Samples a map bilinearly at the (x, y) that a second map holds."""


def zero_border(node: Operator) -> tuple[Pair, Pair] | None:
    """The amounts before and after, if a node only pads a map's height and width with zeros."""
    op, (source, *fill) = node.op, node.inputs
    if not isinstance(op, Pad) or op != Pad(op.before) or fill or source.rank != 4:
        return None
    old, new = source.shape, node.output.shape
    if old[::3] != new[::3]:
        return None
    _, top, left, _ = op.before
    return (top, left), (new[1] - old[1] - top, new[2] - old[2] - left)
