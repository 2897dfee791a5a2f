"""Removes an fp16 overflow by storing a tensor at a power of two of its size, which is exact.

The factor is carried through the operators that it commutes with, and undone where a value is
either small again or never stored.
"""

import math

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import LARGEST_HALF, Tensor
from glfuse.reference.compare import largest_magnitude

_HEADROOM = 4  # for inputs that reach further than the samples
_MOVERS = ops.Pool, ops.Resize, ops.Reshape, ops.Slice, ops.Tile, ops.DepthToSpace, ops.SpaceToDepth


def rescale(editor: Editor, hazard: Hazard) -> str | None:
    first = editor.output
    if first.quantization:
        return None
    carriers = _carriers(editor, first)
    largest = max(largest_magnitude(editor.values[tensor]) for tensor in carriers)
    factor = 2.0 ** max(math.ceil(math.log2(max(largest, 1) * _HEADROOM / LARGEST_HALF)), 1)
    small: dict[Tensor, Tensor] = {}
    for operator in editor.model.file_operators:
        editor.at(operator.origin.position)
        carries = editor.output in carriers
        for slot, x in enumerate(operator.inputs):
            if x and x in small:
                editor.set_input(slot, small[x] if carries else _restored(editor, small[x], factor))
        if carries:
            own = editor.divert_output()
            small[editor.output] = _shrunk(editor, own, factor) if editor.output is first else own
            if editor.model.graph.is_output(editor.output):
                idioms.binary(editor, "DIV", small[editor.output], 1 / factor, editor.output)
    return f"scaled its result down by {factor:g}, and up again where that is safe"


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
        if sum(x in carriers for x in operator.inputs) == 1 and _commutes(operator):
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
