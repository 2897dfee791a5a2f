import io
import json
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import glfuse
from glfuse.engines.shaders import ShaderEngine
from glfuse.importers import ModelFile, open_model
from glfuse.importers.samples import load_samples, random_sample
from glfuse.ir.options import PlanOptions
from glfuse.repair.fix import fix_model
from glfuse.rewriting.rules.copies import copy_before
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import CASES
from tests.support.drift_patterns import int8_convolution, on_steps
from tests.support.files import pack, unpack
from tests.support.half_patterns import signal, softmax
from tests.support.outputs import assert_outputs_match
from tests.support.planting import spoilt
from tests.support.quirks import sketched
from tests.support.reported import ROWS, arrays_of, data_of, model_of

REPAIRABLE = [
    *(
        name
        for name, row in ROWS.items()
        if row["fault"] not in (None, "unsupported", "batch_ignored")
    ),
    *("dense_rank2", "multi_output_split", "strided_slice_shrink_axis"),
]
_INT32_INDICES = options("ArgMax", outputType=schema.TensorType.INT32)
QUIRKS = [
    "CONV_2D-pointwise_groups",
    "LEAKY_RELU-steep",
    "MUL-constant_rows",
    "MUL-larger_constant",
    "PADV2-plain",
    "TRANSPOSE_CONV-int8",
]


@pytest.fixture
def fix():
    def repaired(model, inputs=None, **options):
        file = open_model(model)
        engine = ShaderEngine(PlanOptions("delegate", **options))
        return fix_model([engine], file, load_samples(file, inputs))

    return repaired


def assert_right_on_the_delegate(repair, case):
    assert repair.changes
    assert not repair.unrepaired
    with glfuse.compile(repair.content, "delegate") as program:
        assert_outputs_match(case, program(*case.inputs), case.litert_outputs())


@pytest.mark.parametrize("name", REPAIRABLE)
def test_a_repair_made_on_random_inputs_holds_on_the_reported_ones(name, fix):
    repair = fix(model_of(name))
    assert_right_on_the_delegate(repair, Case(model_of(name).read_bytes(), arrays_of(name, "arg")))
    before, after = repair.dispatches
    assert sum(change.dispatches for change in repair.changes) == after - before <= 2


@pytest.mark.parametrize("name", QUIRKS)
def test_quirks_of_single_operators_are_repaired(name, fix):
    case = CASES[name]()
    assert_right_on_the_delegate(fix(case.content, case.inputs), case)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 2)])
def test_a_grouped_convolution_keeps_its_int8_weights(size, stride, fix):
    case = sketched(
        lambda s: int8_convolution(s, on_steps(s, (1, 5, 5, 6)), size, stride, groups=2)
    )
    repair = fix(case.content, case.inputs)
    assert_right_on_the_delegate(repair, case)
    (layer,) = open_model(repair.content).operators().file_operators
    assert (len(layer.inputs[1].scales), repair.notes) == (4, ())


def padded_pools(count):
    builder = ModelBuilder()
    x = builder.input((1, 4, 4, 4))
    window = options("Pool2D", padding=1, strideH=1, strideW=1, filterHeight=3, filterWidth=3)
    for _ in range(count):
        amounts = builder.constant([[0, 0], [1, 1], [1, 1], [0, 0]], "int32")
        padded = builder.op("PAD", [builder.op("SIN", [x]), amounts], (1, 6, 6, 4))
        x = builder.op("AVERAGE_POOL_2D", [padded], x.shape, window)
    return builder.build(x)


def crowded_shaders(count):
    builder = ModelBuilder()
    x = builder.input((1, 2, 2, 4))
    for _ in range(count):
        for number in range(18):
            x = builder.op("ADD", [x, builder.constant(np.arange(4) * number / 100)])
        x = builder.op("SOFTMAX", [x], table=options("Softmax", beta=1.0))
    return builder.build(x)


@pytest.fixture
def imports(monkeypatch):
    """The sizes of the models that are imported."""
    sizes, real = [], ModelFile.model

    def counted(file, *shapes):
        sizes.append(len((model := real(file, *shapes)).file_operators))
        return model

    monkeypatch.setattr(ModelFile, "model", counted)
    return sizes


