"""An IF on a run-time condition computes both of its branches, and selects."""

from dataclasses import replace

from glfuse.ir import ops, xla
from glfuse.ir.builder import substituted
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator


def with_both_branches(operator: FileOperator) -> FileOperator:
    parts = _inlined(list(operator.parts))
    return operator if tuple(parts) == operator.parts else replace(operator, parts=tuple(parts))


def _inlined(parts: list[Operator]) -> list[Operator]:
    result: list[Operator] = []
    for part in parts:
        # The importer casts the condition to the index of a branch, in the node before.
        if isinstance(part.op, xla.Conditional) and result and result[-1].output is part.inputs[0]:
            result += _selecting(part.op, part, result.pop())
        else:
            result.append(part)
    return result


def _selecting(op: xla.Conditional, part: Operator, cast: Operator) -> list[Operator]:
    nodes, sides = [], []
    for index in (1, 0):
        region, operands = op.regions[index], part.inputs[op.branch(index)[1]]
        given = dict(zip(region.inputs, operands, strict=True))
        nodes += _inlined([substituted(node, given) for node in region])
        sides.append([given.get(tensor, tensor) for tensor in region.outputs])
    for output, then, otherwise in zip(part.outputs, *sides, strict=True):
        choices = cast.inputs[0], then, otherwise
        nodes.append(Operator.of(ops.Elementwise("select"), choices, output, part))
    return nodes
