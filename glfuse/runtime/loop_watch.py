"""Notices when a driver ends a loop of unknown length early, which Mesa does without a word."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from glfuse.base.errors import GLError
from glfuse.glsl.library import render
from glfuse.ir.code import edited
from glfuse.ir.kernel import MAX_ITERATIONS
from glfuse.runtime import functions
from glfuse.runtime.context import Context
from glfuse.runtime.launches import Launch
from glfuse.runtime.ranges import Range, Step

_WATCHED = "watched_main"


def recorded_with_watch(context: Context, launch: Launch, cleanup: ExitStack) -> list[Step]:
    source, was_cut = launch.source, np.zeros(1, np.int32)
    flag, slot = Range.holding(context, cleanup, was_cut, functions.RGBA32I), len(source.stored)
    lines = edited(source.lines, lambda text: text.replace("void main()", f"void {_WATCHED}()"))
    lines += render("runtime/loop_watch.glsl", slot=slot, watched=_WATCHED)
    watched = launch._replace(
        source=replace(source, lines=lines),
        bindings=[*launch.bindings, flag.clearing(), flag.storage_binding(slot)],
    )

    def verify() -> None:
        flag.read_into(was_cut)
        if was_cut.any():
            raise GLError(
                f"{context.renderer.name} cannot run the shader of {launch.shader}: it cut a loop "
                f"short. Mesa's software renderer stops after {MAX_ITERATIONS:,} iterations, all "
                "loops of an invocation counted together; split the loop, or use a GPU"
            )

    settle = partial(context.functions.memory_barrier, functions.BUFFER_UPDATE_BARRIER)
    return [*watched.recorded(context, cleanup), settle, verify]
