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


def hybrid_weights(operator: FileOperator) -> Array | None:
    """A row for each output channel, if the operator has quantized weights and float inputs."""
    has_scales = any(t and t.scales is not None for t in operator.inputs)
    for part in operator.parts if has_scales else ():
        x, *others = part.inputs
        if x.quantization or x.data is not None:
            continue
        if isinstance(part.op, ops.Weighted):
            return part.op.weights.reshape(len(part.op.weights), -1)
        if isinstance(part.op, ops.MatMul) and (matrix := others[0].data) is not None:
            rows = matrix if part.op.transpose_right else matrix.mT
            return rows.reshape(-1, rows.shape[-1])
    return None


def allowances(expectation: Expectation) -> dict[Tensor, float]:
    """For each output, twice what rounding moves it: the engine and the reference each round."""
    model = expectation.model
    assert isinstance(model, Model)
    hybrids = (own for own in model.file_operators if hybrid_weights(own) is not None)
    on_the_fly = {operator.parts[0].inputs[0] for operator in hybrids}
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
