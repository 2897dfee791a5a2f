"""Which constant ADDs and MULs ML Drift folds into the weights of a layer."""

import math

from glfuse.ir import ops
from glfuse.ir.model import FileOperator
from glfuse.targets.drift.hazards.wiring import (
    Wiring,
    has_activation,
    keeps_integers,
    main_op,
    runtime_inputs,
)


def layer_behind(wiring: Wiring, operator: FileOperator) -> list[FileOperator]:
    """A layer whose weights take a constant that follows, with those that it has taken already."""
    if has_activation(operator) or operator.outputs[0].quantization:
        return []
    if _has_float_weights(operator):
        is_reshaped = _is_dense_on_a_map(operator) and operator.outputs[0].rank == 2
        return [] if is_reshaped else [operator]
    taken = folded_backwards(wiring, operator)
    return taken and [*taken, operator]


def folded_backwards(wiring: Wiring, operator: FileOperator) -> list[FileOperator]:
    """The way from the layer that takes this operator's constant; nothing, if none does."""
    if _folds_as(operator):
        x, dropped = wiring.way_back(runtime_inputs(operator)[0])
        if (producer := wiring.producers.get(x)) and wiring.way_on(x)[-1:] == [operator]:
            layer = layer_behind(wiring, producer)
            return layer and layer + dropped
    return []


def folds_forwards(operator: FileOperator, layer: FileOperator) -> bool:
    kind, op = _folds_as(operator), main_op(layer)
    if not kind or has_activation(operator) or not _has_float_weights(layer):
        return False
    if isinstance(op, ops.MatMul):
        return kind == "MUL" and not op.transpose_left
    if kind == "MUL" or _is_dense_on_a_map(layer):
        return True
    if not isinstance(op, ops.Convolution) or op.window.is_padded:
        return False
    _, *sides, channels = layer.parts[0].inputs[0].shape
    # On a single pixel it becomes a dense layer, which takes no ADD.
    return sides != [1, 1] and channels == op.weights.shape[3]


def _folds_as(operator: FileOperator) -> str | None:
    """ADD or MUL, if it is one of those with one number, or with one for each channel."""
    name, operands = operator.origin.name, runtime_inputs(operator)
    if name not in ("ADD", "MUL"):
        return None
    if len(operands) == 2:  # x + x is read as 2x
        return "MUL" if name == "ADD" and operands[0] is operands[1] else None
    constant = next(t for t in operator.inputs if t and t.data is not None)
    return name if constant.size == constant.layout.channels else None


def _has_float_weights(operator: FileOperator) -> bool:
    op = main_op(operator)
    if isinstance(op, ops.MatMul):
        matrix = operator.inputs[1]
        return bool(matrix and matrix.data is not None and matrix.rank == 2)
    return isinstance(op, ops.Weighted) and not keeps_integers(operator)


def _is_dense_on_a_map(operator: FileOperator) -> bool:
    """It then runs as a pointwise convolution."""
    x = operator.inputs[0]
    return operator.origin.name == "FULLY_CONNECTED" and bool(x and math.prod(x.shape[1:-1]) > 1)
