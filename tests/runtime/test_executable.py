import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import glfuse
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.ir.options import PlanOptions
from glfuse.runtime import functions, memory
from glfuse.runtime.executable import Executable
from glfuse.selftest.builder import ModelBuilder
from tests.support.random_models import random_model
from tests.support.reported import arrays_of, model_of

NAME = "squeeze_excite"


def assert_right(program):
    (actual,), (expected,) = program(*arrays_of(NAME, "arg")), arrays_of(NAME, "out")
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_tensors_share_memory_only_when_their_lives_do_not_meet(seed):
    plan = make_plan(random_model(seed).model(), PlanOptions("none"))
    alive = memory.lifetimes(plan)
    ranges = memory.place(plan, alive, 64).ranges
    for step, dispatch in enumerate(plan.dispatches):
        for tensor in (*dispatch.shader.inputs, *dispatch.shader.outputs):
            assert tensor.data is not None or alive[tensor][0] <= step <= alive[tensor][1]
    for a, b in itertools.combinations(alive, 2):
        if alive[a][0] <= alive[b][1] and alive[b][0] <= alive[a][1]:
            assert sum(ranges[a]) <= ranges[b][0] or sum(ranges[b]) <= ranges[a][0]


def test_a_long_chain_needs_room_for_two_tensors():
    builder = ModelBuilder()
    x = builder.input((1, 8, 8, 4))
    for _ in range(20):
        x = builder.op("SIN", [x])
    plan = make_plan(open_model(builder.build(x)).model(), PlanOptions("none"))
    assert memory.place(plan, memory.lifetimes(plan), 64).size == memory.peak_bytes(plan) == 2048


def test_barriers_stand_where_the_specification_needs_them(context, monkeypatch):
    """The software renderer would give right results without any."""
    import moderngl

    events = []
    monkeypatch.setattr(context.functions, "memory_barrier", events.append)
    for owner, name in ((moderngl.ComputeShader, "run"), (context, "read_into")):
        monkeypatch.setattr(owner, name, lambda *arguments, name=name: events.append(name))
    glfuse.compile(model_of("diamond"), "none")(*arrays_of("diamond", "arg"))

    between = functions.TEXTURE_FETCH_BARRIER | functions.SHADER_STORAGE_BARRIER
    between |= functions.SHADER_IMAGE_ACCESS_BARRIER
    assert events == ["run", between] * 3 + [functions.BUFFER_UPDATE_BARRIER, "read_into"]


def test_a_tensor_too_long_for_a_texture_is_read_as_storage(context, monkeypatch):
    monkeypatch.setattr(context, "limits", replace(context.limits, texture_texels=3))
    assert_right(glfuse.compile(model_of(NAME)))


def test_a_shader_beyond_the_hosts_limits_is_refused(context, monkeypatch):
    monkeypatch.setattr(context, "limits", replace(context.limits, invocations=256))
    with pytest.raises(glfuse.GLError, match="1,024 invocations in a workgroup"):
        glfuse.compile("max_relu_add", "delegate")


def test_identical_shaders_compile_once(context):
    builder = ModelBuilder()
    x = builder.input((1, 7, 11, 13))
    for _ in range(5):
        x = builder.op("COS", [x])
    gc.collect()
    before = len(context.shaders)
    plan = make_plan(open_model(builder.build(x)).model(), PlanOptions("none"))
    executable = Executable(context, plan)
    assert (len(plan.dispatches), len(context.shaders) - before) == (5, 1)
    executable.close()


def live_objects(context):
    import ctypes

    load = context.native.load_opengl_function
    kinds = ("glIsBuffer", "glIsTexture", "glIsProgram", "glIsShader")
    with context.current():
        tests = [ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint)(load(kind)) for kind in kinds]
        return [sum(map(test, range(1, 50_000))) for test in tests]


