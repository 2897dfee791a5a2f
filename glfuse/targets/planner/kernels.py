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
from glfuse.targets.planner.dialect import Dialect
from glfuse.targets.planner.operations import Opaque, pad_of
from glfuse.targets.planner.slopes import Slopes

_PLAIN_KERNELS = {ops.FullyConnected: "fully_connected", ops.Pad: "pad"}


class Part(NamedTuple):
    """One of the operations that a kernel runs."""

    node: Operator
    switch: str | None = None  # of the decision that put it behind the part before


@dataclass(frozen=True, eq=False)
class LinkedKernel(Kernel):
    is_linkable: bool = False  # it works on one element of its first operand
    is_binary: bool = False  # and on the same element of its second, so it can close a diamond
    only_reorders: bool = False
    parts: tuple[Part, ...] = ()
    slopes: Slopes = field(default_factory=Slopes)


def kernel_of(shader: Shader) -> LinkedKernel:
    assert isinstance(shader.kernel, LinkedKernel)
    return shader.kernel


def choose_kernels(dialect: Dialect, state: Compilation) -> None:
    for node in state.graph:
        if (op := pad_of(node.op)) and math.isinf(op.value):
            message = f"the shader of {node} has no way to spell {op.value}"
            state.trace.hazard(INFINITE_PAD_VALUE, node, message, Effect.NO_START)
    steps = (step for node in state.graph for step in dialect.steps(node, state.options))
    state.graph = state.graph.with_nodes(_shader(dialect, step) for step in steps)


def _shader(dialect: Dialect, node: Operator) -> Shader:
    label = _PLAIN_KERNELS.get(type(node.op), node.label)
    is_elementwise = isinstance(node.op, ops.Elementwise | ops.WithConstant)
    is_linkable = is_elementwise and dialect.is_linkable(node)
    is_linkable |= isinstance(node.op, Opaque) and node.op.is_linkable
    kernel = LinkedKernel(
        (Line(label, node.origins[0], 1),),
        is_linkable=is_linkable,
        is_binary=is_linkable and len(node.inputs) == 2 and dialect.closes_diamond(node),
        only_reorders=_only_reorders(node),
        parts=(Part(node),),
        slopes=Slopes.of(node),
    )
    return Shader(label, node.inputs, node.outputs, node.origins, kernel)


def keeps_shape(node: Operator) -> bool:
    return node.inputs[0].shape == node.output.shape


def _only_reorders(node: Operator) -> bool:
    """Whether it moves whole slices."""
    if isinstance(node.op, ops.Transpose):
        return node.op.permutation[3] == 3
    in_slices = all(x.shape[3] % LANES == 0 for x in (*node.inputs, node.output))
    return isinstance(node.op, ops.Reshape) and in_slices
