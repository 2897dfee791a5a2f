"""Holds glfuse's own reference to LiteRT's interpreter.

Both the reference and the shaders come from glfuse's reading of the file. If that is wrong, they
agree with each other, and only this shows it.
"""

import math

import numpy as np

from glfuse.base.errors import DelegateError
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at
from glfuse.checking.instability import unstable_results
from glfuse.checking.quantization import HYBRID_STEPS, hybrid_layers, rounds_inside
from glfuse.editing.dequantizing import dequantized
from glfuse.editing.extraction import Extractor
from glfuse.engines.cpu import CpuEngine
from glfuse.engines.engine import Session
from glfuse.faults.precision import FLOAT32_ROUNDING, QUANTIZATION_ROUNDING, UNDEFINED_NAN
from glfuse.faults.unexplained import REFERENCE_MISMATCH
from glfuse.importers import ModelFile, open_model
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of, largest_magnitude
from glfuse.reference.rounding import widened

_DOUBT = "glfuse itself may be at fault"
_STEPS = 2  # by which an integer kernel may be off: some round twice
_AFTER_MANY_ROUNDINGS = 0.1  # of its range, by which one operator that rounds inside may be off


def cross_check(
    file: ModelFile, cpu: Session, expectation: Expectation, findings: Findings
) -> float:
    """The largest error of the outputs. One beyond the tolerance gets a finding or a warning."""
    outputs = zip(expectation.graph.outputs, cpu.run(expectation.inputs), strict=True)
    errors = {
        tensor: expectation.error(tensor.to_values(array), tensor)
        if array.shape == tensor.file_shape
        else math.inf
        for tensor, array in outputs
    }
    differing = {t: error for t, error in errors.items() if error > expectation.tolerances[t]}
    try:
        inside = cpu.tensors(expectation.inputs) if differing else None
    except DelegateError:
        inside = None
    for tensor, error in differing.items():
        hazard = _explain(file, expectation, inside, tensor, error)
        findings.add(hazard, strikes=hazard.fault is REFERENCE_MISMATCH)
    return max(errors.values())


def _explain(
    file: ModelFile, expectation: Expectation, inside: Values | None, output: Tensor, error: float
) -> Hazard:
    """Gives each operator LiteRT's own inputs, so that no difference is inherited."""
    graph, operators = expectation.graph, _operators_behind(expectation, output)
    gap = f"LiteRT's interpreter and glfuse's reference differ by {error:.2g} on {output.name!r}"
    if inside is None:
        return hazard_at(graph, output, REFERENCE_MISMATCH, f"{gap}; {_DOUBT}")
    theirs = {**expectation.values, **inside}
    for operator in operators:
        complaint = _disagreement(operator, expectation, theirs)
        if complaint and not _agrees_in_floats(file, expectation, operator):
            message = f"{gap}, and {complaint}; {_DOUBT}"
            return Hazard(REFERENCE_MISMATCH, operator.origin, operator.outputs[0], message)
    # Undo the suspected cause: take LiteRT's result wherever it could have acted.
    suspects = (
        (QUANTIZATION_ROUNDING, _is_quantized, "in how they round quantized tensors"),
        (
            UNDEFINED_NAN,
            lambda o: _is_unbounded(o, expectation, theirs),
            "in their NaNs and infinities",
        ),
    )
    taken: dict[Tensor, Array] = {}
    for fault, acts_on, cause in suspects:
        results = (tensor for own in filter(acts_on, operators) for tensor in own.outputs)
        taken |= {tensor: widened(theirs[tensor]) for tensor in results if tensor in theirs}
        ours = evaluate(graph, expectation.inputs, adjust=taken.get)[output]
        if taken and not expectation.fails(theirs[output], output, wanted=ours):
            return hazard_at(graph, output, fault, f"{gap}, only {cause}")
    if unstable_results(expectation, {output: theirs[output]}):
        return hazard_at(graph, output, FLOAT32_ROUNDING, f"{gap}, only where it is unstable")
    message = f"{gap}, though no one operator differs much; {_DOUBT}"
    return hazard_at(graph, output, REFERENCE_MISMATCH, message)


