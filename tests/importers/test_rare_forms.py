"""Rare ways to store weights and options, to name inputs, and to leave an axis open."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import glfuse
from glfuse.importers import open_model
from glfuse.module.extraction import Extractor
from glfuse.module.writer import write_module
from glfuse.reference import evaluate
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import CASES, spectral, unusual_weights
from glfuse.selftest.cases.control import case_of
from tests.support.files import pack, unpack
from tests.support.outputs import assert_outputs_match


@pytest.fixture
def blockwise():
    builder, rng = ModelBuilder(), np.random.default_rng(0)
    y, weights = unusual_weights.blockwise_layer(builder, rng)
    return Case(builder.build(y), [rng.uniform(-1, 1, (1, 64)).astype(np.float32)]), weights


@pytest.mark.parametrize("fusion", ["none", "tuned"])
def test_blockwise_weights(blockwise, fusion):
    case, weights = blockwise
    outputs = glfuse.compile(case.content, fusion)(*case.inputs)
    assert_outputs_match(case, outputs, [np.float32(case.inputs[0] @ weights.T)])
    assert_outputs_match(case, outputs, case.litert_outputs(), 0.02)  # it quantizes the input


@pytest.mark.parametrize(
    ("kind", "numbers"),
    [("INT4", [1, -8, -2, 7]), ("UINT4", [1, 8, 14, 7]), ("INT2", [1, 0, 0, -2, -2, -1, -1])],
)
def test_small_integers_share_a_byte(kind, numbers):
    builder = ModelBuilder()
    packed = unusual_weights.stored(builder, np.uint8([0x81, 0x7E]), [len(numbers)], kind)
    case = Case(builder.build(builder.op("CAST", [packed], dtype="float32")), [])
    np.testing.assert_array_equal(case.reference_outputs(), [numbers])


def test_a_complex_output():
    case = case_of(lambda builder, rng: [spectral.spectrum(builder)])
    (ours,), (theirs,) = glfuse.compile(case.content)(*case.inputs), case.litert_outputs()
    assert ours.dtype == np.complex64
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert glfuse.check(case.content, "tuned").litert_error < 1e-5


@pytest.mark.parametrize(
    "name", ["WHILE-plain", "ASSIGN_VARIABLE-in_a_branch", "COMPLEX_ABS-plain", "blockwise"]
)
def test_a_cut_brings_what_its_operators_refer_to(name, blockwise):
    case = CASES[name]() if name in CASES else blockwise[0]
    file = open_model(case.content)
    model = file.operators()
    values = evaluate(model.graph, case.inputs)
    for operator in (listed for listed in model.file_operators if listed.parts):
        cut = Extractor(file.module, model).extract([operator])
        part = Case(write_module(cut.module), [x.from_values(values[x]) for x in cut.inputs])
        for tensor, array in zip(cut.outputs, part.litert_outputs(), strict=True):
            wanted = values.get(tensor, tensor.data)
            np.testing.assert_allclose(tensor.to_values(array), wanted, atol=0.05)


def test_custom_options_after_the_flatbuffer():
    case = CASES["MaxPoolingWithArgmax2D-plain"]()
    root = unpack(case.content)
    operator = root.subgraphs[0].operators[0]
    raw, operator.customOptions = bytes(operator.customOptions), None
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 4096, len(raw)
    content = pack(root).ljust(4096, b"\0") + raw
    for form in (content, pack(unpack(content))):
        outputs = Case(form, case.inputs).reference_outputs()
        assert_outputs_match(case, outputs, case.reference_outputs(), 0)
    with pytest.raises(glfuse.InputError, match="truncated"):
        Case(content[:-1], case.inputs).model()


@pytest.fixture
def difference():
    builder = ModelBuilder()
    a, b = (builder.input((1, 2), name=f"serving_default_{name}:0") for name in "ab")
    names = [schema.TensorMapT("right", b.index), schema.TensorMapT("left", a.index)]
    y = builder.op("SUB", [a, b])
    results = [schema.TensorMapT("difference", y.index)]
    builder.model.signatureDefs = [schema.SignatureDefT(names, results, "serving_default", 0)]
    return builder.build(y)


def test_inputs_go_by_the_names_of_the_signature(difference, tmp_path, glfuse_cli):
    named = {"right": np.float32([[1, 2]]), "left": np.float32([[5, 9]])}
    program = glfuse.compile(difference)
    np.testing.assert_array_equal(program(**named), [[[4, 7]]])
    np.testing.assert_array_equal(program(named["left"], right=named["right"]), [[[4, 7]]])
    assert glfuse.check(difference, engine="gl", inputs=named).ok
    (model := tmp_path / "model.tflite").write_bytes(difference)
    np.savez(tmp_path / "in.npz", **named)
    assert "from 4 to 7" in glfuse_cli("run", model, "--inputs", tmp_path / "in.npz").stdout


def test_a_wrong_name_lists_the_right_ones(difference):
    program, x = glfuse.compile(difference), np.ones((1, 2))
    with pytest.raises(glfuse.InputError, match="lacks arg1 or 'right' or 'serving_default_b:0'"):
        program(left=x, rigth=x)
    with pytest.raises(
        glfuse.InputError, match="gives 'left', which is no input or is given twice"
    ):
        program(x, left=x, right=x)


@pytest.fixture
def frames(tmp_path):
    """A window of 4 over a signal whose stored length is 1."""
    builder = ModelBuilder()
    x = builder.input((1, 1, 1, 4), name="signal")
    builder.graph.tensors[x.index].shapeSignature = [1, 1, -1, 4]
    table = options("Pool2D", strideH=1, strideW=1, filterHeight=1, filterWidth=4, padding=1)
    (path := tmp_path / "frames.tflite").write_bytes(
        builder.build(builder.op("MAX_POOL_2D", [x], table=table))
    )
    return path


@pytest.mark.parametrize("command", ["run", "check", "fuse", "fix", "explain"])
def test_a_dynamic_axis_that_keeps_its_size_is_named(command, frames, glfuse_cli):
    written = frames.with_name("written")
    particular = ["-o", written, "--engine", "gl"] if command in ("fix", "explain") else []

    def said(*more):
        done = glfuse_cli(command, frames, *particular, *more)
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    status, words = said()
    assert "axis 2 of 'signal' is dynamic, and keeps its stored size of 1" in words
    assert "--shape 1x1xNx4" in words
    assert command == "fuse" or "is empty, since" in words
    assert status == (0 if command == "fuse" else 2)
    assert not written.exists()
    status, words = said("--shape", "1x1x9x4")
    assert (status, "is dynamic" in words) == (0, False)
