"""Removes an fp16 overflow by storing a tensor at a power of two of its size, which is exact.

The factor is carried through the operators that it commutes with, and undone where a value is
either small again or never stored.
"""

import math

import numpy as np

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import LARGEST_HALF, Tensor
from glfuse.reference.compare import largest_magnitude

_HEADROOM = 4  # for inputs that reach further than the samples
# The power of a factor that the result takes on, when `_shrink_operands` applies it.
_DEGREES = {
    **dict.fromkeys(("ADD", "BATCH_MATMUL", "DIV", "MUL", "SUB", "SUM"), 1),
    **dict.fromkeys(("SQUARE", "SQUARED_DIFFERENCE"), 2),
}
_ROOTS = {"SQRT": 0.5, "RSQRT": -0.5}
_MOVERS = ops.Pool, ops.Resize, ops.Reshape, ops.Slice, ops.Tile, ops.DepthToSpace, ops.SpaceToDepth


def rescale(editor: Editor, hazard: Hazard) -> str | None:
    first = editor.output
    if first.quantization:
        return None
    carriers = _carriers(editor, first)
    largest = max(largest_magnitude(editor.values[tensor]) for tensor in carriers)
    factor = 2.0 ** max(math.ceil(math.log2(max(largest, 1) * _HEADROOM / LARGEST_HALF)), 1)
    # ML Drift computes in halves too, so there the operands must be made small.
    in_halves = hazard.engine == "drift"
    degree = _DEGREES.get(editor.name) if in_halves else None
    factor = 4.0 ** math.ceil(math.log2(factor) / 2) if in_halves else factor  # its root is exact
    small: dict[Tensor, Tensor] = {}
    for operator in editor.model.file_operators:
        editor.at(operator.origin.position)
        carries = editor.output in carriers
        if in_halves and editor.name in _ROOTS and editor.input() in small:
            editor.set_input(0, small[editor.input()])
            restoring = factor ** -_ROOTS[editor.name]
            idioms.binary(editor, "DIV", editor.divert_output(), restoring, editor.output)
            continue
        if carries and editor.output is not first and _adds_constant(operator):
            slot = int(editor.input(1).data is not None)
            constant = np.divide(np.asarray(editor.input(slot).data), factor)
            editor.set_input(slot, editor.constant(constant, like=editor.output))
        for slot, x in enumerate(operator.inputs):
            if x and x in small:
                editor.set_input(slot, small[x] if carries else _restored(editor, small[x], factor))
        if carries:
            if editor.output is first and degree:
                _shrink_operands(editor, factor ** (1 / degree))
            own = editor.divert_output()
            is_large = editor.output is first and not degree
            small[editor.output] = _shrunk(editor, own, factor) if is_large else own
            if editor.model.graph.is_output(editor.output):
                idioms.binary(editor, "DIV", small[editor.output], 1 / factor, editor.output)
    return f"scaled its result down by {factor:g}, and up again where that is safe"


def _shrink_operands(editor: Editor, factor: float) -> None:
    operands = [editor.input(slot) for slot in range(len(editor.operator.inputs))]
    slots = [slot for slot, x in enumerate(operands) if x.dtype.kind == "f"]
    if editor.name in ("BATCH_MATMUL", "DIV", "MUL"):
        is_constant = editor.name != "DIV" and operands[1].data is not None
        slots = [int(is_constant)]
    for slot in slots:
        if (x := operands[slot]).data is None:
            editor.set_input(slot, idioms.binary(editor, "DIV", x, factor))
        else:
            editor.set_input(slot, editor.constant(x.data / factor, like=x))


def _shrunk(editor: Editor, x: Tensor, factor: float) -> Tensor:
    """The delegate folds a MUL into weights, and never a DIV. Only its own may take it."""
    if isinstance(editor.operator.parts[-1].op, ops.Weighted):
        return idioms.binary(editor, "MUL", x, 1 / factor)
    return idioms.binary(editor, "DIV", x, factor)


def _restored(editor: Editor, x: Tensor, factor: float) -> Tensor:
    """An operator with weights reads its input as stored, so the factor goes into those."""
    is_weighted = isinstance(editor.operator.parts[0].op, ops.Weighted)
    if is_weighted and (weights := editor.input(1).data) is not None:
        editor.set_input(1, editor.constant(weights * factor, like=x))
        return x
    return idioms.binary(editor, "DIV", x, 1 / factor)


def _carriers(editor: Editor, first: Tensor) -> set[Tensor]:
    """The tensors that are stored scaled down."""
    carriers = {first}
    for operator in editor.model.file_operators:
        passes_on = _commutes(operator) or _adds_constant(operator)
        if sum(x in carriers for x in operator.inputs) == 1 and passes_on:
            carriers.add(operator.outputs[0])
    return carriers - _small_again(editor, carriers, first)


def _small_again(editor: Editor, carriers: set[Tensor], first: Tensor) -> set[Tensor]:
    """Carriers behind a tensor that fits; the factor is undone before them."""
    fits = {t for t in carriers if largest_magnitude(editor.values[t]) * _HEADROOM < LARGEST_HALF}
    behind: set[Tensor] = set()
    for operator in editor.model.file_operators:
        if any(x in behind or (x in fits and x is not first) for x in operator.inputs):
            behind.add(operator.outputs[0])
    return behind


def _adds_constant(operator: FileOperator) -> bool:
    is_plain_sum = operator.origin.name == "ADD" and len(operator.parts) == 1
    return is_plain_sum and any(x and x.data is not None for x in operator.inputs)


def _commutes(operator: FileOperator) -> bool:
    """Whether scaling one operand by a positive factor scales the result by the same."""

    def commutes(op: ops.Op) -> bool:
        match op:
            case ops.Elementwise("clamp", bounds):
                return (bounds["low"], bounds["high"]) == (0, math.inf)
            case ops.Elementwise(function):
                return function in ("abs", "leaky_relu", "mul", "neg", "prelu")
            case ops.Reduce(function):
                return function != "prod"
            case ops.Pad():
                return not op.value
        return isinstance(op, _MOVERS)

    return len(operator.outputs) == 1 and all(commutes(part.op) for part in operator.parts)
