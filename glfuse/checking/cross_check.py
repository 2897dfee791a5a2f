"""Holds glfuse's own reference to LiteRT's interpreter.

Both the reference and the shaders come from glfuse's reading of the file. If that is wrong, they
agree with each other, and only this shows it.
"""

from collections import ChainMap
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from glfuse.base.errors import DelegateError
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at
from glfuse.checking.hybrid import hybrid_layers
from glfuse.checking.verdict import REASONS, Verdict
from glfuse.engines.cpu import CpuEngine
from glfuse.engines.engine import Session
from glfuse.faults.precision import QUANTIZATION_ROUNDING, UNDEFINED_NAN
from glfuse.faults.unexplained import REFERENCE_MISMATCH
from glfuse.importers import ModelFile, open_module
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor, Values
from glfuse.module.dequantizing import dequantized
from glfuse.module.extraction import Extractor
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES
from glfuse.reference.rounding import widened

_DOUBT = "glfuse itself may be at fault"
_AFTER_HIDDEN_ROUNDINGS = 0.1  # the error that quantization within a loop's body may cause


class CrossCheck(NamedTuple):
    error: float | None = None  # the largest of the outputs; None if LiteRT was not run
    hazards: Sequence[Hazard] = ()  # one for each output that is not right

    def add_to(self, findings: Findings) -> None:
        for hazard in self.hazards:
            findings.add(hazard, strikes=hazard.fault is REFERENCE_MISMATCH)


def cross_check(file: ModelFile, cpu: Session, expectation: Expectation) -> CrossCheck:
    outputs = zip(expectation.graph.outputs, cpu.run(expectation.inputs), strict=True)
    verdicts = expectation.verdicts({tensor: tensor.to_values(array) for tensor, array in outputs})
    differing = {tensor: verdict for tensor, verdict in verdicts.items() if not verdict.is_right}
    try:
        inside = cpu.tensors(expectation.inputs) if differing else None
    except DelegateError:
        inside = None
    theirs = None if inside is None else _Theirs(file, expectation, inside)
    hazards = [_explain(expectation, theirs, *pair) for pair in differing.items()]
    return CrossCheck(max(verdict.error for verdict in verdicts.values()), hazards)


class _Theirs:
    """LiteRT's values of all tensors, and the operators that the reference computes otherwise."""

    def __init__(self, file: ModelFile, expectation: Expectation, inside: Values) -> None:
        self._file, self._expectation = file, expectation
        self.values = ChainMap(dict(inside), cast("dict[Tensor, Array]", expectation.values))
        self._complaints: dict[FileOperator, str | None] = {}

    def complaint_of(self, operator: FileOperator) -> str | None:
        """It gets LiteRT's own inputs, so that no difference is inherited."""
        if operator not in self._complaints:
            complaint = _disagreement(operator, self.values)
            is_vouched = complaint and _agrees_in_floats(self._file, self._expectation, operator)
            self._complaints[operator] = None if is_vouched else complaint
        return self._complaints[operator]


def _one_of_each_kind(operators: Sequence[FileOperator]) -> list[FileOperator]:
    """Repeated blocks differ only in their weights, and glfuse reads them all alike."""
    firsts: dict[Hashable, FileOperator] = {}
    for operator in operators:
        firsts.setdefault(operator.kind, operator)
    return list(firsts.values())


