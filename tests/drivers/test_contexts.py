"""Which context glfuse takes, what it leaves behind, and what it does when the driver fails."""

import os
import subprocess
import sys

import moderngl
import numpy as np
import pytest

import glfuse
from glfuse.base.choices import GLChoice
from glfuse.base.errors import GLError
from glfuse.runtime import context as contexts
from glfuse.runtime import egl, opening
from glfuse.runtime.driver import Driver
from glfuse.runtime.opening import open_context
from glfuse.selftest.builder import ModelBuilder

X = np.arange(8, dtype=np.float32)
TOO_OLD = -1


def negation(shape=X.shape):
    builder = ModelBuilder()
    return builder.build(builder.op("NEG", [builder.input(shape)]))


@pytest.fixture
def devices(context, monkeypatch):
    """Puts these before the device that works."""
    make, working = egl.EglContext.__init__, context.native.device

    def refusing(self, device, **more):
        if device == TOO_OLD:
            raise GLError("EGL could not make an OpenGL 4.3 context on the device")
        make(self, device, **more)

    monkeypatch.setattr(opening, "_opened", {})
    monkeypatch.setattr(egl.EglContext, "__init__", refusing)
    monkeypatch.delenv("GLFUSE_RENDERER", raising=False)

    def install(*first):
        listed = [working if device is None else device for device in (*first, None)]
        monkeypatch.setattr(egl, "devices", lambda: listed)

    return install


def test_an_old_gpu_in_first_place_is_passed_over(devices):
    devices(TOO_OLD)
    np.testing.assert_array_equal(glfuse.compile(negation())(X)[0], -X)
    old, used = opening.candidates(GLChoice("egl"))
    assert "4.3" in old.complaint
    assert used.context is open_context()


def test_a_device_that_computes_nothing_is_passed_over_and_blamed(devices, monkeypatch):
    devices(None)
    with monkeypatch.context() as patch:
        patch.setattr(moderngl.ComputeShader, "run", lambda *_: None)
        idle = next(opening.candidates())
    assert idle.complaint == "its driver is at fault: it computes 3 * 0 + 1 as 0"
    assert open_context() is list(opening.candidates(GLChoice("egl")))[1].context


def test_a_renderer_is_chosen_by_kind_number_or_name(devices, monkeypatch):
    devices(None)
    gpu, cpu = (candidate.context for candidate in opening.candidates(GLChoice("egl")))
    gpu.driver, gpu.renderer = Driver(), contexts.Renderer("Radeon RX", "AMD", "4.6", "egl")
    cpu.driver.is_software = True
    for name, chosen in [("", gpu), ("hardware", gpu), ("amd", gpu), ("software", cpu), ("1", cpu)]:
        assert open_context(GLChoice(renderer=name)) is chosen
    assert glfuse.check(negation(), "none", renderer="radeon").renderer == "Radeon RX"
    monkeypatch.setenv("GLFUSE_RENDERER", "software")
    assert open_context() is cpu


@pytest.mark.parametrize("command", [["run"], ["check"], ["fuse", "--fusion", "tuned"]])
def test_a_renderer_that_is_not_there_is_an_error(command, context, glfuse_cli):
    done = glfuse_cli(*command, "max_relu_add", "--renderer", "Voodoo")
    assert done.returncode == 3
    assert "'Voodoo'" in done.stderr
    assert context.renderer.name in done.stderr


CALLER = """
import sys, moderngl, numpy as np, glfuse
kind, backend = sys.argv[1:]
if kind == "window":
    import glfw
    glfw.init()
    glfw.make_context_current(glfw.create_window(8, 8, "own", None, None))
    own = moderngl.create_context(libgl="libGL.so.1", libx11="libX11.so.6")
else:
    own = moderngl.create_context(standalone=True, backend="egl", libgl="libGL.so.1")
buffer = own.buffer(bytes(4))
x = np.ones((1, 4, 4, 8), np.float32)
program = glfuse.compile("graph_input", backend=backend)
for text in (b"abcd", b"efgh"):
    assert program(x, x)[0].max() == 2
    buffer.write(text)
    assert buffer.read() == text
assert own.buffer(bytes(4)).glo == buffer.glo + 1, "glfuse made its buffers in this context"
assert moderngl.get_context() is own
"""


@pytest.mark.parametrize("backend", ["egl", "glfw"])
@pytest.mark.parametrize("kind", ["headless", "window"])
def test_a_callers_own_context_stays_current_and_untouched(kind, backend):
    command = ["xvfb-run", "-a", sys.executable, "-c", CALLER, kind, backend]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_context_is_left_current_where_none_was():
    glfuse.compile(negation())(X)
    assert not egl.library().eglGetCurrentContext()


def test_a_dispatch_that_the_driver_refuses_is_an_error_and_not_the_last_result(monkeypatch):
    run, groups = moderngl.ComputeShader.run, []
    monkeypatch.setattr(
        moderngl.ComputeShader, "run", lambda shader, *asked: run(shader, *groups or asked)
    )
    program = glfuse.compile(negation())
    program(X)
    groups += 1, 1 << 30, 1
    with pytest.raises(glfuse.GLError, match="could not run the program: GL_INVALID_VALUE"):
        program(2 * X)
    groups.clear()
    np.testing.assert_array_equal(program(3 * X)[0], -3 * X)


def test_a_reset_ends_its_programs_and_the_next_gets_a_new_context(devices):
    devices()
    lost, program, statuses = open_context(), glfuse.compile(negation()), [0x8253]
    lost._was_reset = lambda: statuses.pop() if statuses else 0  # a driver says so only for a while
    for _ in range(2):
        with pytest.raises(glfuse.GLError, match="was reset"):
            program(X)
    np.testing.assert_array_equal(glfuse.compile(negation())(X)[0], -X)
    assert open_context() is not lost


def test_the_context_asks_to_be_told_of_resets(context):
    reset_notification_strategy, lose_context_on_reset = 0x8256, 0x8252
    with context.current():
        assert context.functions.integer(reset_notification_strategy) == lose_context_on_reset


def test_outputs_longer_than_the_staging_buffer_are_read_without_mapping(monkeypatch):
    for name in ("read", "read_into"):
        monkeypatch.delattr(moderngl.Buffer, name)
    x = np.arange(contexts._STAGING_BYTES // 4 * 2 + 12, dtype=np.float32)
    np.testing.assert_array_equal(glfuse.compile(negation(x.shape))(x)[0], -x)


def test_a_driver_that_computes_nothing_is_blamed_and_not_the_model(context):
    if "Mesa" not in context.renderer.version:
        pytest.skip("only Mesa can be told to do nothing")
    command = [sys.executable, "-m", "glfuse", "check", "max_relu_add", "--backend", "egl"]
    idle = os.environ | {"GALLIUM_NOOP": "true"}
    done = subprocess.run(command, env=idle, capture_output=True, text=True)
    assert done.returncode == 3
    assert "its driver" in done.stderr
