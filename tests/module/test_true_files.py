"""All that a file says of its operators stays true when they change."""

import io
import zipfile

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import glfuse
from glfuse.base import files
from glfuse.importers import open_model
from glfuse.module import reader, writer
from glfuse.module.calls import named_subgraphs
from glfuse.module.dependencies import dependencies_of
from glfuse.module.standalone import standalone
from glfuse.selftest.builder import options
from glfuse.selftest.case import Case
from glfuse.selftest.cases import CASES, control
from glfuse.selftest.cases.unusual_weights import blockwise_layer
from tests.support.bundles import bundle
from tests.support.files import pack, unpack
from tests.support.lowering import lowered
from tests.support.quirks import sketched
from tests.support.signatures import with_signatures

ON_GL = {"engine": "gl", "precision": "fp32"}
INT8 = {"dtype": "int8", "quantization": (0.02, 3)}


def padded_pool(s):
    return s.pool(s.pad(s.unary("SIN", s.input()), rows=(1, 1)))


def versions_in(content):
    operators = open_model(content).operators().file_operators
    return {operator.origin.name: operator.version for operator in operators}


def test_a_new_operator_has_the_version_of_its_types():
    def draw(s):
        x = s.builder.input((1, 1, 2, 3), **INT8)
        return s.builder.op("BROADCAST_TO", [x, s.integers([1, 4, 2, 3])], (1, 4, 2, 3), **INT8)

    repair = glfuse.fix(sketched(draw).content, **ON_GL)
    assert versions_in(repair.content) == {"TILE": 3}


def test_a_changed_operator_has_the_version_of_its_new_form():
    def draw(s):
        operands = [s.integers([1, 4, 4, 4]), s.constant((4, 2, 2, 3)), s.input(), s.constant((4,))]
        table = options("TransposeConv", padding=1, strideH=2, strideW=2, fusedActivationFunction=1)
        return s.builder.op("TRANSPOSE_CONV", operands, (1, 4, 4, 4), table, "float32", version=4)

    outcome = lowered(sketched(draw))
    assert versions_in(outcome.case.content) == {"TRANSPOSE_CONV": 3, "RELU": 1}


def with_dependencies(content, data):
    root = unpack(content)
    root.buffers.append(schema.BufferT(np.array(data, np.uint8)))
    root.metadata = [schema.MetadataT("model_control_dependencies", len(root.buffers) - 1)]
    return pack(root)


def test_control_dependencies_follow_their_operators():
    def draw(s):
        return [padded_pool(s), s.unary("COS", s.input()), s.unary("TANH", s.input())]

    # Version 1, one subgraph, and one edge: from operator 3 to operator 4.
    content = with_dependencies(sketched(draw).content, [1, 1, 1, 6, 8])

    fixed = glfuse.fix(content, **ON_GL).content

    names = [operator.origin.name for operator in open_model(fixed).operators().file_operators]
    ((edge,),) = dependencies_of(unpack(fixed))
    assert (edge, [names[position] for position in edge]) == ((4, 5), ["COS", "TANH"])
    Interpreter(model_content=fixed).allocate_tensors()


def test_dependencies_between_far_operators_take_several_bytes():
    content = with_dependencies(sketched(padded_pool).content, [1, 1, 1, 0x80, 0x02, 0x82, 0x02])
    assert dependencies_of(unpack(content)) == [[(128, 129)]]


def test_dependencies_that_litert_cannot_read_stay_as_they_are():
    content = with_dependencies(sketched(padded_pool).content, damaged := [1, 1, 2, 0])
    root = unpack(glfuse.fix(content, **ON_GL).content)
    assert root.buffers[root.metadata[0].buffer].data.tolist() == damaged


def test_a_case_names_its_branches_after_a_loop_before_them_is_gone():
    def draw(s):
        x = s.input((1, 4))
        (y,) = control.counted_loop(s.builder, 2, [x], lambda inner, i, y: [inner.op("SIN", [y])])
        branches = [
            s.builder.subgraph([y], lambda inner, z, name=name: [inner.op(name, [z])])
            for name in ("COS", "TANH")
        ]
        s.inputs.append(np.array([1], np.int32))
        table = options("StablehloCase", branchSubgraphIndices=branches)
        return control.call(
            s.builder, "STABLEHLO_CASE", [s.builder.input((1,), "int32"), y], [y], table
        )

    root = unpack(lowered(sketched(draw)).case.content)

    (branches,) = filter(None, (list(named_subgraphs(o)) for o in root.subgraphs[0].operators))
    codes = (root.operatorCodes[root.subgraphs[n].operators[0].opcodeIndex] for n in branches)
    wanted = [schema.BuiltinOperator.COS, schema.BuiltinOperator.TANH]
    assert ([code.builtinCode for code in codes], len(root.subgraphs)) == (wanted, 3)


