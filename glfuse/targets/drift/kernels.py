"""The kernels of each operation. They have no code: each only names what it does."""

from dataclasses import dataclass

from glfuse.ir import ops
from glfuse.ir.code import Line
from glfuse.ir.kernel import Kernel, Shader
from glfuse.ir.layout import LANES
from glfuse.ir.ops import Operator
from glfuse.ir.passes import Compilation
from glfuse.targets.drift.limits import limits_for
from glfuse.targets.drift.steps import steps_of

_PLAIN_KERNELS = {ops.FullyConnected: "fully_connected", ops.Pad: "pad"}


@dataclass(frozen=True, eq=False)
class DriftKernel(Kernel):
    is_linkable: bool = False  # it works on one element of its first operand
    is_binary: bool = False  # and on the same element of its second, so it can close a diamond
    only_reorders: bool = False


def kernel_of(shader: Shader) -> DriftKernel:
    assert isinstance(shader.kernel, DriftKernel)
    return shader.kernel


def choose_kernels(state: Compilation) -> None:
    limits = limits_for(state.options)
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
    )
    return Shader(label, node.inputs, node.outputs, node.origins, kernel)


def _only_reorders(node: Operator) -> bool:
    """Whether it moves whole slices."""
    if isinstance(node.op, ops.Transpose):
        return node.op.permutation[3] == 3
    in_slices = all(x.shape[3] % LANES == 0 for x in (*node.inputs, node.output))
    return isinstance(node.op, ops.Reshape) and in_slices
