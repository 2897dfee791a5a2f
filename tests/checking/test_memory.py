"""Large weights stay as they are stored, and are decoded one layer at a time."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from glfuse.base.errors import InputError
from glfuse.checking.cutting import runner
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.importers.tflite import storage
from glfuse.ir import deferred
from glfuse.ir.options import PlanOptions
from glfuse.module import writer
from glfuse.reference import evaluate
from glfuse.runtime import memory
from glfuse.runtime.executable import Executable
from glfuse.selftest.builder import ModelBuilder, options
from glfuse.targets.drift.passes import plan_drift

WIDTH = 256
SHAPE = (1, 1, 2, WIDTH)
LAYER_BYTES = 4 * WIDTH * WIDTH  # as float32
FORMS = ("int8", "dequantized int8", "dequantized float16")
INPUTS = [np.random.default_rng(1).normal(size=SHAPE).astype(np.float32)]


def weights_in(builder, rng, form, channels_with_scales=WIDTH):
    shape = WIDTH, 1, 1, WIDTH
    if "float16" in form:
        stored = builder.constant(rng.normal(0, 1 / 16, shape), "float16")
    else:
        scales = rng.uniform(5e-4, 1e-3, channels_with_scales)
        grid = scales, np.zeros(len(scales), int), 0
        stored = builder.constant(rng.integers(-127, 128, shape), "int8", quantization=grid)
    return builder.op("DEQUANTIZE", [stored], dtype="float32") if "dequantized" in form else stored


def stack(form="int8", layers=4, **details):
    """Each convolution has an activation, and then a factor that the planners fold into it."""
    builder, rng = ModelBuilder(), np.random.default_rng(0)
    x = builder.input(SHAPE)
    for number in range(layers):
        table = options("Conv2D", strideH=1, strideW=1, fusedActivationFunction=number % 2)
        bias, factors = (builder.constant(rng.uniform(0.5, 1, WIDTH)) for _ in range(2))
        x = builder.op(
            "CONV_2D", [x, weights_in(builder, rng, form, **details), bias], SHAPE, table
        )
        x = builder.op("MUL", [x, factors], table=options("Mul"))
    return builder.build(x)


def plans_of(content):
    model = open_model(content).operators()
    plans = [make_plan(model, PlanOptions(fusion)) for fusion in ("delegate", "none")]
    return model, [*plans, plan_drift(model, PlanOptions())]


def peak_bytes_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", FORMS)
def test_an_import_and_its_plans_decode_nothing(form, monkeypatch):
    monkeypatch.setattr(deferred.Deferred, "__array__", None)
    plans_of(stack(form))


@pytest.mark.parametrize("form", FORMS)
def test_plans_and_the_reference_never_hold_all_the_weights(form):
    plans_of(stack(form, layers=1))  # templates are loaded once
    content = stack(form, layers := 24)

    def work():
        model, _plans = plans_of(content)
        evaluate(model.graph, INPUTS)

    assert peak_bytes_of(work) < layers * LAYER_BYTES / 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("fusion", ["delegate", "none"])
def test_weights_that_pass_through_give_the_same_bits(
    context, monkeypatch, form, precision, fusion
):
    def run(spares_memory):
        model = open_model(stack(form)).operators()
        plan = make_plan(model, PlanOptions(fusion, precision=precision))
        with closing(Executable(context, plan, spares_memory=spares_memory)) as executable:
            outputs = [*executable.run(INPUTS), *executable.run(INPUTS)]
            room = executable.buffers.arena(is_constant=True, is_half=False).size
        return [*outputs, evaluate(model.graph, INPUTS)[model.graph.outputs[0]]], room

    monkeypatch.setattr(memory, "MOST_HELD_BYTES", 0)
    results, room = run(spares_memory=True)
    monkeypatch.setattr(deferred, "LEAST_DEFERRED", np.inf)
    wanted, whole_room = run(spares_memory=False)
    np.testing.assert_array_equal(results, wanted)
    assert room < whole_room / 3


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_decoding_in_float32_rounds_as_float64_does(dtype):
    steps = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    scales = np.geomspace(1e-44, 1e30, 40, dtype=np.float32).astype(np.float64)[:, None]
    decoded = storage.by_axis(np.tile(steps, (40, 1)), scales, np.zeros((40, 1), int))
    assert decoded.tobytes() == (steps * scales).astype(np.float32).tobytes()


def test_scales_that_do_not_fit_large_weights_are_refused_at_import():
    with pytest.raises(InputError, match="do not fit"):
        open_model(stack(channels_with_scales=3))


def test_the_writer_copies_no_large_constant_and_writes_the_same_bytes(tmp_path, monkeypatch):
    module, path = open_model(stack(layers=24)).module, tmp_path / "model.tflite"
    with path.open("wb") as stream:
        peak = peak_bytes_of(lambda: writer.write_module_to(stream, module))
    assert peak < writer.weight_bytes(module) / 4
    monkeypatch.setattr(writer, "_LEAST_UNCOPIED", np.inf)
    assert path.read_bytes() == writer.write_module(module)


def test_a_large_module_is_read_back_from_disk(monkeypatch):
    module = open_model(stack()).module
    assert runner.file_of(module).stored is None
    monkeypatch.setattr(writer, "_MOST_HELD_BYTES", 0)
    assert runner.file_of(module).stored == writer.write_module(module)
