"""Reasons for which an output may differ on an engine that is not at fault."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from glfuse.base.errors import DelegateError, InputError
from glfuse.checking.cutting.runner import Runner
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Excuses, Findings, hazard_at
from glfuse.checking.quantization import gap
from glfuse.editing.dequantizing import dequantized
from glfuse.editing.standalone import standalone
from glfuse.faults.precision import QUANTIZATION_ROUNDING, UNDEFINED_NAN
from glfuse.importers import ModelFile, open_model
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate
from glfuse.reference.compare import largest_magnitude


def excuse_as_undefined(expectation: Expectation, failing: Values, findings: Findings) -> Excuses:
    """Those that are off only where a NaN is right, or as if a NaN had been taken for a number."""
    right = expectation.values
    if not failing or not any(np.isnan(values).any() for values in right.values()):
        return {}
    is_open = {tensor: np.isnan(right[tensor]) for tensor in failing}
    for stand_in in (-np.inf, 0, np.inf):

        def replaced(tensor: Tensor, values: Array, by: float = stand_in) -> Array:
            return np.where(np.isnan(values), by, values) if values.dtype.kind == "f" else values

        other = evaluate(expectation.graph, expectation.inputs, adjust=replaced, keeps=failing)
        for tensor, values in failing.items():
            slack = expectation.tolerances[tensor] * largest_magnitude(right[tensor])
            is_open[tensor] |= np.isclose(values, other[tensor], 0, slack, equal_nan=True)
    masked = {t: np.where(is_open[t], right[t], values) for t, values in failing.items()}
    excused = [tensor for tensor in failing if not expectation.fails(masked[tensor], tensor)]
    for tensor in excused:
        message = f"{tensor.name!r} differs only where the model computes a NaN"
        findings.add(hazard_at(expectation.graph, tensor, UNDEFINED_NAN, message), strikes=False)
    return dict.fromkeys(excused, UNDEFINED_NAN)


def excuse_as_quantized(
    runner: Runner,
    file: ModelFile,
    expectation: Expectation,
    failing: Values,
    allowed: Mapping[Tensor, float],
    findings: Findings,
) -> Excuses:
    """Those that are within `allowed`, and that the engine gets right without quantization."""
    close = [t for t, x in failing.items() if gap(expectation, x, t) <= allowed.get(t, 0)]
    tested = ""
    if close and runner.engine.runs_other_models:
        close = [t for t in _right_in_floats(runner, file, expectation) if t in close]
        tested = ", and is right when the model is run in floats"
    for tensor in close:
        message = f"{tensor.name!r} differs by no more than quantization itself moves it{tested}"
        hazard = hazard_at(expectation.graph, tensor, QUANTIZATION_ROUNDING, message)
        findings.add(hazard, strikes=False)
    return dict.fromkeys(close, QUANTIZATION_ROUNDING)


def _right_in_floats(runner: Runner, file: ModelFile, expectation: Expectation) -> list[Tensor]:
    assert isinstance(expectation.model, Model)
    graph = expectation.graph
    with suppress(DelegateError, InputError):
        content = dequantized(file, expectation.model)[0]
        inputs = [expectation.values[tensor].astype(tensor.value_dtype) for tensor in graph.inputs]
        twin = open_model(content, file.signature)
        model = twin.operators([array.shape for array in inputs])
        pairs = list(zip(graph.outputs, model.graph.outputs, strict=True))
        tolerances = {own: expectation.tolerances[tensor] for tensor, own in pairs}
        right = Expectation(
            model, inputs, evaluate(model.graph, inputs), tolerances, expectation.is_half
        )
        results = zip(pairs, runner.run(standalone(twin, model), inputs), strict=True)
        return [tensor for (tensor, own), values in results if not right.fails(values, own)]
    return []
