"""Outputs that were recorded elsewhere can be explained only by an engine that gives the same."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from glfuse.base.errors import EngineUnavailable, InputError
from glfuse.checking.examination import Examination
from glfuse.checking.expectation import Expectation
from glfuse.checking.findings import Findings, hazard_at
from glfuse.engines.engine import Engine
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.model import Model
from glfuse.ir.tensor import Values
from glfuse.reference import evaluate
from glfuse.reference.rounding import widened

_MOST_SINGLED_OUT = 8
_UNDEFINED = Effect.BROKEN_MEMORY, Effect.UNWRITTEN_OUTPUT

Examine = Callable[[Engine, Expectation, Findings], Examination]


def attribute(
    engine: Engine, expectation: Expectation, recorded: Examination, examine: Examine
) -> list[Hazard]:
    wrong = recorded.wrong
    tried: dict[str, None] = {}
    undefined: dict[str, Hazard] = {}  # by engine: a fault whose numbers depend on stale memory
    for stand_in, standard in _candidates(engine, expectation):
        with suppress(EngineUnavailable, InputError):
            seen = examine(stand_in, standard, findings := Findings())
            tried[stand_in.title] = None
            causes = [hazard for hazard in findings.striking if not hazard.is_certain]
            for cause in (cause for cause in causes if cause.effect in _UNDEFINED):
                undefined.setdefault(stand_in.name, cause)
            if causes and seen.results and _gives(standard, seen.results, recorded.results):
                same = f"{stand_in.title} gives these very numbers in {stand_in.options.precision}"
                return [replace(cause, message=f"{same}: {cause.message}") for cause in causes]
    why = f"no fault of {' or '.join(tried)} gives these numbers" if tried else "no engine ran here"
    for name, hazard in undefined.items():
        why += (
            f"; but `check --engine {name}` finds {hazard.code} at {hazard.origin}, "
            "whose numbers cannot be foretold"
        )
    return [
        hazard_at(expectation.graph, tensor, MISMATCH, f"{tensor.name!r} is wrong, and {why}")
        for tensor in wrong
    ]


def _candidates(engine: Engine, expectation: Expectation) -> Iterator[tuple[Engine, Expectation]]:
    """Each engine as it is, then with one fault at a time, since a phone may have only some."""
    assert isinstance(expectation.model, Model)
    for stand_in in engine.stand_ins:
        yield stand_in, expectation
        plan = stand_in.plan(expectation.model) if stand_in.runs_its_plan else None
        switches = dict.fromkeys(h.undoing_switch for h in plan.trace.hazards) if plan else {}
        for kept in list(switches)[:_MOST_SINGLED_OUT] if len(switches) > 1 else ():
            options = replace(stand_in.options, switched_off=frozenset(switches) - {kept})
            yield replace(stand_in, options=options), expectation
    if not expectation.is_half:
        for stand_in in engine.stand_ins:
            yield stand_in.at("fp16"), expectation.in_fp16()


def _gives(expectation: Expectation, results: Values, recorded: Values) -> bool:
    """What an engine leaves to the CPU is taken from the reference."""
    given = {tensor: widened(values) for tensor, values in results.items()}
    values = evaluate(expectation.graph, expectation.inputs, adjust=given.get)
    return all(
        expectation.fails(values[tensor], tensor) == expectation.fails(theirs, tensor)
        and not expectation.fails(values[tensor], tensor, wanted=widened(theirs))
        for tensor, theirs in recorded.items()
    )
