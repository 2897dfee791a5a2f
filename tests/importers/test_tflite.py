import copy

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.errors import InputError
from glfuse.importers.tflite import TfliteFile
from glfuse.module.reader import read_module
from glfuse.selftest.builder import ModelBuilder, Ref, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import CASES
from glfuse.selftest.cases.table import Sparse

MAP = (1, 4, 4, 3)


@pytest.fixture
def builder():
    return ModelBuilder()


def load(content, signature=None):
    file = TfliteFile(read_module(content), signature)
    return file.model([tensor.shape for tensor in file.inputs])


def assert_refused(content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_every_truncation_is_refused():
    content = CASES["CONV_2D-one_channel"]().content
    for length in range(len(content.rstrip(b"\0"))):
        with pytest.raises(InputError):
            load(content[:length])


@pytest.mark.parametrize("name", [name for name in CASES if name.endswith("-plain")][::4])
def test_a_damaged_byte_raises_nothing_but_an_input_error(name):
    content, rng = CASES[name]().content, np.random.default_rng(0)
    refused = 0
    for place in rng.choice(len(content), 40):
        try:
            load(content[:place] + bytes([rng.choice([0, 1, 2, 9, 255])]) + content[place + 1 :])
        except InputError:
            refused += 1
    assert refused


def test_a_foreign_file_is_refused():
    assert_refused(b"\x89PNG\r\n\x1a\n" + bytes(64), "not a .tflite")


def test_a_cycle_is_named(builder):
    x, later = builder.input(MAP), builder.tensor(MAP)
    builder.operator("TANH", [builder.op("ADD", [x, later])], [later])
    assert_refused(builder.build(later), "cycle: ADD #0 -> TANH #1 -> ADD #0")


def test_operators_may_be_listed_out_of_order(builder):
    result = builder.op("TANH", [builder.op("ABS", [builder.input(MAP)])])
    builder.graph.operators.reverse()
    assert [str(node) for node in load(builder.build(result)).graph] == ["abs #1", "tanh #0"]


def test_a_tensor_that_nothing_writes(builder):
    result = builder.op("ADD", [builder.input(MAP), builder.tensor(MAP, name="lost")])
    assert_refused(builder.build(result), "ADD #0 needs tensor 'lost'")


def test_an_output_that_nothing_writes(builder):
    builder.input(MAP)
    assert_refused(builder.build(builder.tensor(MAP, name="lost")), "outputs needs tensor 'lost'")


def test_a_tensor_that_the_file_lacks(builder):
    result = builder.op("ADD", [builder.input(MAP), Ref(99, MAP, np.float32)])
    assert_refused(builder.build(result), "no tensor 99")


def test_a_tensor_that_is_written_twice(builder):
    x = builder.input(MAP)
    result = builder.op("ABS", [x])
    builder.operator("NEG", [x], [result])
    assert_refused(builder.build(result), "two sources: ABS #0 and NEG #1")


def test_a_model_without_outputs(builder):
    builder.op("ABS", [builder.input(MAP)])
    assert_refused(builder.build(), "no outputs")


def test_a_constant_of_the_wrong_length(builder):
    constant = builder.constant([1, 2, 3], name="bias")
    builder.graph.tensors[constant.index].shape = [4]
    result = builder.op("ADD", [builder.input((4,)), constant])
    assert_refused(builder.build(result), r"'bias' do not fit float32\[4\]")


def test_sparse_weights_without_their_indices(builder):
    stored = Sparse((2, 8)).stored(builder, np.random.default_rng(0))
    level = builder.graph.tensors[stored.index].sparsity.dimMetadata[-1]
    level.arrayIndicesType, level.arrayIndices = 0, None
    assert_refused(builder.build(builder.op("DENSIFY", [stored])), "stored values .* do not fit")


@pytest.mark.parametrize(
    ("shape", "message"), [((1, -3), "negative size"), ((1 << 16, 1 << 16), "over .* elements")]
)
def test_an_impossible_shape(builder, shape, message):
    assert_refused(builder.build(builder.op("ABS", [builder.input(shape)])), message)


def test_an_unsupported_dtype(builder):
    result = builder.op("ABS", [builder.input(MAP, "complex64")])
    assert_refused(builder.build(result), "unsupported type complex64")


UNIT_STRIDES = options("Conv2D", strideH=1, strideW=1)
HUGE_POOL = options("Pool2D", strideH=1, strideW=1, filterHeight=60000, filterWidth=60000)


@pytest.mark.parametrize(
    ("name", "constants", "table", "message"),
    [
        ("ADD", [np.ones(5, "f")], None, r"do not broadcast: .*\[1,4,4,3\] and .*\[5\]"),
        ("ADD", [np.ones(3, "i")], None, "differ in type"),
        ("ADD", [], None, "operand 1 is missing"),
        ("CONV_2D", [np.ones((2, 1, 1, 5), "f")], UNIT_STRIDES, "weights .* do not fit"),
        ("CONV_2D", [np.ones((2, 3), "f")], UNIT_STRIDES, "must have rank 4"),
        ("CONV_2D", [np.ones((2, 1, 1, 3), "f"), np.ones(3, "f")], UNIT_STRIDES, "bias has 3"),
        ("CONV_2D", [np.ones((2, 1, 1, 3), "f")], options("Conv2D"), "stride is out of range"),
        ("CONV_2D", [np.ones((2, 1, 1, 3), "f")], None, "strideH is missing"),
        ("MAX_POOL_2D", [], HUGE_POOL, "columns of padding, too many"),
        ("RESHAPE", [np.int32([5, -1])], None, "cannot become"),
        ("CONCATENATION", [np.ones((1, 4, 5, 3), "f")], None, "cannot join"),
        ("SLICE", [np.int32([0, 3, 0, 0]), np.int32([1, 2, 4, 3])], None, "lies outside"),
        ("TRANSPOSE", [np.int32([0, 1, 1, 2])], None, "not a permutation"),
        ("MEAN", [np.int32([4])], None, "axis 4 does not exist"),
        ("PAD", [-np.ones((4, 2), "i")], None, "is negative"),
        ("BATCH_MATMUL", [np.ones((4, 2), "f")], None, "cannot multiply"),
        ("MaxUnpooling2D", [np.ones(MAP, "f")], None, "options are missing"),
    ],
)
def test_an_operator_that_cannot_work_is_named(builder, name, constants, table, message):
    operands = [builder.op("ABS", [builder.input(MAP)])]
    operands += [builder.constant(values, values.dtype) for values in constants]
    content = builder.build(builder.op(name, operands, table=table))
    assert_refused(content, rf"operator 1 \({name}\): .*{message}")


@pytest.fixture
def two_signatures(builder):
    result = builder.op("ABS", [builder.input(MAP)])
    builder.op("NEG", [result])
    builder.build(result)
    second = copy.deepcopy(builder.graph)
    del builder.graph.operators[1], second.operators[0]
    second.inputs, second.outputs = [1], [2]
    builder.model.subgraphs.append(second)
    builder.model.signatureDefs = [
        schema.SignatureDefT(signatureKey=key, subgraphIndex=index)
        for index, key in enumerate(["encode", "decode"])
    ]
    return builder.build(result)


@pytest.mark.parametrize(("key", "label"), [(None, "abs"), ("encode", "abs"), ("decode", "neg")])
def test_a_signature_picks_its_subgraph(two_signatures, key, label):
    assert [node.label for node in load(two_signatures, key).graph] == [label]


def test_an_unknown_signature_lists_the_choices(two_signatures):
    with pytest.raises(InputError, match="no signature 'train'; the model has 'encode', 'decode'"):
        TfliteFile(read_module(two_signatures), "train")


@pytest.mark.parametrize("batch", [1, 3])
def test_dynamic_dimensions_flow_through_shape_arithmetic(builder, batch):
    x = builder.input((1, 2, 3))
    builder.graph.tensors[x.index].shapeSignature = [-1, 2, 3]
    shape = builder.op("SHAPE", [x], (3,), dtype="int32")
    bounds = [builder.constant([n], "int32") for n in (0, 1, 1)]
    rows = builder.op(
        "STRIDED_SLICE", [shape, *bounds], (), options("StridedSlice", shrinkAxisMask=1)
    )
    target = builder.op("PACK", [rows, builder.constant(-1, "int32")], (2,))
    content = builder.build(builder.op("RESHAPE", [x, target], (1, 6)))
    values = np.arange(batch * 6, dtype=np.float32)
    case = Case(content, [values.reshape(batch, 2, 3)])

    assert TfliteFile(read_module(content)).dynamic_axes == ((0,),)
    assert [node.label for node in case.model().graph] == ["reshape"]
    np.testing.assert_array_equal(case.reference_outputs(), [values.reshape(batch, 6)])


def test_stored_weights_are_folded_but_their_operators_stay_listed():
    model = CASES["CONV_2D-sparse_half_blocks"]().model()
    listed = [(operator.origin.name, len(operator.parts)) for operator in model.file_operators]
    assert listed == [("DENSIFY", 0), ("DEQUANTIZE", 0), ("CONV_2D", 1)]
    assert [node.op.was_sparse for node in model.graph] == [True]