def test_a_second_signature_keeps_its_loop_when_it_is_run_alone():
    case = CASES["WHILE-until_large"]()
    root = unpack(case.content)
    root.subgraphs.append(root.subgraphs[0])
    root.subgraphs[0] = root.subgraphs[1]
    graph = root.subgraphs[-1]
    loop = next(o.builtinOptions for o in graph.operators if list(named_subgraphs(o)))
    loop.condSubgraphIndex = 0
    root.signatureDefs = [schema.SignatureDefT([], [], "loop", len(root.subgraphs) - 1)]
    file = open_model(pack(root), "loop")

    alone = writer.write_module(standalone(file.module, file.operators()))

    for pair in zip(Case(alone, case.inputs).litert_outputs(), case.litert_outputs(), strict=True):
        np.testing.assert_array_equal(*pair)


def test_signatures_keep_their_names_and_order():
    content = with_signatures(**dict.fromkeys(("z", "a"), sketched(padded_pool).content))

    repair = glfuse.fix(content, **ON_GL)

    def listing(model):
        return [
            (table.signatureKey, [entry.name for entry in (*table.inputs, *table.outputs)])
            for table in unpack(model).signatureDefs
        ]

    assert listing(repair.content) == listing(content)
    assert [(row.signature, row.after.verdict) for row in repair.verdicts] == [
        ("z", "right"),
        ("a", "right"),
    ]


def test_weights_in_blocks_keep_their_scales():
    def write(builder, rng):
        builder.constant([1.0])  # nothing reads it, so the tensors after it get new numbers
        return [builder.op("RELU_0_TO_1", blockwise_layer(builder, rng)[:1])]

    outcome = lowered(control.case_of(write), ["drift"])
    assert outcome.lowered.rewrites
    outcome.assert_same_numbers(on_litert=False)


def test_a_model_goes_back_into_its_bundle(glfuse_cli, tmp_path):
    model = sketched(padded_pool).content
    inner = bundle({"a.tflite": model, "labels.txt": b"cat\n"})
    (tmp_path / "all.task").write_bytes(bundle({"b.tflite": model, "inner.task": inner}))

    done = glfuse_cli("fix", f"{tmp_path}/all.task:inner.task/a", "-o", tmp_path / "new.task")

    written = (tmp_path / "new.task").read_bytes()
    outer = zipfile.ZipFile(io.BytesIO(written))
    nested = zipfile.ZipFile(io.BytesIO(outer.read("inner.task")))
    assert (done.returncode, outer.read("b.tflite")) == (0, model)
    assert (nested.namelist(), nested.read("labels.txt")) == (["a.tflite", "labels.txt"], b"cat\n")
    assert written.index(nested.read("a.tflite")) % 16 == 0
    assert glfuse.check(f"{tmp_path}/new.task:inner.task/a", **ON_GL).ok


def test_a_plain_model_is_not_written_as_a_bundle(glfuse_cli, tmp_path):
    (tmp_path / "model").write_bytes(sketched(padded_pool).content)
    done = glfuse_cli("fix", tmp_path / "model", "-o", tmp_path / "new.task")
    assert (done.returncode, "is in no bundle" in done.stderr) == (2, True)


def test_fix_reads_the_file_once_however_many_rounds_it_takes(monkeypatch):
    def draw(s):
        x = s.unary("RELU_0_TO_1", padded_pool(s))
        return s.op("LEAKY_RELU", [x], kind="LeakyRelu", alpha=2.0)

    content, reads, real = sketched(draw).content, [], reader.read_module
    monkeypatch.setattr(reader, "read_module", lambda data: reads.append(data) or real(data))
    assert len(glfuse.fix(content, **ON_GL).changes) == 3
    assert reads == [content]


def test_a_mapped_file_is_checked_and_repaired_like_any_other(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "_LEAST_MAPPED", 1)
    (path := tmp_path / "model").write_bytes(content := sketched(padded_pool).content)
    assert isinstance(open_model(path).content, memoryview)
    assert glfuse.fix(path).content == glfuse.fix(content).content