def _agrees_in_floats(file: ModelFile, expectation: Expectation, operator: FileOperator) -> bool:
    """Some integer kernels are coarse. With no weights to misread, the float kernel can vouch."""
    has_weights = any(tensor and tensor.scales is not None for tensor in operator.inputs)
    if has_weights or operator.inlined or not _is_quantized(operator):
        return False
    assert isinstance(expectation.model, Model)
    cut = Extractor(file, expectation.model).extract([operator])
    alone = open_model(cut.content)
    twin = open_model(dequantized(alone, alone.operators())[0])
    model = twin.operators()
    inputs = [expectation.values[tensor].astype(tensor.value_dtype) for tensor in cut.inputs]
    ours = evaluate(model.graph, inputs)
    try:
        with CpuEngine().load(twin, model) as session:
            pairs = zip(model.graph.outputs, session.run(inputs), strict=True)
    except DelegateError:
        return False
    return all(x.shape == t.shape and error_of(x, ours[t]) <= TOLERANCES["fp32"] for t, x in pairs)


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
    outputs = [
        tensor for tensor in operator.outputs if tensor.index is not None and tensor in theirs
    ]
    for tensor in outputs:
        if (shape := theirs[tensor].shape) != tensor.shape:
            return f"{operator.origin} gives {list(shape)} there but {list(tensor.shape)} here"
    read = [t for t in dict.fromkeys(operator.inputs) if t and t.data is None]
    graph = Graph(read, outputs, operator.parts)
    ours = evaluate(graph, [tensor.from_values(theirs[tensor]) for tensor in read])
    for tensor in outputs:
        actual, wanted = theirs[tensor], ours[tensor]
        if tensor.data is not None and actual.dtype.kind != wanted.dtype.kind:
            continue  # a constant that is still quantized there; its reader is compared
        actual = np.where(_is_open(graph, theirs, tensor, wanted), wanted, actual)
        floor = expectation.floor(tensor)
        error = error_of(actual, wanted, tensor, _STEPS, floor)
        if error > TOLERANCES["fp32"] + _hybrid_error(operator, theirs, wanted):
            return f"given the same inputs they differ by {error:.2g} on {operator.origin}"
    return None


def _is_open(graph: Graph[Operator], theirs: Values, tensor: Tensor, result: Array) -> Array:
    """The elements of a result that are not finite, or that depend on what a NaN is taken for."""
    is_open = ~np.isfinite(result)
    if any(np.isnan(theirs[operand]).any() for operand in graph.inputs):
        for stand_in in (-np.inf, np.inf):
            numbers = (np.where(np.isnan(theirs[t]), stand_in, theirs[t]) for t in graph.inputs)
            inputs = [t.from_values(x) for t, x in zip(graph.inputs, numbers, strict=True)]
            is_open |= evaluate(graph, inputs)[tensor] != result
    return is_open


def _is_unbounded(operator: FileOperator, expectation: Expectation, theirs: Values) -> bool:
    """LiteRT clamps some infinities to the largest float, and has its own ways with a NaN."""
    tensors = [t for t in (*operator.inputs, *operator.outputs) if t and t in expectation.values]
    return not all(
        np.isfinite(side[t]).all() for t in tensors for side in (expectation.values, theirs)
    )


def _is_quantized(operator: FileOperator) -> bool:
    has_steps = any(tensor.quantization or tensor.is_per_axis for tensor in operator.outputs)
    return has_steps or bool(hybrid_layers(operator)) or rounds_inside(operator)


def _hybrid_error(operator: FileOperator, theirs: Values, result: Array) -> float:
    """What it can cost to quantize the input, as a share of the result's range."""
    if rounds_inside(operator):
        return _AFTER_MANY_ROUNDINGS
    if not (layers := hybrid_layers(operator)):
        return 0
    ((x, weights),) = layers
    half_step = largest_magnitude(theirs[x]) / HYBRID_STEPS / 2
    # Six deviations of independent roundings, and the case where all go the same way.
    weight = 6 * np.linalg.norm(weights, axis=1) / math.sqrt(3) + np.abs(weights.sum(1))
    most = half_step * float(weight.max())
    return most / scale if (scale := largest_magnitude(result)) else math.inf
