"""Operators that glfuse cannot compute stop nothing but a run on GL."""

import numpy as np
import pytest

import glfuse
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import control
from glfuse.selftest.cases.control import case_of, integer
from tests.support.outputs import assert_outputs_match

MAP = (1, 4, 4, 4)


def around(middle):
    """Two operators, then `middle`, then three more."""

    def write(builder, rng):
        x = middle(builder, builder.op("TANH", [builder.op("ABS", [builder.input(MAP)])]))
        return [builder.op("SIN", [builder.op("NEG", [builder.op("EXP", [x])])])]

    return case_of(write)


def builtin(builder, x):
    return builder.op("MATRIX_SET_DIAG", [x, builder.constant(np.ones(MAP[:3]))])


def flex(builder, x):
    return builder.op("FlexErf", [x], custom=b"\0")


def in_a_loop(builder, x):
    return control.counted_loop(builder, 2, [x], lambda inner, i, y: [builtin(inner, y)])[0]


def runtime_axis(builder, x):
    zero = builder.op("CAST", [builder.op("FLOOR", [x])], dtype="int32")
    return builder.op("CUMSUM", [x, control.total(builder, zero)], table=options("Cumsum"))


def of_varying_size(builder, x):
    places = builder.op("WHERE", [x], (1, 4), dtype="int64")
    return builder.op("CAST", [places], dtype="float32")


def through_strings(builder, x):
    words = builder.retyped(builder.op("FlexAsString", [x]), "STRING")
    moved = builder.retyped(builder.op("RESHAPE", [words]), "STRING")
    return builder.op("FlexStringToNumber", [moved])


def random_numbers(builder, x):
    table = options("Random", seed=1, seed2=2)
    noise = builder.op("RANDOM_UNIFORM", [integer(builder, MAP)], MAP, table, "float32")
    return builder.op("ADD", [x, noise])


@pytest.mark.parametrize("middle", [builtin, in_a_loop, runtime_axis])
def test_the_values_are_those_of_litert(middle):
    case = around(middle)
    assert len(case.model().foreign) == 1
    assert_outputs_match(case, case.reference_outputs(), case.litert_outputs())


@pytest.mark.parametrize("fusion", ["delegate", "none", "tuned"])
def test_a_check_partitions_around_it(fusion):
    report = glfuse.check(around(builtin).content, fusion)
    assert [(found.code, found.operator) for found in report.findings] == [("unsupported", 2)]
    assert report.partition.on_gpu == (3 if fusion == "delegate" else 5)
    assert [row.status for row in report.outputs] == ["ok"]
    assert report.litert_error < 1e-5
    assert any("MATRIX_SET_DIAG #2, so those values come from LiteRT" in n for n in report.notes)


@pytest.mark.parametrize(
    ("middle", "why"),
    [
        (flex, "not run: FlexErf #2, since LiteRT cannot run it here"),
        (of_varying_size, "not run: WHERE #2, since the size of its result depends on the data"),
        (through_strings, "cannot exchange a tensor of type string"),
        (random_numbers, "not run: RANDOM_UNIFORM #2, since its results are random"),
    ],
)
def test_stand_ins_are_declared(middle, why):
    report = glfuse.check(around(middle).content, engine="gl")
    assert {finding.code for finding in report.findings} == {"unsupported"}
    assert report.litert_error is None
    assert any(why in note and "stand-ins" in note for note in report.notes)


def test_a_real_engine_is_not_compared_with_stand_ins():
    with pytest.raises(glfuse.InputError, match="FlexErf #2 has no true values"):
        glfuse.check(around(flex).content, engine="drift")


@pytest.mark.parametrize("fusion", ["delegate", "tuned"])
def test_a_run_is_refused_and_names_them_all(fusion):
    case = around(lambda builder, x: flex(builder, builtin(builder, x)))
    with pytest.raises(glfuse.InputError, match=r"MATRIX_SET_DIAG #2: .*; FlexErf #3: "):
        glfuse.compile(case.content, fusion)


@pytest.mark.parametrize("middle", [builtin, flex, through_strings])
@pytest.mark.parametrize("command", ["fuse", "fuse --fusion tuned", "explain -o page.html"])
def test_other_commands_take_it(command, middle, tmp_path, monkeypatch, glfuse_cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").write_bytes(around(middle).content)
    result = glfuse_cli(*command.split(), "model.tflite")
    assert result.returncode in (0, 1)
    shown = (tmp_path / "page.html").read_text() if "explain" in command else result.stdout
    assert ("MATRIX_SET_DIAG" if middle is builtin else "Flex") in shown


def test_one_that_reads_only_constants_is_folded():
    builder = ModelBuilder()
    shape = builder.op("BITWISE_XOR", [integer(builder, [3, 5]), integer(builder, [1, 1])])
    case = Case(builder.build(builder.op("RESHAPE", [builder.input((8,)), shape])), [np.ones(8)])
    assert glfuse.compile(case.content)(*case.inputs)[0].shape == (2, 4)


def of_its_own_rows(builder, x):
    return builder.op("MATRIX_SET_DIAG", [x, builder.op("SUM", [x, integer(builder, [3])])])


@pytest.mark.parametrize("middle", [of_its_own_rows, flex])
def test_its_shape_follows_a_dynamic_batch(middle):
    builder = ModelBuilder()
    x = builder.input(MAP)
    y = middle(builder, x)
    for ref in (x, y):
        builder.graph.tensors[ref.index].shapeSignature = [-1, *MAP[1:]]
    model = Case(builder.build(y), [np.ones((3, *MAP[1:]), np.float32)]).model()
    assert model.graph.outputs[0].shape == (3, *MAP[1:])


def test_a_product_of_int8_that_gives_int32_is_left_to_litert():
    builder = ModelBuilder()
    x = builder.input((1, 2, 3), "int8", quantization=(1.0, 0))
    y = builder.op("BATCH_MATMUL", [x, x], (1, 2, 2), options("BatchMatMul", adjY=True), "int32")
    report = glfuse.check(builder.build(y), engine="gl")
    assert [finding.code for finding in report.findings] == ["unsupported"]
