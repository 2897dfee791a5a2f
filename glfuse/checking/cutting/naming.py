"""A cause is named only if its repair removes the error on the engine itself."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from glfuse.base.errors import InputError
from glfuse.base.minimize import minimize
from glfuse.checking.cutting.probe import CutResult, Probe, Symptom, Window
from glfuse.faults.unexplained import MISMATCH
from glfuse.importers import open_module
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.graph import BrokenGraph
from glfuse.ir.model import Model
from glfuse.ir.tensor import LARGEST_HALF
from glfuse.module.extraction import Extract
from glfuse.reference.compare import largest_magnitude
from glfuse.rewriting.repairing import Repairs

_MOST_REPAIRS = 16  # of one cut
_MOST_LISTED = 4


def repaired(probe: Probe, cut: Extract, suspects: Collection[Hazard]) -> Extract | None:
    """The cut without the faults of these suspects, nor any that their repairs bring about."""
    module, engines = cut.module, {suspect.engine for suspect in suspects}
    others: set[Fault] | None = None
    for _ in range(_MOST_REPAIRS):
        try:
            model = open_module(module).operators()
            predicted = probe.runner.engine.predict(model)
            hazards = [hazard for hazard in predicted if hazard.engine in engines]
            if others is None:
                others = {hazard.fault for hazard in hazards} - {s.fault for s in suspects}
            if not (hazards := [hazard for hazard in hazards if hazard.fault not in others]):
                return None if module is cut.module else cut._replace(module=module)
            repairs, first = Repairs(module, model), hazards[0]
            if not (offer := next(repairs.offers(first, (first.sites or [first.origin])[0]), None)):
                return None
            module = repairs.with_offers([offer]).module
        except (InputError, BrokenGraph):
            return None
    return None


def could_strike(probe: Probe, hazard: Hazard) -> bool:
    return hazard.can_strike(probe.model, probe.expectation.values)


def causes_of(probe: Probe, window: Window, known: Sequence[Hazard]) -> list[Hazard]:
    """Of a window that is wrong or that fails. `known` is what was predicted of the whole."""
    cut, trial = probe.cut(window), probe.trial(window)
    predicted = probe.runner.engine.predict(open_module(cut.module).operators())
    placed = (_in_whole_model(probe.model, cut, hazard, known) for hazard in predicted)
    suspects = [hazard for hazard in placed if hazard and could_strike(probe, hazard)]

    def is_cured_by(group: Sequence[Hazard]) -> bool:
        better = repaired(probe, cut, group) if group else None
        return bool(better and probe.together([better])[0].symptom is Symptom.NONE)

    if not is_cured_by(suspects):
        return [unexplained(probe, window, trial)]
    needed = minimize(suspects, is_cured_by)[0]
    return [witnessed(hazard, window, trial) for hazard in needed]


def _in_whole_model(
    whole: Model, cut: Extract, hazard: Hazard, known: Sequence[Hazard]
) -> Hazard | None:
    """The words of a hazard of the cut number the operators as the cut does, so they go."""
    if hazard.origin.position >= len(cut.origins):
        return None
    origin = cut.origins[hazard.origin.position]
    for same in known:
        if (same.fault, same.engine, same.origin) == (hazard.fault, hazard.engine, origin):
            return same
    result = next(
        operator for operator in whole.file_operators if operator.origin == origin
    ).outputs[0]
    return replace(
        hazard, origin=origin, tensor=result, message=hazard.fault.summary, sites=(), readers=()
    )


def witnessed(hazard: Hazard, window: Window, trial: CutResult) -> Hazard:
    message = f"{hazard.message}. {_evidence(window, trial)}; once repaired, that is right"
    return replace(_seen(hazard, window, trial), message=message)


def unexplained(probe: Probe, window: Window, trial: CutResult) -> Hazard:
    last, message = window[-1], _evidence(window, trial)
    values = probe.expectation.values
    results = (values[t] for operator in window for t in operator.outputs if t in values)
    largest = max(map(largest_magnitude, results), default=0)
    if probe.runner.engine.options.fp16 and largest > LARGEST_HALF:
        message += f"; the right values reach {largest:.3g}, beyond a half float"
    return _seen(Hazard(MISMATCH, last.origin, last.outputs[0], message), window, trial)


def _seen(hazard: Hazard, window: Window, trial: CutResult) -> Hazard:
    effect = Effect.FAILED if trial.symptom is Symptom.FAILS else Effect.WRONG_NUMBERS
    reason = (trial.failure or "") if hazard.fault is MISMATCH else hazard.reason
    pattern = tuple(operator.origin for operator in window)
    return replace(hazard, effect=effect, pattern=pattern, switch=None, reason=reason)


def _evidence(window: Window, trial: CutResult) -> str:
    origins = [str(operator.origin) for operator in window]
    subject = " + ".join(origins)
    if len(origins) > _MOST_LISTED:
        subject = f"a run of {len(origins)} operators from {origins[0]} to {origins[-1]}"
    if trial.symptom is Symptom.FAILS:
        return f"Given only {subject}, the engine fails ({trial.failure})"
    gap = f"is off by {trial.error:.2g} of its range"
    if any(np.isnan(values).any() for values in trial.results.values()):
        gap = "gives NaN"
    elif trial.error == np.inf:
        gap = "is wrong"
    return f"Given the right inputs, {subject} {gap}"
