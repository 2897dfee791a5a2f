"""The time of each dispatch, for those plans of a page that can run on this machine's OpenGL."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from glfuse.base.choices import ANY_GL, GLChoice
from glfuse.base.errors import DelegateError, GLError
from glfuse.base.progress import Progress, silent
from glfuse.ir.layout import Array
from glfuse.runtime.edges import require_runnable, stored_inputs
from glfuse.runtime.executable import Executable
from glfuse.runtime.opening import open_context
from glfuse.views.page.subject import Variant


def timed(
    variants: Sequence[Variant],
    arrays_for: Callable[[Variant], Sequence[Array]],
    runs: int,
    gl: GLChoice = ANY_GL,
    progress: Progress = silent,
) -> list[Variant]:
    """The variants take turns, so that a busy machine slows them alike."""
    results, loaded = list(variants), {}
    with ExitStack() as cleanup:
        for number, variant in enumerate(variants):
            if variant.is_stand_in or not variant.plan.has_glsl or not variant.report:
                continue
            try:
                require_runnable(variant.plan)
                plan = replace(variant.plan, relays=())
                executable = Executable(open_context(gl), plan, progress=progress)
                cleanup.enter_context(closing(executable))
                executable.run(inputs := stored_inputs(variant.plan, arrays_for(variant)))
                loaded[number] = executable, inputs
            except DelegateError:
                results[number] = replace(variant, untimed="the delegate would not run all of it")
            except GLError as error:
                results[number] = replace(variant, untimed=str(error))
        rounds = [
            {n: executable.time_dispatches(inputs) for n, (executable, inputs) in loaded.items()}
            for _ in progress(range(runs), "timing")
        ]
    for number in loaded:
        medians = np.median([times[number] for times in rounds], axis=0)
        results[number] = replace(variants[number], seconds=medians.tolist())
    return results