@pytest.mark.parametrize("build", [padded_pools, crowded_shaders])
def test_many_faults_take_no_more_imports_than_two(build, fix, imports):
    fix(build(2))
    few = len(imports)
    repair = fix(build(8))
    assert (len(repair.changes), repair.unrepaired, len(imports)) == (8, (), 2 * few)
    before, after = repair.dispatches
    assert sum(change.dispatches for change in repair.changes) == after - before


def negated(site, stored, right=None):
    return site.emit_stored(stored.with_operands({0: site.elementwise("neg", site.x)}))


def test_one_wrong_repair_among_many_is_found_by_halving(fix, imports, monkeypatch):
    def sometimes_wrong(site, stored, right):
        return (negated if site.output.name == last else right)(site, stored)

    last = open_model(content := padded_pools(16)).operators().graph.outputs[0].name
    with spoilt(monkeypatch, copy_before, sometimes_wrong):
        repair = fix(content)
    assert [change.operator for change in repair.changes] == list(range(2, 47, 3))
    assert [finding.operator for finding in repair.unrepaired] == [47]
    assert sum(size >= 48 for size in imports) < 16


def test_weights_that_a_repair_replaces_do_not_stay_in_the_file(fix):
    builder, rng = ModelBuilder(), np.random.default_rng(0)
    operands = [builder.input((1, 64)), builder.constant(rng.random((64, 64)))]
    table = options("BatchMatMul", adjY=True)
    content = builder.build(builder.op("BATCH_MATMUL", operands, table=table))
    repair = fix(content)
    assert repair.changes
    assert len(repair.content) < 1.1 * len(content)


def test_a_chain_that_is_far_too_long_is_cut_as_often_as_it_must_be(fix):
    builder, rng = ModelBuilder(), np.random.default_rng(0)
    x = builder.input((1, 2, 2, 4))
    for _ in range(30):
        x = builder.op("ADD", [x, builder.constant(rng.random(4))])
    case = Case(builder.build(x), [np.ones((1, 2, 2, 4), np.float32)])
    repair = fix(case.content)
    assert_right_on_the_delegate(repair, case)
    assert repair.dispatches == (1, 3)


@pytest.mark.parametrize(
    ("name", "is_fitted"), [("fp16_sum_overflow", True), ("fp16_variance_overflow", False)]
)
def test_an_overflow_gets_factors_only_where_it_has_no_stable_form(name, is_fitted, fix):
    repair = fix(model_of(name), data_of(name), precision="fp16")
    assert [(change.code, change.is_fitted) for change in repair.changes] == [
        ("fp16_overflow", is_fitted)
    ]
    assert repair.cpu_error == 0 or not is_fitted  # powers of two are exact
    assert glfuse.check(repair.content, engine="gl", inputs=data_of(name), precision="fp16").ok


def test_a_rule_that_changes_the_result_is_not_applied(fix, monkeypatch):
    with spoilt(monkeypatch, copy_before, negated):
        repair = fix(model_of("pad_then_max_pool"), data_of("pad_then_max_pool"))
    assert repair.changes == ()
    assert [finding.code for finding in repair.unrepaired] == ["pad_merged_into_pool"]


