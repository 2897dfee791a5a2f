"""How far an engine may be from the reference only because a model is quantized."""

import numpy as np

from glfuse.checking.expectation import Expectation
from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude

HYBRID_STEPS = 127  # from zero to the largest input, where LiteRT quantizes that on the fly
_MOST_ALLOWED = 0.25  # beyond this an output says little, whatever the reason


def hybrid_layers(operator: FileOperator) -> list[tuple[Tensor, Array]]:
    """The float input, and a row for each output channel, of each part with quantized weights."""
    operands = (tensor for own in (operator, *operator.inlined) for tensor in own.inputs)
    layers = []
    for part in operator.parts if any(t and t.scales is not None for t in operands) else ():
        if not isinstance(part.op, ops.Weighted | ops.MatMul):
            continue
        x, *others = part.inputs
        if x.quantization or x.data is not None:
            continue
        if isinstance(part.op, ops.Weighted):
            layers.append((x, part.op.weights.reshape(len(part.op.weights), -1)))
        elif (matrix := others[0].data) is not None:
            rows = matrix if part.op.transpose_right else matrix.mT
            layers.append((x, rows.reshape(-1, rows.shape[-1])))
    return layers


def rounds_inside(operator: FileOperator) -> bool:
    """Whether it quantizes time and again, as a loop or a recurrent layer can."""
    if len(hybrid_layers(operator)) > 1:
        return True
    if not operator.inlined:
        return sum(bool(part.output.quantization) for part in operator.parts) > 1
    tensors = (tensor for own in operator.inlined for tensor in own.inputs if tensor)
    return any(tensor.quantization or tensor.scales is not None for tensor in tensors)


def allowances(expectation: Expectation) -> dict[Tensor, float]:
    """For each output, twice what rounding moves it: the engine and the reference each round."""
    model = expectation.model
    assert isinstance(model, Model)
    on_the_fly = {x for operator in model.file_operators for x, _ in hybrid_layers(operator)}
    if not on_the_fly and not expectation.is_quantized:
        return {}

    def rounded(tensor: Tensor, values: Array) -> Array:
        step = largest_magnitude(values) / HYBRID_STEPS if tensor in on_the_fly else 0
        return np.rint(values / step) * step if step else values

    other = evaluate(model.graph, expectation.inputs, rounds=False, adjust=rounded, keeps=())
    return {
        t: min(2 * gap(expectation, other[t], t, 0), _MOST_ALLOWED) for t in model.graph.outputs
    }


def gap(expectation: Expectation, values: Array, tensor: Tensor, steps: int = 1) -> float:
    """The error; or for integers, such as classes, the share of them that differ."""
    if values.dtype.kind == "f":
        return expectation.error(values, tensor, steps=steps)
    return float(np.mean(values != expectation.values[tensor])) if values.size else 0
