"""Lowering keeps the numbers of any model, and leaves nothing that stops the delegate."""

import pytest

from benchmarks.lowering_graphs import lowering_model
from glfuse.selftest.cases import CASES, CUSTOM_OPERATORS, operator_of
from tests.support.lowering import has_quantized_weights, lowered

# They have no form that the delegate declines, and nothing that it runs can stand for them.
UNMOVABLE = ("LSTM-full", "LSTM-basic_with_state", "QUANTIZE-per_axis", "DEQUANTIZE-per_axis_input")


@pytest.mark.parametrize("seed", range(120))
def test_a_random_graph_keeps_its_numbers_and_nothing_is_unsupported(seed):
    case = lowering_model(seed)
    outcome = lowered(case)
    outcome.assert_same_numbers(on_litert=not has_quantized_weights(case))
    graph = case.model().graph
    if all(tensor.shape[0] == 1 for tensor in (*graph.inputs, *graph.outputs)):
        outcome.assert_whole()
    else:
        outcome.assert_starts()
        operators = outcome.case.model().file_operators
        on_cpu = {operators[hazard.origin.position].origin.name for hazard in outcome.blockers()}
        assert on_cpu <= {"EXPAND_DIMS", "SQUEEZE", "RESHAPE"}


@pytest.mark.parametrize("name", [n for n in CASES if operator_of(n) not in CUSTOM_OPERATORS])
def test_every_operator_keeps_its_numbers_and_no_longer_stops_the_delegate(name):
    case = CASES[name]()
    outcome = lowered(case)
    outcome.assert_same_numbers(on_litert=False)
    if name in UNMOVABLE:
        assert outcome.lowered.left[0]
        assert outcome.blockers()
    elif all(array.size for array in case.inputs):
        outcome.assert_starts()