def _explain(
    expectation: Expectation, litert: _Theirs | None, output: Tensor, verdict: Verdict
) -> Hazard:
    graph, operators = expectation.graph, _operators_behind(expectation, output)
    error = verdict.error
    gap = f"LiteRT's interpreter and glfuse's reference differ by {error:.2g} on {output.name!r}"
    if litert is None:
        return hazard_at(graph, output, REFERENCE_MISMATCH, f"{gap}; {_DOUBT}")
    theirs = litert.values
    for operator in operators if verdict.is_wrong else _one_of_each_kind(operators):
        if complaint := litert.complaint_of(operator):
            message = f"{gap}, and {complaint}; {_DOUBT}"
            return Hazard(REFERENCE_MISMATCH, operator.origin, operator.outputs[0], message)
    if verdict.excuses:
        excuse = verdict.excuses[0]
        return hazard_at(graph, output, excuse, f"{gap}, which {REASONS[excuse]}")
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
        results = (tensor for operator in filter(acts_on, operators) for tensor in operator.outputs)
        taken |= {tensor: widened(theirs[tensor]) for tensor in results if tensor in theirs}
        ours = evaluate(graph, expectation.inputs, adjust=taken.get)[output]
        if taken and not expectation.fails(theirs[output], output, wanted=ours):
            return hazard_at(graph, output, fault, f"{gap}, only {cause}")
    message = f"{gap}, though no one operator differs much; {_DOUBT}"
    return hazard_at(graph, output, REFERENCE_MISMATCH, message)


def _agrees_in_floats(file: ModelFile, expectation: Expectation, operator: FileOperator) -> bool:
    """Some integer kernels are coarse. With no weights to misread, the float kernel can vouch."""
    has_weights = any(tensor and tensor.scales is not None for tensor in operator.inputs)
    if has_weights or operator.inlined or not _is_quantized(operator):
        return False
    assert isinstance(expectation.model, Model)
    cut = Extractor(file.module, expectation.model).extract([operator])
    alone = open_module(cut.module)
    twin = open_module(dequantized(cut.module, alone.operators()))
    model = twin.operators()
    inputs = [expectation.values[tensor].astype(tensor.value_dtype) for tensor in cut.inputs]
    ours = Expectation(model, inputs, evaluate(model.graph, inputs))
    try:
        with CpuEngine().load(twin, model) as session:
            pairs = zip(model.graph.outputs, session.run(inputs), strict=True)
    except DelegateError:
        return False
    return not ours.failing(dict(pairs))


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


def _disagreement(operator: FileOperator, theirs: Values) -> str | None:
    outputs = [
        tensor for tensor in operator.outputs if tensor.index is not None and tensor in theirs
    ]
    for tensor in outputs:
        if (shape := theirs[tensor].shape) != tensor.shape:
            return f"{operator.origin} gives {list(shape)} there but {list(tensor.shape)} here"
    read = [t for t in dict.fromkeys(operator.inputs) if t and t.data is None]
    model = Model(Graph(read, outputs, operator.parts), (operator,))
    inputs = [tensor.from_values(theirs[tensor]) for tensor in read]
    tolerance = _AFTER_HIDDEN_ROUNDINGS if _calls_quantized(operator) else TOLERANCES["fp32"]
    alone = Expectation(model, inputs, evaluate(model.graph, inputs))
    alone = replace(alone, chosen=dict.fromkeys(outputs, tolerance))
    for tensor in outputs:
        actual, wanted = theirs[tensor], alone.values[tensor]
        if tensor.data is not None and actual.dtype.kind != wanted.dtype.kind:
            continue  # a constant that is still quantized there; its reader is compared
        verdict = alone.verdict(np.where(np.isinf(wanted), wanted, actual), tensor)
        if verdict.is_wrong:
            return f"given the same inputs they differ by {verdict.error:.2g} on {operator.origin}"
    return None


def _is_unbounded(operator: FileOperator, expectation: Expectation, theirs: Values) -> bool:
    """LiteRT clamps some infinities to the largest float, and has its own ways with a NaN."""
    tensors = [t for t in (*operator.inputs, *operator.outputs) if t and t in expectation.values]
    return not all(
        np.isfinite(side[t]).all() for t in tensors for side in (expectation.values, theirs)
    )


def _is_quantized(operator: FileOperator) -> bool:
    results = (*operator.outputs, *(part.output for part in operator.parts))
    has_steps = any(tensor.quantization or tensor.is_per_axis for tensor in results)
    return has_steps or bool(hybrid_layers(operator)) or _calls_quantized(operator)


def _calls_quantized(operator: FileOperator) -> bool:
    tensors = (tensor for inner in operator.inlined for tensor in inner.inputs if tensor)
    return any(tensor.quantization or tensor.scales is not None for tensor in tensors)
