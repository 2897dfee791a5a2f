"""Finds the decision behind a wrong dispatch, by switching decisions off."""

from bisect import bisect_left
from collections.abc import Collection

from glfuse.checking.programs import Programs
from glfuse.checking.replay import Values
from glfuse.ir.graph import Origin
from glfuse.ir.kernel import Shader
from glfuse.ir.options import KEEP_FP32
from glfuse.ir.plan import Plan
from glfuse.ir.trace import Fault

_MOST_LINES = 12


def blame(programs: Programs, plan: Plan, shader: Shader, expected: Values, bound: float) -> Fault:
    """A `mismatch` that names the decision, or else the kernel, that makes `shader` wrong."""
    origins = set(shader.origins)

    def wrong_without(switches: Collection[str]) -> Shader | None:
        variant = programs.replan({KEEP_FP32, *switches})
        with programs.open(variant, lambda part: not origins.isdisjoint(part.origins)) as replay:
            return next((r.shader for r in replay.isolate(expected) if r.error > bound), None)

    suspects = [
        decision
        for decision in reversed(plan.trace.decisions)
        if decision.applied and origins.issuperset(decision.nodes[0].origins)
    ]
    switches = [decision.switch for decision in suspects]
    # Whole passes go off here, since a later pass may take the chance that an earlier one leaves.
    kernel = wrong_without({decision.pass_name for decision in plan.trace.decisions})
    if kernel or not suspects:
        kernel = kernel or shader
        message = f"the kernel of {kernel} is wrong by itself, with no fusion"
        return Fault("mismatch", kernel.origins[0], kernel.output, message)
    counts = range(1, len(suspects))
    culprit = suspects[bisect_left(counts, True, key=lambda n: not wrong_without(switches[:n]))]
    message = f"{shader} is right until {culprit.pass_name} decides that {culprit.message}"
    origin = culprit.nodes[-1].origins[0]
    return Fault("mismatch", origin, shader.output, message, switch=culprit.switch)


def lines_of(shader: Shader, origins: Collection[Origin]) -> tuple[str, ...]:
    """The lines of a shader that came from these operators."""
    code = shader.kernel.functions + shader.kernel.source
    lines = [line.text.strip() for line in code if line.origin in origins]
    return (*lines[:_MOST_LINES], *(["..."] if lines[_MOST_LINES:] else []))
