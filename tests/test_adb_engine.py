"""`examples/adb_engine.py`, against a mock of adb. No test has a phone."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import glfuse
from glfuse.selftest.builder import ModelBuilder, options
from tests.support import mock_adb

SCRIPT = Path(__file__).parent.parent / "examples" / "adb_engine.py"
A, B = np.random.default_rng(0).random((2, 1, 2, 3, 4), np.float32)


@pytest.fixture(autouse=True)
def phone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    builder = ModelBuilder()
    a, b = builder.input(A.shape), builder.input((1, 1, 1, 4))
    difference = builder.op("SUB", [a, b], A.shape, options("Sub"))
    label = builder.tensor((1, 2, 3), "int64")
    table = options("ArgMax", outputType=4)
    builder.operator("ARG_MAX", [a, builder.constant(3, "int32")], [label], table)
    Path("model.tflite").write_bytes(builder.build(label, difference))
    np.savez("inputs.npz", arg0=A, arg1=B[:, :1, :1])
    return mock_adb.install(tmp_path, monkeypatch)


def run_script(*flags):
    words = [sys.executable, SCRIPT, "model.tflite", "inputs.npz", "outputs.npz", *flags]
    return subprocess.run(words, capture_output=True, text=True)


def test_inputs_and_outputs_keep_their_order_shapes_and_types(phone):
    assert run_script().returncode == 0
    with np.load("outputs.npz") as outputs:
        np.testing.assert_array_equal(outputs["out0"], A.argmax(3), strict=True)
        np.testing.assert_array_equal(outputs["out1"], A - B[:, :1, :1], strict=True)
    assert [path.name for path in phone.iterdir()] == ["benchmark_model"]


@pytest.mark.parametrize(
    ("trouble", "flags", "message"),
    [
        ("unplugged", [], "no devices"),
        ("no_gpu", [], "did not use the GPU"),
        ("declined", [], "did not use the GPU"),
        ("short", [], "wrote 143 bytes of outputs, not 144"),
        ("", ["--gpu_backend=cl"], "Failed to apply GPU delegate"),
    ],
)
def test_trouble_is_named_and_leaves_nothing(trouble, flags, message, phone, monkeypatch):
    monkeypatch.setenv("MOCK_TROUBLE", trouble)
    done = run_script(*flags)
    assert (done.returncode != 0, message in done.stderr) == (True, True)
    assert not Path("outputs.npz").exists()
    assert [path.name for path in phone.iterdir()] == ["benchmark_model"]


@pytest.mark.parametrize("shapes", [[()], [(), (1, 3)], [(1, 3), ()]])
def test_a_scalar_is_an_input_like_any_other(shapes):
    builder = ModelBuilder()
    Path("model.tflite").write_bytes(
        builder.build(*(builder.op("NEG", [builder.input(shape)]) for shape in shapes))
    )
    np.savez("inputs.npz", **{f"arg{n}": np.full(s, 2, np.float32) for n, s in enumerate(shapes)})
    assert run_script().returncode == 0
    with np.load("outputs.npz") as outputs:
        for number, shape in enumerate(shapes):
            wanted = np.full(shape, -2, np.float32)
            np.testing.assert_array_equal(outputs[f"out{number}"], wanted, strict=True)


@pytest.mark.parametrize(
    ("trouble", "on_gpu", "words", "status"),
    [("partial", 1, "ARG_MAX: Operation is not", "ok"), ("declined", 0, "Though GPU", "not run")],
)
def test_check_tells_what_the_phone_left_to_its_cpu(trouble, on_gpu, words, status, monkeypatch):
    monkeypatch.setenv("MOCK_TROUBLE", trouble)
    command = f"{shlex.join([sys.executable, str(SCRIPT)])} {{model}} {{inputs}} {{outputs}}"
    report = glfuse.check("model.tflite", inputs="inputs.npz", engine_command=command)
    (finding,) = report.findings
    assert (finding.code, words in finding.message) == ("unsupported", True)
    assert (report.partition.on_gpu, report.outputs[1].status) == (on_gpu, status)
    assert report.accepting(["unsupported:cpu"]).ok
