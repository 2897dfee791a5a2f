"""Tests a new context against known numbers, so that no model is blamed for a broken driver."""

from contextlib import ExitStack

import moderngl
import numpy as np

from glfuse.base.errors import GLError
from glfuse.glsl.codegen.source import Source
from glfuse.glsl.library import render
from glfuse.ir.layout import LANES
from glfuse.runtime import functions
from glfuse.runtime.compiler import interrupt_deferred
from glfuse.runtime.context import Context
from glfuse.runtime.ranges import Range

_TEXELS = 8


def require_working(context: Context) -> None:
    given = np.arange(_TEXELS * LANES, dtype=np.float32)
    found = np.zeros_like(given)
    source = Source(render("runtime/probe.glsl", texels=_TEXELS))
    with context.current(), ExitStack() as cleanup:
        try:
            with interrupt_deferred():
                program = context.gl.compute_shader(source.text)
        except moderngl.Error:
            raise GLError("its driver cannot compile the simplest compute shader") from None
        cleanup.callback(program.release)
        read, written = (
            Range.holding(context, cleanup, values, functions.RGBA32UI) for values in (given, found)
        )
        for bind in (*read.texture_binding(0), written.storage_binding(0)):
            bind()
        program.run(1)
        context.functions.memory_barrier(functions.BUFFER_UPDATE_BARRIER)
        written.read_into(found)
    if not np.array_equal(found, 3 * given + 1):
        wrong = int(np.argmax(found != 3 * given + 1))
        raise GLError(
            f"its driver is at fault: it computes 3 * {given[wrong]:g} + 1 as {found[wrong]:g}"
        )
