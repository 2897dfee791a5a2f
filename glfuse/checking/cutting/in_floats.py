"""Runs a quantized model's float twin, in which no rounding to steps can hide a fault."""

from dataclasses import replace

from glfuse.base.errors import DelegateError, InputError
from glfuse.checking.cutting.probe import NotRepeated
from glfuse.checking.cutting.runner import Runner, file_of
from glfuse.checking.expectation import Expectation
from glfuse.importers import ModelFile
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor
from glfuse.module.dequantizing import dequantized
from glfuse.module.module import Module
from glfuse.module.standalone import standalone
from glfuse.reference import evaluate


def wrong_in_floats(runner: Runner, file: ModelFile, expectation: Expectation) -> list[Tensor]:
    """All outputs, if the twin cannot be run: then nothing was shown to be right."""
    wrong = _wrong_once(runner, file, expectation)
    if wrong and not _wrong_once(runner, file, expectation):
        raise NotRepeated("the model's float twin was right in only one of two equal runs")
    return wrong


def _float_twin(file: ModelFile, model: Model) -> Module:
    twin = file.with_module(dequantized(file.module, model))
    shapes = [tensor.shape for tensor in model.graph.inputs]
    return standalone(twin.module, twin.operators(shapes))


def _wrong_once(runner: Runner, file: ModelFile, expectation: Expectation) -> list[Tensor]:
    assert isinstance(expectation.model, Model)
    graph = expectation.graph
    inputs = [expectation.values[tensor].astype(tensor.value_dtype) for tensor in graph.inputs]
    try:
        twin = file_of(_float_twin(file, expectation.model))
        model = twin.operators()
        results = runner.run_file(twin, inputs)
    except (DelegateError, InputError):
        return list(graph.outputs)
    twins = dict(zip(graph.outputs, model.graph.outputs, strict=True))
    chosen = {twins[tensor]: tolerance for tensor, tolerance in expectation.chosen.items()}
    right = Expectation(model, inputs, evaluate(model.graph, inputs))
    right = replace(right, chosen=chosen, is_half=expectation.is_half, rounds=False)
    pairs = zip(graph.outputs, results, strict=True)
    return [tensor for tensor, values in pairs if right.fails(values, twins[tensor])]
