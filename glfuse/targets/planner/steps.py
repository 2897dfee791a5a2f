"""An operation that takes several kernels is written out as one step for each."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from glfuse.ir import ops
from glfuse.ir.layout import LANES, Shape, divide_up, with_size
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.targets.planner.operations import Opaque, WithRepackedWeights

_WINOGRAD_TILE = 4


class Winograd(NamedTuple):
    """The least for which a 3x3 convolution is computed by Winograd's method."""

    input_slices: int
    output_slices: int
    tiles: int  # in each item of the batch, or in all together
    counts_batch: bool = False

    def pays(self, node: Operator, op: ops.Convolution) -> bool:
        channels, _, _, depth = op.weights.shape
        window, shape = op.window, node.output.shape
        return (
            (window.size, window.stride, window.dilation) == ((3, 3), (1, 1), (1, 1))
            and depth == node.inputs[0].shape[3]
            and divide_up(depth, LANES) >= self.input_slices
            and divide_up(channels, LANES) >= self.output_slices
            and (shape[0] if self.counts_batch else 1) * _tiles(shape) >= self.tiles
        )


def _tiles(shape: Shape) -> int:
    return divide_up(shape[1], _WINOGRAD_TILE) * divide_up(shape[2], _WINOGRAD_TILE)


@dataclass
class Steps:
    node: Operator
    steps: list[Operator] = field(default_factory=list)

    def add(
        self, label: str, inputs: list[Tensor], shape: Shape, op: ops.Op | None = None
    ) -> Tensor:
        result = Tensor(f"{self.node.output.name}/{label}", shape)
        origins = self.node.origins[:1]
        self.steps.append(Operator(label, tuple(inputs), (result,), origins, op or Opaque()))
        return result

    def finished(self) -> list[Operator]:
        """The last step writes the node's result."""
        last = replace(self.steps[-1], outputs=self.node.outputs, origins=self.node.origins)
        return [*self.steps[:-1], last]

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return self.add("reshape", [x], shape, ops.Reshape())

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        shape = tuple(x.shape[axis] for axis in order)
        return self.add("transpose", [x], shape, ops.Transpose(order))

    def elementwise(self, label: str, *operands: Tensor) -> Tensor:
        return self.add(label, list(operands), operands[0].shape, ops.Elementwise(label))

    def repacked(self, weights: Tensor) -> Tensor:
        return self.add("repack_weights", [weights], weights.shape)

    def product(self, left: Tensor, right: Tensor, *others: Tensor) -> Tensor:
        shape = with_size(left.shape, 3, right.shape[3])
        operands = [left, self.repacked(right), *others]
        return self.add("batched_matmul", operands, shape, WithRepackedWeights())

    def with_computed_weights(self) -> None:
        (x, weights), node = self.node.inputs, self.node
        self.add(node.label, [x, self.repacked(weights)], node.output.shape, WithRepackedWeights())

    def winograd(self) -> None:
        (x,), shape = self.node.inputs, self.node.output.shape
        sides = shape[0], (_WINOGRAD_TILE + 2) ** 2, _tiles(shape)
        tiles = self.add("winograd_forward", [x], (*sides, x.shape[3]))
        self.add("winograd_backward", [self.add("convolution", [tiles], (*sides, shape[3]))], shape)

    def concat_in_parts(self, axis: int, most: int) -> None:
        node, joined = self.node, list[Tensor]()
        for start in range(0, len(node.inputs), most):
            pieces = [*joined, *node.inputs[start : start + most]]
            size = sum(x.shape[axis] for x in pieces)
            joined = [self.add("concat", pieces, with_size(node.output.shape, axis, size))]
