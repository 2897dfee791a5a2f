"""Holds glfuse's own reference to LiteRT's interpreter.

Both the reference and the shaders come from glfuse's reading of the file. If that is wrong, they
agree with each other, and only this shows it.
"""

import math

import numpy as np

from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at
from glfuse.engines.engine import Session
from glfuse.faults.precision import QUANTIZATION_ROUNDING, UNDEFINED_NAN
from glfuse.faults.unexplained import REFERENCE_MISMATCH
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of, largest_magnitude
from glfuse.reference.rounding import widened

_DOUBT = "glfuse itself may be at fault"
_STEPS = 2  # by which an integer kernel may be off: some round twice
_HYBRID_STEPS = 127  # from zero to the largest input, where LiteRT quantizes that on the fly


def cross_check(cpu: Session, expectation: Expectation, findings: Findings) -> float:
    """The largest error of the outputs. One beyond the tolerance gets a finding or a warning."""
    outputs = zip(expectation.graph.outputs, cpu.run(expectation.inputs), strict=True)
    errors = {
        tensor: expectation.error(tensor.to_values(array), tensor)
        if array.shape == tensor.shape
        else math.inf
        for tensor, array in outputs
    }
    differing = {t: error for t, error in errors.items() if error > expectation.tolerances[t]}
    if differing:
        theirs = {**expectation.values, **cpu.tensors(expectation.inputs)}
        for tensor, error in differing.items():
            hazard = _explain(expectation, theirs, tensor, error)
            findings.add(hazard, strikes=hazard.fault is REFERENCE_MISMATCH)
    return max(errors.values())


def _explain(expectation: Expectation, theirs: Values, output: Tensor, error: float) -> Hazard:
    """Gives each operator LiteRT's own inputs, so that no difference is inherited."""
    operators = _operators_behind(expectation, output)
    gap = f"LiteRT's interpreter and glfuse's reference differ by {error:.2g} on {output.name!r}"
    for operator in operators:
        if complaint := _disagreement(operator, expectation, theirs):
            message = f"{gap}, and {complaint}; {_DOUBT}"
            return Hazard(REFERENCE_MISMATCH, operator.origin, operator.outputs[0], message)
    # Undo the suspected cause: take LiteRT's result wherever it could have acted.
    suspects = (
        (QUANTIZATION_ROUNDING, _is_quantized, "in how they round quantized tensors"),
        (UNDEFINED_NAN, lambda o: _meets_nan(o, theirs), "in what they make of a NaN"),
    )
    taken: dict[Tensor, Array] = {}
    for fault, acts_on, cause in suspects:
        taken |= {
            t: widened(theirs[t])
            for operator in filter(acts_on, operators)
            for t in operator.outputs
        }
        ours = evaluate(expectation.graph, expectation.inputs, adjust=taken.get)[output]
        if taken and not expectation.fails(theirs[output], output, wanted=ours):
            return hazard_at(expectation.graph, output, fault, f"{gap}, only {cause}")
    message = f"{gap}, though no one operator differs much; {_DOUBT}, or float32 does not suffice"
    return hazard_at(expectation.graph, output, REFERENCE_MISMATCH, message)


def _operators_behind(expectation: Expectation, output: Tensor) -> list[FileOperator]:
    """With those that were folded into constants."""
    assert isinstance(expectation.model, Model)
    needed: set[Tensor | None] = {output}
    operators = []
    for operator in reversed(expectation.model.file_operators):
        if needed.intersection(operator.outputs):
            operators.append(operator)
            needed.update(operator.inputs)
    return operators[::-1]


def _disagreement(operator: FileOperator, expectation: Expectation, theirs: Values) -> str | None:
    for tensor in operator.outputs:
        if (shape := theirs[tensor].shape) != tensor.shape:
            return f"{operator.origin} gives {list(shape)} there but {list(tensor.shape)} here"
    read = [t for t in dict.fromkeys(operator.inputs) if t and t.data is None]
    graph = Graph(read, operator.outputs, operator.parts)
    ours = evaluate(graph, [tensor.from_values(theirs[tensor]) for tensor in read])
    for tensor in operator.outputs:
        actual, wanted = theirs[tensor], ours[tensor]
        if tensor.data is not None and actual.dtype.kind != wanted.dtype.kind:
            continue  # a constant that is still quantized there; its reader is compared
        if _meets_nan(operator, theirs):
            if wanted.dtype.kind != "f":
                continue
            actual = np.where(np.isnan(wanted), wanted, actual)
        floor = expectation.floor(tensor) if tensor in expectation.values else 0
        error = error_of(actual, wanted, tensor, _STEPS, floor)
        if error > TOLERANCES["fp32"] + _hybrid_error(operator, theirs, wanted):
            return f"given the same inputs they differ by {error:.2g} on {operator.origin}"
    return None


def _meets_nan(operator: FileOperator, theirs: Values) -> bool:
    tensors = (t for t in (*operator.inputs, *operator.outputs) if t and t in theirs)
    return any(theirs[t].dtype.kind == "f" and np.isnan(theirs[t]).any() for t in tensors)


def _is_quantized(operator: FileOperator) -> bool:
    return any(t.quantization for t in operator.outputs) or _hybrid_weights(operator) is not None


def _hybrid_weights(operator: FileOperator) -> Array | None:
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


def _hybrid_error(operator: FileOperator, theirs: Values, result: Array) -> float:
    """The most that it can cost to quantize the input, as a share of the result's range."""
    if (weights := _hybrid_weights(operator)) is None:
        return 0
    half_step = largest_magnitude(theirs[operator.parts[0].inputs[0]]) / _HYBRID_STEPS / 2
    most = half_step * float(np.abs(weights).sum(1).max())
    return most / scale if (scale := largest_magnitude(result)) else math.inf