def test_no_gl_object_leaks_over_200_rounds(context):
    gc.collect()
    before = live_objects(context)
    with glfuse.compile("max_relu_add"):
        assert live_objects(context) != before
    for round_number in range(200):
        program = glfuse.compile("max_relu_add")
        if round_number % 2:
            program.close()  # the others are left to the collector
    del program
    gc.collect()
    assert live_objects(context) == before


def test_a_failed_compilation_releases_what_it_had_made(context):
    broken = open_model("duplicate_input").content.replace(b"+= value_1", b"+= nothing")
    gc.collect()
    before, shaders = live_objects(context), dict(context.shaders)
    with pytest.raises(glfuse.ShaderError):
        glfuse.compile(broken, "none")
    # Only buffers and textures: moderngl itself keeps the empty program of a failed shader.
    assert (live_objects(context)[:2], context.shaders) == (before[:2], shaders)


def test_a_closed_program_says_so():
    with glfuse.compile(model_of(NAME)) as program:
        assert_right(program)
    with pytest.raises(glfuse.InputError, match="closed"):
        assert_right(program)


def test_several_programs_run_from_several_threads():
    programs = [glfuse.compile(model_of(NAME), fusion) for fusion in ("none", "delegate", "tuned")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_right, programs * 10))


def test_results_are_not_overwritten_by_the_next_run():
    program, x = glfuse.compile("graph_input"), np.ones((1, 4, 4, 8), np.float32)
    (first,), (second,) = program(x, x), program(x, -x)
    assert (first.max(), second.max()) == (2, 0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_use_after_a_fork_is_refused_clearly():
    program = glfuse.compile(model_of(NAME))

    def child():
        for use in (lambda: assert_right(program), lambda: glfuse.compile(model_of(NAME))):
            with pytest.raises(glfuse.GLError, match="spawn"):
                use()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert_right(program)


def run_doctor(*words, prefix=(), **changes):
    environment = {k: v for k, v in os.environ.items() if "DISPLAY" not in k} | changes
    command = [*prefix, sys.executable, "-m", "glfuse", "doctor", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


NO_EGL = {"__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent"}


def test_a_hidden_window_is_the_fallback():
    done = run_doctor(prefix=["xvfb-run", "-a"], **NO_EGL)
    assert (done.returncode, "glfw" in done.stdout) == (0, True)


def test_without_any_opengl_the_doctor_says_what_to_install():
    done = run_doctor(**NO_EGL)
    assert (done.returncode, "apt-get install" in done.stderr, "Traceback" in done.stderr) == (
        3,
        True,
        False,
    )


def test_a_thousand_runs_create_no_gl_object_and_keep_no_memory(context):
    program, inputs = glfuse.compile(model_of(NAME)), arrays_of(NAME, "arg")
    tracemalloc.start()
    program(*inputs)
    gc.collect()
    objects, before = live_objects(context), tracemalloc.get_traced_memory()[0]
    for _ in range(1000):
        program(*inputs)
    gc.collect()
    growth = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert growth < 16_000  # less than one small object a run
    assert live_objects(context) == objects


def test_a_program_collected_while_another_thread_holds_the_context_waits_for_nothing(context):
    gc.collect()
    before, programs = live_objects(context), [glfuse.compile("max_relu_add")]
    collector = threading.Thread(target=programs.clear, daemon=True)
    with context.current():
        collector.start()
        collector.join(30)
        assert not collector.is_alive()
    assert live_objects(context)[:2] == before[:2]


INTERRUPTED_IN_MODERNGL = """
import signal, _moderngl, glfuse
from glfuse.runtime.opening import open_context
signal.signal(signal.SIGINT, signal.default_int_handler)
open_context()
describe = _moderngl.make_uniform
_moderngl.make_uniform = lambda *a: signal.raise_signal(signal.SIGINT) or describe(*a)
try:
    glfuse.compile("max_relu_add")
except KeyboardInterrupt:
    print(len(open_context().shaders), signal.getsignal(signal.SIGINT).__name__)
"""


def test_ctrl_c_while_the_driver_compiles_is_an_ordinary_interrupt():
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_IN_MODERNGL], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()) == (0, ["0", "default_int_handler"])
