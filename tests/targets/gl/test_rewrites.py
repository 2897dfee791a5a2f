"""Each rewrite where it applies, and a twin where it does not."""

import numpy as np
import pytest

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.ir.options import PlanOptions
from tests.support.drift_patterns import halves
from tests.support.outputs import assert_outputs_match
from tests.support.quirks import MAP, QUIRKS, sketched

CONV, DEPTHWISE, PIXEL = "convolution_2d", "depthwise_convolution", (1, 1, 1, 3)


def relu(s, x=None):
    return s.unary("RELU", x or s.input())


def whole_slice(s, x):
    return s.op("SLICE", [x, s.integers([0] * 4), s.integers(x.shape)])


def with_constant(s, value):
    return s.concat([s.builder.constant(np.full((1, 2, 2, 1), value)), s.input()])


def forked(s):
    y = s.convolution(s.input())
    return [s.binary("MUL", y, 2.0), s.unary("TANH", y)]


def quantized(s):
    stored = s.builder.op("QUANTIZE", [s.input()], dtype="int8", quantization=(0.02, 0))
    return s.op("DEQUANTIZE", [s.builder.op("RELU", [stored], quantization=(0.02, 0))])


ROUND = "quantize_and_dequantize"
LEAVES = {
    "x_plus_x": (lambda s: s.binary("ADD", x := s.input(), x), ["mul"]),
    "x_times_x": (lambda s: s.binary("MUL", x := s.input(), x), ["square"]),
    "repeated_in_concat": (lambda s: s.concat([s.input()] * 2), ["copy", "concat"]),
    "one_channel_convolution": (lambda s: s.convolution(s.input((1, 2, 2, 1)), 2, 1), [DEPTHWISE]),
    "quantized": (quantized, [ROUND, "relu", ROUND, ROUND]),
    "same_resize": (lambda s: s.resize(relu(s), (2, 2)), ["relu"]),
    "same_resize_of_an_input": (lambda s: s.resize(s.input(), (2, 2)), ["resize"]),
    "concat_of_one": (lambda s: s.concat([relu(s)]), ["relu"]),
    "same_reshape": (lambda s: relu(s, s.reshape(s.input(), MAP)), ["relu"]),
    "same_reshape_as_output": (lambda s: s.reshape(relu(s), MAP), ["relu", "reshape"]),
    "same_slice_as_output": (lambda s: whole_slice(s, relu(s)), ["relu"]),
    "same_slice_of_an_input": (lambda s: whole_slice(s, s.input()), ["slice"]),
    "concat_of_zeros": (lambda s: with_constant(s, 0), ["pad"]),
    "pointwise_on_a_pixel": (lambda s: s.convolution(s.input(PIXEL)), ["fully_connected"]),
    "window_on_a_pixel": (lambda s: s.convolution(s.input(PIXEL), 3), [CONV]),
    "pad_convolution": (lambda s: s.convolution(s.pad(s.input(), (1, 2))), [CONV]),
    "pad_depthwise": (lambda s: s.depthwise(s.pad(s.input(), (1, 2))), [DEPTHWISE]),
    "channel_pad": (lambda s: s.convolution(s.pad(s.input(), channels=(0, 1))), ["pad", CONV]),
    "mul_then_add_after": (
        lambda s: s.binary("ADD", s.binary("MUL", s.depthwise(s.input()), (3,)), 0.5),
        [DEPTHWISE],
    ),
    "add_then_mul_after": (
        lambda s: s.binary("MUL", s.binary("ADD", s.depthwise(s.input()), 0.5), (3,)),
        [DEPTHWISE, "mul"],
    ),
    "full_mul_after": (lambda s: s.binary("MUL", s.depthwise(s.input()), MAP), [DEPTHWISE, "mul"]),
    "mul_after_a_fork": (forked, [CONV, "mul", "tanh"]),
    "add_before": (lambda s: s.convolution(s.binary("ADD", s.input(), (3,)), 2, padding=1), [CONV]),
    "add_before_padding": (
        lambda s: s.convolution(s.binary("ADD", s.input(), (3,)), 2),
        ["add", CONV],
    ),
    "add_before_depthwise": (
        lambda s: s.depthwise(s.binary("ADD", s.input(), (3,))),
        ["add", DEPTHWISE],
    ),
    "mul_before_padding": (lambda s: s.depthwise(s.binary("MUL", s.input(), (3,))), [DEPTHWISE]),
}


def simplified(case, *switched_off):
    options = PlanOptions("delegate", switched_off=frozenset(switched_off))
    trace = make_plan(case.model(), options).trace
    return [node.label for node in trace.stage_before("kernels").nodes], trace


@pytest.mark.parametrize("name", LEAVES)
def test_nodes_that_are_left_and_their_numbers(name):
    draw, labels = LEAVES[name]
    case = sketched(draw)
    assert simplified(case)[0] == labels
    with glfuse.compile(case.content, "delegate") as program:
        outputs = program(*case.inputs)
    expected = case.litert_outputs()
    assert_outputs_match(case, outputs, expected)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("same_reshape_as_output", "model_output"), ("add_before_padding", "padded")],
)
def test_a_refusal_has_its_reason(name, reason):
    _, trace = simplified(sketched(LEAVES[name][0]))
    rewrites = trace.decisions[: trace.stage_before("kernels").decisions]
    assert [(d.applied, d.reason) for d in rewrites] == [(False, reason)]


def test_a_concat_of_other_constants_stays():
    assert simplified(sketched(lambda s: with_constant(s, 1)))[0] == ["concat"]


def test_a_pad_merges_into_a_pool_with_a_fault_unless_switched_off():
    case = sketched(lambda s: s.pool(s.pad(s.input(), (1, 1))))
    labels, trace = simplified(case)
    assert labels == ["pooling_2d"]
    assert [(f.code, f.switch) for f in trace.hazards] == [("pad_merged_into_pool", "merge_pad:0")]
    labels, trace = simplified(case, "merge_pad:0")
    assert (labels, trace.hazards) == (["pad", "pooling_2d"], [])


def test_a_landmark_operator_absorbs_its_wrapper():
    assert simplified(QUIRKS["level_landmarks"].case())[0] == ["landmarks_to_transform_matrix"]


def test_a_slice_that_is_dropped_behind_a_split_costs_no_other_piece():
    case = sketched(lambda s: halves(s, lambda a, b: [whole_slice(s, a), b]))
    plan = make_plan(case.model(), PlanOptions("delegate"))
    assert set(plan.graph.outputs) <= {tensor for node in plan.graph for tensor in node.outputs}
