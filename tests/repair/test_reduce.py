import runpy

import numpy as np
import pytest
from markdown_it import MarkdownIt

import glfuse
from glfuse.base.text import markdown_code
from glfuse.selftest.builder import ModelBuilder, options
from tests.support.quirks import QUIRKS
from tests.support.reported import model_of


def buried(fault):
    """A faulty stretch among a dozen harmless operators."""
    builder = ModelBuilder()
    x = builder.input((1, 72, 8, 4))
    for name in ("SIN", "NEG", "TANH") * 2:
        x = builder.op(name, [x])
    x = fault(builder, x)
    for name in ("SIN", "NEG", "TANH") * 2:
        x = builder.op(name, [x])
    return builder.build(x)


def tiled_mean(builder, x):
    axes = builder.constant([1, 2], "int32")
    return builder.op("MEAN", [x, axes], (1, 1, 1, 4), options("Reducer", keepDims=True))


def padded_pool(builder, x):
    x = builder.op(
        "PAD", [x, builder.constant([[0, 0], [1, 1], [1, 1], [0, 0]], "int32")], (1, 74, 10, 4)
    )
    table = options("Pool2D", padding=1, strideW=1, strideH=1, filterWidth=3, filterHeight=3)
    return builder.op("AVERAGE_POOL_2D", [x], (1, 72, 8, 4), table)


@pytest.mark.parametrize(
    ("fault", "code", "size"),
    [(tiled_mean, "tiled_mean", 1), (padded_pool, "pad_merged_into_pool", 2)],
)
def test_only_the_operators_of_the_fault_are_left(fault, code, size, glfuse_cli, tmp_path):
    source, case = tmp_path / "it's big.tflite", tmp_path / "case"
    source.write_bytes(buried(fault))

    assert glfuse_cli("reduce", source, "-o", case).returncode == 0

    report = glfuse.check(case / "model.tflite", engine="gl", inputs=case / "inputs.npz")
    assert (report.operators, [finding.code for finding in report.findings]) == (size, [code])
    assert report.litert_error < 1e-5
    assert np.load(case / "inputs.npz")["arg0"].shape == (1, 72, 8, 4)
    assert "#6" in (case / "report.md").read_text()
    runpy.run_path(str(case / "test_finding.py"))[f"test_{code}"]()


def test_a_model_without_a_finding_is_refused(glfuse_cli, tmp_path):
    done = glfuse_cli("reduce", model_of("diamond"), "-o", tmp_path / "case")
    assert (done.returncode, "nothing to reduce" in done.stderr) == (2, True)
    assert not (tmp_path / "case").exists()


def test_a_finding_at_an_operator_on_constants_is_reduced(glfuse_cli, tmp_path):
    (tmp_path / "model").write_bytes(QUIRKS["operator_on_constants"].case().content)
    assert glfuse_cli("reduce", tmp_path / "model", "-o", tmp_path / "case").returncode == 0


def test_names_stay_text_in_the_report(glfuse_cli, tmp_path):
    name = "<img src=x> *a* _b_ [c](d) `e` &amp; \\"
    builder = ModelBuilder()
    x = builder.input((1, 72, 8, 4), name=f"{name}\n\n# heading")
    (source := tmp_path / f"{name}.tflite").write_bytes(builder.build(tiled_mean(builder, x)))
    assert glfuse_cli("reduce", source, "-o", tmp_path, "--tolerance=1e-5").returncode == 0
    _, paragraph, _ = MarkdownIt().parse((tmp_path / "report.md").read_text())
    assert {part.type for part in paragraph.children} == {"text", "code_inline", "softbreak"}
    text = "".join(part.content for part in paragraph.children)
    assert f"{name}.tflite" in text
    assert "--tolerance 1e-05" in text


def test_a_command_stays_code_in_the_report():
    _, paragraph, _ = MarkdownIt().parse(markdown_code("run ``x` <b>\n\n`"))
    assert [(part.type, part.content) for part in paragraph.children] == [
        ("code_inline", r"run ``x` <b>\n\n`")
    ]


def test_what_the_inputs_leave_out_is_named(glfuse_cli, tmp_path):
    (source := tmp_path / "m.tflite").write_bytes(buried(tiled_mean))
    (folder := tmp_path / "in").mkdir()
    np.save(folder / "x.npy", np.random.default_rng(0).random((1, 72, 8, 4), np.float32))
    (folder / "IMG_1.HEIC").touch()
    done = glfuse_cli("reduce", source, "--inputs", folder, "-o", tmp_path / "case")
    assert (done.returncode, "IMG_1.HEIC" in done.stderr) == (0, True)
