"""What a page is about, and the runs that supply its numbers."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import numpy as np

from glfuse.base.errors import DelegateError, GLError
from glfuse.base.progress import Progress, silent
from glfuse.checking.check import Checked
from glfuse.engines.modes import make_plan
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.runtime.context import Context
from glfuse.runtime.edges import require_runnable, stored_inputs
from glfuse.runtime.executable import Executable


@dataclass(frozen=True)
class Variant:
    """One way to compile the model."""

    options: PlanOptions
    plan: Plan
    seconds: Sequence[float] | None = None  # of each dispatch
    untimed: str = ""  # why there are none


@dataclass(frozen=True)
class Subject:
    name: str
    model: Model | Graph[Shader]
    shown: Variant
    others: Sequence[Variant] = ()  # to compare it with
    checked: Checked | None = None
    unchecked: str = ""  # why nothing was run


def operator_by_operator(model: Model | Graph[Shader], precision: str) -> Variant:
    """What the findings of an engine are drawn on, if that does not show its plan."""
    options = PlanOptions("none", precision=precision)
    note = (
        "this engine does not show its plan, so the graph has one card for each operator; the "
        "findings and the outputs are the engine's, but the dispatches and the GLSL are glfuse's"
    )
    return Variant(options, replace(make_plan(model, options), notes=(note,)))


def timed(
    context: Context,
    variants: Sequence[Variant],
    arrays: Sequence[Array],
    runs: int,
    progress: Progress = silent,
) -> list[Variant]:
    """The variants take turns, so that a busy machine slows them alike."""
    results, loaded = list(variants), {}
    with ExitStack() as cleanup:
        for number, variant in enumerate(variants):
            try:
                require_runnable(variant.plan)
                executable = Executable(
                    context, replace(variant.plan, relays=()), progress=progress
                )
                cleanup.enter_context(closing(executable))
                executable.run(inputs := stored_inputs(variant.plan, arrays))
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