def test_names_signatures_metadata_and_appended_files_are_kept(fix):
    root = unpack(model_of("output_feeds_relu").read_bytes())
    graph = root.subgraphs[0]
    root.buffers.append(schema.BufferT(np.frombuffer(b"details", np.uint8)))
    root.metadata = [schema.MetadataT("TFLITE_METADATA", len(root.buffers) - 1)]
    edges = (
        [schema.TensorMapT(f"{side}{n}", int(index)) for n, index in enumerate(indices)]
        for side, indices in (("x", graph.inputs), ("y", graph.outputs))
    )
    root.signatureDefs = [schema.SignatureDefT(*edges, "serve")]
    with zipfile.ZipFile(stream := io.BytesIO(pack(root)), "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    original = stream.getvalue()

    content = fix(original).content

    fixed = unpack(content)
    assert len(fixed.subgraphs[0].operators) == len(graph.operators) + 1
    names = [tensor.name for tensor in graph.tensors]
    assert [tensor.name for tensor in fixed.subgraphs[0].tensors[: len(names)]] == names
    assert [entry.tensorIndex for entry in fixed.signatureDefs[0].outputs] == list(
        fixed.subgraphs[0].outputs
    )
    assert bytes(fixed.buffers[fixed.metadata[0].buffer].data) == b"details"
    assert content.index(b"details") % 16 == 0
    assert zipfile.ZipFile(io.BytesIO(content)).read("labels.txt") == b"cat\ndog\n"


def test_the_input_is_never_overwritten(glfuse_cli, tmp_path):
    original = model_of("mean_72x128").read_bytes()
    (tmp_path / "model.tflite").write_bytes(original)
    (tmp_path / "link.tflite").symlink_to("model.tflite")
    done = glfuse_cli("fix", tmp_path / "model.tflite", "-o", tmp_path / "link.tflite")
    assert (done.returncode, "does not overwrite" in done.stderr) == (2, True)
    assert (tmp_path / "model.tflite").read_bytes() == original


def test_what_cannot_be_repaired_is_said_and_nothing_is_written(glfuse_cli, tmp_path):
    builder = ModelBuilder()
    x = builder.input((1, 4), "int32")
    (model := tmp_path / "model").write_bytes(builder.build(builder.op("ADD", [x, x])))
    done = glfuse_cli("fix", model, "--engine=gl", "--verbose", "-o", tmp_path / "fixed.tflite")
    assert (done.returncode, "not repaired: unsupported" in done.stdout) == (1, True)
    assert "Why it is left" in done.stdout
    assert list(tmp_path.iterdir()) == [model]


def convolved(builder, x, bias=0.0):
    weights = builder.constant(np.full((x.shape[3], 1, 1, x.shape[3]), 0.3))
    operands = [x, weights, builder.constant(np.full(x.shape[3], bias))]
    return builder.op("CONV_2D", operands, table=options("Conv2D", strideW=1, strideH=1))


def logarithm_of_a_difference(builder):
    """Its spare lane is NaN; on inputs below 1, so is everything else."""
    x = builder.op("SUB", [builder.input((1, 3, 3, 3)), builder.constant([0.99])])
    return convolved(builder, builder.op("LOG", [x]))


def root_then_relu(builder):
    x = builder.op("SQRT", [convolved(builder, builder.input((1, 2, 4, 4)), bias=-0.7)])
    return builder.op(
        "RELU", [builder.op("RESHAPE", [x, builder.constant([1, 32], "int32")], (1, 32))]
    )


def four_divisions(builder):
    x = builder.input((1, 3, 3, 3))
    for _ in range(4):
        x = convolved(builder, builder.op("DIV", [x, builder.input(x.shape)]))
    return x


def wide_concat(builder):
    operands = [builder.input((1, 2, 2, 3)) for _ in range(17)]
    return builder.op("CONCATENATION", operands, (1, 2, 2, 51), options("Concatenation", axis=3))


def rescaling_mean(builder):
    x = builder.input((1, 72, 8, 4), "int8", quantization=(1 / 255, -128))
    operands, table = [x, builder.constant([1, 2], "int32")], options("Reducer", keepDims=True)
    return builder.op("MEAN", operands, (1, 1, 1, 4), table, quantization=(1 / 400, -128))


@pytest.mark.parametrize(
    "build",
    [logarithm_of_a_difference, root_then_relu, four_divisions, wide_concat, rescaling_mean],
)
def test_the_command_repairs_without_being_given_inputs(build, glfuse_cli, tmp_path):
    builder = ModelBuilder()
    (tmp_path / "model").write_bytes(content := builder.build(build(builder)))

    done = glfuse_cli("fix", tmp_path / "model", "-o", tmp_path / "fixed", "--json")

    before, after = json.loads(done.stdout)["dispatches"]
    assert (done.returncode, after <= before + 4) == (0, True)
    file = open_model(content)
    case = Case(content, random_sample(file, [t.shape for t in file.reader.inputs], 2, 3, 1).arrays)
    actual = glfuse.compile(tmp_path / "fixed", "delegate")(*case.inputs)
    assert_outputs_match(case, actual, case.litert_outputs())


def test_a_rescaling_holds_for_the_largest_of_several_samples(glfuse_cli, tmp_path):
    (x,) = arrays_of(name := "fp16_sum_overflow", "arg")
    np.save(tmp_path / "a.npy", x / 100)
    np.save(tmp_path / "b.npy", x)
    words = "--inputs", tmp_path, "--precision=fp16", "-o", tmp_path / "fixed"
    assert glfuse_cli("fix", model_of(name), *words).returncode == 0


def squeezed(builder):
    return builder.op(
        "SQUEEZE", [builder.input((1, 1, 3, 4))], (1, 3, 4), options("Squeeze", squeezeDims=[1])
    )


def sharpened(builder):
    return builder.op("SOFTMAX", [builder.input((1, 2, 3, 4))], table=options("Softmax", beta=2.0))


def cubed(builder):
    return builder.op("POW", [builder.input((1, 2, 3, 4)), builder.constant([3.0])])


@pytest.mark.parametrize("build", [squeezed, sharpened, cubed])
def test_an_operator_is_replaced_with_ones_that_the_delegate_gets_right(build, fix):
    builder = ModelBuilder()
    content = builder.build(build(builder))
    file = open_model(content)
    case = Case(content, random_sample(file, [file.reader.inputs[0].shape], -2, 2, 0).arrays)
    assert_right_on_the_delegate(fix(content), case)


def test_a_model_without_operators_is_copied(glfuse_cli, tmp_path):
    builder = ModelBuilder()
    (tmp_path / "model").write_bytes(builder.build(builder.constant([1.0, 2.0])))
    assert glfuse_cli("fix", tmp_path / "model", "-o", tmp_path / "fixed").returncode == 0


def test_a_failure_in_fp16_that_is_left_is_named(glfuse_cli, tmp_path):
    case = sketched(lambda s: softmax(s, signal(s, offset=2000)))  # the input has no digits left
    (model := tmp_path / "model.tflite").write_bytes(case.content)
    np.savez(inputs := tmp_path / "inputs.npz", *case.inputs)
    done = glfuse_cli("fix", model, "--inputs", inputs, "-o", tmp_path / "fixed")
    assert "GpuOptions.Precision.FP32" in done.stdout
    assert (done.returncode, "not repaired: fp16_rounding" in done.stdout) == (1, True)


@pytest.mark.parametrize("name", ["fp16_sum_overflow", "fp16_variance_overflow"])
def test_an_overflow_is_scaled_away_on_every_engine(name, glfuse_cli, tmp_path):
    words = "--inputs", data_of(name), "--precision=fp16"
    assert glfuse_cli("check", model_of(name), "--engine=drift", *words).returncode == 1
    done = glfuse_cli("fix", model_of(name), "-o", tmp_path / "fixed", *words)
    assert "is right, on gl, cl and drift" in done.stdout


@pytest.mark.parametrize(("rows", "size"), [(3, 3), (3, 4), (2, 1)])
def test_a_transposed_convolution_with_bias_gets_the_size_that_the_file_gives(rows, size, fix):
    case = sketched(lambda s: s.pool(s.transposed_with_bias(s.input((1, rows, 2, 3)), size)))
    repair = fix(case.content)
    assert [change.code for change in repair.changes] == ["transpose_conv_padding"]
    with glfuse.compile(repair.content, "delegate") as program:
        assert_outputs_match(case, program(*case.inputs), case.reference_outputs())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda s, x: s.unary("TANH", s.unary("ABS", x)), lambda s, x: s.unary("SIN", x)),
        (lambda s, x: s.convolution(x), lambda s, x: s.binary("MUL", x, 2.0)),
        (lambda s, x: s.unary("TANH", x), lambda s, x: s.binary("ADD", s.input(x.shape), x)),
    ],
    ids=["inline", "fold_constant", "auto_input"],
)
def test_a_tensor_that_the_cpu_reads_is_not_fused_away(first, second):
    def draw(s):
        x = first(s, s.input())
        largest = s.builder.op("ARG_MAX", [x, s.integers(3)], x.shape[:3], _INT32_INDICES, "int32")
        return [largest, second(s, x)]

    content = sketched(draw).content
    assert "output_fused_away" in {
        finding.code for finding in glfuse.check(content, engine="gl").findings
    }
    repair = glfuse.fix(content, engine="gl", precision="fp32")
    assert [(finding.code, finding.operator_name) for finding in repair.unrepaired] == [
        ("unsupported", "ARG_MAX")
    ]
