"""What lowering keeps of the user's file, and what it leaves to the CPU."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import CASES
from glfuse.selftest.cases.control import counted_loop
from glfuse.targets.costs import costs_of
from tests.support.blockers import typed
from tests.support.files import pack, unpack
from tests.support.lowering import lowered
from tests.support.quirks import sketched

_WIDTH = 64


def summed(s, x):
    return s.op("SUM", [x, s.integers([-1])], x.shape[:-1], "Reducer")


def test_a_model_that_runs_is_left_alone():
    assert lowered(sketched(lambda s: s.convolution(s.input()))).lowered.rewrites == ()


def test_signatures_names_and_metadata_are_kept():
    case = sketched(lambda s: [summed(s, x := s.unary("TANH", s.input())), s.unary("SIN", x)])
    root = unpack(case.content)
    graph = root.subgraphs[0]
    root.buffers.append(schema.BufferT(np.frombuffer(b"details", np.uint8)))
    root.metadata = [schema.MetadataT("notes", len(root.buffers) - 1)]
    results = [schema.TensorMapT(*pair) for pair in zip(("sum", "sin"), graph.outputs, strict=True)]
    picture = schema.TensorMapT("picture", graph.inputs[0])
    root.signatureDefs = [schema.SignatureDefT([picture], results, "serve")]
    outcome = lowered(Case(pack(root), case.inputs))

    runner = Interpreter(model_content=outcome.case.content).get_signature_runner("serve")
    found = runner(picture=case.inputs[0])
    for name, wanted in zip(("sum", "sin"), case.litert_outputs(), strict=True):
        np.testing.assert_allclose(found[name], wanted, atol=1e-6)
    before, after = case.model().graph, outcome.case.model().graph
    assert [t.name for t in after.inputs + after.outputs] == [
        t.name for t in before.inputs + before.outputs
    ]
    written = unpack(outcome.case.content)
    assert bytes(written.buffers[written.metadata[0].buffer].data) == b"details"
    assert [rewrite.origin for rewrite in outcome.lowered.rewrites] == [(1, "SUM")]


def _layer_on_rows(storage):
    """A fully connected layer whose rows the delegate takes for a batch."""
    rng, builder = np.random.default_rng(0), ModelBuilder()
    steps = rng.integers(-127, 128, (_WIDTH, _WIDTH))
    scales = rng.uniform(1e-3, 2e-3, _WIDTH if storage != "one scale" else 1)
    grid = {"dtype": "int8", "quantization": (0.02, 3)} if storage == "int8" else {}
    x = builder.input((1, 6, _WIDTH), **grid)
    if storage == "half":
        stored = builder.constant(steps * scales, "float16")
        weights = builder.op("DEQUANTIZE", [stored], dtype="float32", version=3)
    else:
        weights = builder.constant(steps, "int8", quantization=(scales, scales * 0, 0))
        builder.graph.tensors[-1].quantization.zeroPoint = [0] * len(scales)
    table = options("FullyConnected", asymmetricQuantizeInputs=True)
    rows = builder.op("FULLY_CONNECTED", [x, weights, None], (6, _WIDTH), table, **grid, version=12)
    result = builder.op("RESHAPE", [rows, builder.constant(x.shape, "int32")], x.shape, **grid)
    values = rng.uniform(-100, 100, x.shape) if grid else rng.uniform(-1, 1, x.shape)
    return Case(builder.build(result), [values.astype(x.dtype)])


@pytest.mark.parametrize("storage", ["half", "one scale", "scale for each channel", "int8"])
def test_small_weights_stay_small(storage):
    case = _layer_on_rows(storage)
    outcome = lowered(case)
    outcome.assert_whole()
    outcome.assert_same_numbers(on_litert=storage in ("half", "int8"))
    bytes_each = 2 if storage == "half" else 1
    buffers = unpack(outcome.case.content).buffers
    assert (
        max(len(buffer.data) for buffer in buffers if buffer.data is not None)
        == bytes_each * _WIDTH**2
    )
    (got,), (wanted,) = outcome.case.litert_outputs(), case.litert_outputs()
    np.testing.assert_allclose(got, wanted, atol=1 if storage == "int8" else 1e-5)


def test_the_body_of_an_unrolled_loop_is_gone():
    outcome = lowered(CASES["WHILE-plain"]())
    assert len(unpack(outcome.case.content).subgraphs) == 1
    assert outcome.lowered.rewrites[0].description == "unrolled the loop"


def test_a_loop_of_unknown_length_stays_and_says_why():
    reasons = lowered(CASES["WHILE-until_large"]()).lowered.left.values()
    assert any("rounds depends on the inputs" in reason for reason in reasons)


def test_a_dear_tail_is_left_to_the_cpu_in_a_form_that_is_declined():
    def draw(s):
        x = s.reshape(s.convolution(s.input((1, 16, 24, 3)), channels=64), (1, 384, 64))
        return s.op(
            "BATCH_MATMUL", [x, s.unary("TANH", x)], (1, 384, 384), "BatchMatMul", adjY=True
        )

    outcome = lowered(sketched(draw))
    outcome.assert_same_numbers()
    outcome.assert_starts()
    assert outcome.names["BATCH_MATMUL"] == 1
    assert "this tail would cost" in outcome.lowered.left[3]


def test_a_late_head_does_not_split_the_partition():
    def draw(s):
        x = s.unary("TANH", s.unary("SIN", s.input((1, 3, 4))))
        s.inputs.append(np.array([2, 0, 1], np.int32))
        indices = s.builder.input((3,), "int32")
        rows = s.op("GATHER", [s.constant((5, 4)), indices], (3, 4), "Gather")
        return s.binary("ADD", x, rows)

    outcome = lowered(sketched(draw))
    outcome.assert_same_numbers()
    outcome.assert_starts()
    assert [hazard.origin.position for hazard in outcome.blockers()] == [0, 1]


def test_costs_are_counted_from_the_shapes():
    graph = sketched(lambda s: s.convolution(s.input((1, 5, 6, 3)), size=3)).model().graph
    weights = 4 * 3 * 3 * 3
    assert costs_of(graph) == (5 * 6 * weights, 4 * (5 * 6 * 3 + weights + 5 * 6 * 4))


def test_a_constant_can_be_an_output_and_an_operand():
    def draw(s):
        constant = s.unary("TANH", s.constant((1, 4)))
        return [constant, s.binary("ADD", s.input((1, 4)), constant)]

    lowered(sketched(draw)).assert_same_numbers()


def test_another_shape_is_written_down():
    case = sketched(lambda s: summed(s, s.input((1, 4, 6))))
    content = lowered(Case(case.content, [np.ones((1, 8, 6), np.float32)])).case.content
    assert Interpreter(model_content=content).get_input_details()[0]["shape"].tolist() == [1, 8, 6]


def test_weights_that_an_embedding_shares_are_stored_once():
    def draw(s):
        s.inputs.append(np.array([[2, 0, 1]], np.int32))
        table, indices = s.constant((512, _WIDTH)), s.builder.input((1, 3), "int32")
        rows = s.op("GATHER", [table, indices], (1, 3, _WIDTH), "Gather")
        logits = s.op(
            "FULLY_CONNECTED", [rows, table, None], (1, 3, 512), "FullyConnected", keepNumDims=True
        )
        return summed(s, logits)

    case = sketched(draw)
    assert len(lowered(case).case.content) < 1.1 * len(case.content)


def test_a_quantized_mean_of_a_transpose_stays_valid():
    builder, grid = ModelBuilder(), {"dtype": "int8", "quantization": (0.02, 3)}
    x = builder.input((1, 5, 6, 8), **grid)
    y = builder.op("TRANSPOSE", [x, builder.constant([0, 3, 1, 2], "int32")], (1, 8, 5, 6), **grid)
    z = builder.op(
        "MEAN", [y, builder.constant([2, 3], "int32")], (1, 8), options("Reducer"), **grid
    )
    values = np.random.default_rng(0).integers(-100, 100, x.shape, np.int8)
    lowered(Case(builder.build(z), [values])).assert_same_numbers()


def test_an_empty_slice_does_not_keep_a_loop_on_the_cpu():
    def draw(s):
        x = s.input((1, 3, 4))

        def step(inner, i, y):
            bounds = [inner.constant(sizes, "int32") for sizes in ([0, 3, 0], [1, 0, 4])]
            pieces = [inner.op("TANH", [y]), inner.op("SLICE", [y, *bounds], (1, 0, 4))]
            return [inner.op("CONCATENATION", pieces, y.shape, options("Concatenation", axis=1))]

        return counted_loop(s.builder, 3, [x], step)

    outcome = lowered(sketched(draw))
    outcome.assert_whole()
    outcome.assert_same_numbers()


def test_a_reshape_of_rank_five_on_the_cpu_says_so():
    case = sketched(lambda s: s.unary("TANH", s.reshape(s.input((1, 2, 2, 2, 4)), (1, 2, 4, 4))))
    assert "stops at rank 4" in lowered(case).lowered.left[0]


def test_a_mask_from_the_cpu_is_not_blamed_on_its_first_axis():
    def draw(s):
        mask = s.builder.op("LESS", [typed(s, "int32", (4,)), s.integers(2)], dtype="bool")
        return s.op("SELECT_V2", [mask, s.input((1, 4)), s.input((1, 4))], (1, 4))

    assert "no booleans" in lowered(sketched(draw)).lowered.left[1]
