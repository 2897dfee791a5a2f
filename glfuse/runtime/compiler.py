"""Compiles a dispatch's shader, or says why this host cannot run it."""

import math
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import moderngl

from glfuse.base.errors import ShaderError, TooLargeForDriver
from glfuse.glsl.codegen.source import Source, describe_line
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import LANES
from glfuse.ir.plan import Dispatch, Plan
from glfuse.runtime.context import Context

# Mesa writes "0:12(3): error: ...", NVIDIA "0(12) : error ...", others "ERROR: 0:12: ...".
_COMPLAINT = re.compile(
    r"^(?=.*error)(?:ERROR: )?\d+[:(](\d+)\)?(?:\(\d+\))? ?: *(.*)", re.M | re.I
)


@contextmanager
def compiled(context: Context, shader: Shader, source: Source) -> Iterator[moderngl.ComputeShader]:
    """Identical shaders compile once, and live for as long as any program uses them."""
    text = source.text
    context.shader_users[text] += 1
    try:
        if text not in context.shaders:
            with interrupt_deferred():
                context.shaders[text] = _compile(context, shader, source)
        yield context.shaders[text]
    finally:
        context.shader_users[text] -= 1
        if not context.shader_users[text]:
            del context.shader_users[text]
            if text in context.shaders:
                context.shaders.pop(text).release()


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """moderngl calls Python code after it has linked a shader, and crashes if that raises."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    frames: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if frames:
            handler(signal.SIGINT, frames[0])


def _compile(context: Context, shader: Shader, source: Source) -> moderngl.ComputeShader:
    try:
        return context.gl.compute_shader(source.text)
    except moderngl.Error as error:
        found = _COMPLAINT.search(str(error))
        if found is None:
            log = " ".join(str(error).split())
            raise ShaderError(f"the shader of {shader} does not link: {log}") from None
        line = source.lines[min(max(int(found[1]), 1), len(source.lines)) - 1]
        complaint = found[2].removeprefix("error: ")
        raise ShaderError(describe_line(shader, line, complaint)) from None


def require_within_limits(context: Context, plan: Plan, dispatch: Dispatch, source: Source) -> None:
    limits, kernel = context.limits, dispatch.shader.kernel
    needs = [
        ("texture units", len(source.sampled), limits.texture_units),
        ("storage buffers", len(source.stored), limits.storage_blocks),
        (
            "bytes in one buffer",
            max(map(plan.stored_bytes, source.stored)),
            limits.storage_block_bytes,
        ),
        ("bytes of shared memory", sum(kernel.shared.values()) * LANES * 4, limits.shared_bytes),
        ("invocations in a workgroup", math.prod(dispatch.workgroup), limits.invocations),
        ("loop iterations", kernel.iterations, context.driver.max_loop_iterations),
    ]
    for axis, name in enumerate("xyz"):
        needs.append(
            (f"invocations along {name}", dispatch.workgroup[axis], limits.workgroup[axis])
        )
        needs.append((f"workgroups along {name}", dispatch.groups[axis], limits.groups[axis]))
    for what, needed, limit in needs:
        if needed > limit:
            raise TooLargeForDriver(
                f"{context.renderer.name} cannot run the shader of {dispatch.shader}: "
                f"it needs {needed:,} {what}, and the limit is {limit:,}"
            )
