"""The kernels of each operation. Some depend on the make of the GPU."""

from dataclasses import dataclass, replace

from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.targets.planner.kernels import keeps_shape
from glfuse.targets.planner.operations import ComputedWeights, Opaque, Split
from glfuse.targets.planner.steps import Steps, Winograd


@dataclass(frozen=True)
class _Make:
    winograd: Winograd
    concat_inputs: int = 120
    splits_by_slices: bool = False


_MAKES = {
    "generic": _Make(Winograd(16, 16, 32)),
    "amd": _Make(Winograd(16, 8, 32)),
    "mali": _Make(Winograd(16, 16, 32), concat_inputs=8, splits_by_slices=True),
    "adreno630": _Make(Winograd(32, 32, 128)),
}


def steps_of(node: Operator, options: PlanOptions) -> list[Operator]:
    steps, make = Steps(node), _MAKES[options.device]
    match node.op:
        case ops.Convolution() as op if make.winograd.pays(node, op):
            steps.winograd()
        case ComputedWeights():
            steps.with_computed_weights()
        case ops.Concat(axis) if len(node.inputs) > make.concat_inputs:
            steps.concat_in_parts(axis, make.concat_inputs)
        case Split() if make.splits_by_slices:
            slicing = replace(node, label="strided_slice", op=Opaque())
            return [replace(slicing, outputs=(piece,)) for piece in node.outputs]
        case _ if node.label == "batched_matmul":
            _matrix_product(steps)
        case _:
            return [node]
    return steps.finished()


def _matrix_product(steps: Steps) -> None:
    """A batch is folded into the height."""
    (left, right), shape = steps.node.inputs, steps.node.output.shape
    if shape[0] == 1:
        steps.product(left, right)
    else:
        rows = steps.reshape(left, (1, left.shape[0] * left.shape[1], *left.shape[2:]))
        steps.reshape(steps.product(rows, right), shape)


def is_linkable(node: Operator) -> bool:
    """A sum has no kernel of its own to repeat its first operand, unless that lacks channels."""
    is_sum = node.label == "add" and node.inputs[0].shape[3] == node.output.shape[3]
    return is_sum or keeps_shape(node)


def closes_diamond(node: Operator) -> bool:
    """A side of 1 makes it read its second operand as one that is repeated."""
    return 1 not in node.inputs[1].shape[1:]
