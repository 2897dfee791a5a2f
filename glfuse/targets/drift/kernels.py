"""The kernels of each operation. They have no code: each only names what it does."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from glfuse.faults.padding import INFINITE_PAD_VALUE
from glfuse.ir import ops
from glfuse.ir.code import Line
from glfuse.ir.fault import Effect
from glfuse.ir.kernel import Kernel, Shader
from glfuse.ir.layout import LANES
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.targets.drift.limits import limits_for
from glfuse.targets.drift.operations import UnmergedPad, WithRepackedWeights
from glfuse.targets.drift.slopes import Slopes
from glfuse.targets.drift.steps import steps_of
from glfuse.targets.drift.subgraphs import THIN_BLOCK

_PLAIN_KERNELS = {ops.FullyConnected: "fully_connected", ops.Pad: "pad"}
_WITH_WEIGHTS_AND_BIAS = {"fully_connected_int8", THIN_BLOCK, "winograd_backward"}


class Part(NamedTuple):
    """One of the operations that a kernel runs."""

    node: Operator
    switch: str | None = None  # of the decision that put it behind the part before

    @property
    def buffers(self) -> int:
        """Its other operands travel as textures or as uniforms."""
        match op := self.node.op:
            case ops.WithConstant():
                return int(op.kind == "per-channel" and op.function != "prelu")
            case ops.Weighted():
                has_buffer_of_weights = isinstance(op, ops.Convolution | ops.FullyConnected)
                return has_buffer_of_weights + (op.bias is not None)
            case WithRepackedWeights():
                return 1
        return 2 if self.node.label in _WITH_WEIGHTS_AND_BIAS else 0


@dataclass(frozen=True, eq=False)
class DriftKernel(Kernel):
    is_linkable: bool = False  # it works on one element of its first operand
    is_binary: bool = False  # and on the same element of its second, so it can close a diamond
    only_reorders: bool = False
    parts: tuple[Part, ...] = ()
    slopes: Slopes = field(default_factory=Slopes)


def kernel_of(shader: Shader) -> DriftKernel:
    assert isinstance(shader.kernel, DriftKernel)
    return shader.kernel


def choose_kernels(state: Compilation) -> None:
    limits = limits_for(state.options)
    for node in state.graph:
        if isinstance(node.op, ops.Pad | UnmergedPad) and math.isinf(node.op.value):
            message = f"the shader of {node} has no way to spell {node.op.value}"
            state.trace.hazard(INFINITE_PAD_VALUE, node, message, Effect.FAILED)
    steps = (step for node in state.graph for step in steps_of(node, limits))
    state.graph = state.graph.with_nodes(map(_shader, steps))


def _shader(node: Operator) -> Shader:
    label = _PLAIN_KERNELS.get(type(node.op), node.label)
    is_elementwise = isinstance(node.op, ops.Elementwise | ops.WithConstant)
    is_linkable = is_elementwise and node.inputs[0].shape == node.output.shape
    kernel = DriftKernel(
        (Line(label, node.origins[0], 1),),
        is_linkable=is_linkable,
        is_binary=is_linkable and len(node.inputs) == 2,
        only_reorders=_only_reorders(node),
        parts=(Part(node),),
        slopes=Slopes.of(node),
    )
    return Shader(label, node.inputs, node.outputs, node.origins, kernel)


def _only_reorders(node: Operator) -> bool:
    """Whether it moves whole slices."""
    if isinstance(node.op, ops.Transpose):
        return node.op.permutation[3] == 3
    in_slices = all(x.shape[3] % LANES == 0 for x in (*node.inputs, node.output))
    return isinstance(node.op, ops.Reshape) and in_slices
