"""Finds every place that spoils an output, or at which the engine fails.

A place that has been found is left out of all later cuts, so it hides nothing behind it.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from glfuse.checking.cutting.naming import (
    causes_of,
    could_strike,
    repaired,
    unexplained,
    witnessed,
)
from glfuse.checking.cutting.narrowing import narrow
from glfuse.checking.cutting.probe import CutResult, Probe, Symptom, Window, require_same
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.graph import NO_OPERATOR, Origin
from glfuse.ir.model import FileOperator
from glfuse.module.extraction import Extract

_MOST_SEARCHES = 6
_LEAST_SCREENED = 24  # operators; fewer are bisected at once
_MOST_ALIKE = 3  # places of one kind that are tested, if each crashes the engine
_BAD = (Symptom.WRONG, Symptom.FAILS)


class _Struck(NamedTuple):
    hazard: Hazard
    trial: CutResult
    cut: Extract
    repaired: Extract


@dataclass
class Search:
    probe: Probe
    left_out: set[Origin]  # it grows, and serves the next sample too
    found: list[Hazard] = field(default_factory=list)
    searches: int = 0
    gave_up: bool = False

    def run(self, whole: CutResult) -> list[Hazard]:
        """`whole` is how the whole model fared, of which the GPU may have only a part."""
        operators = self.probe.model.file_operators
        running = [operator for operator in operators if operator.parts]
        is_whole_model = len(self.probe.on_gpu) == len(running)
        is_first = not self.left_out or whole.symptom is Symptom.FAILS  # that is searched only once
        # A failure may lie in the file and not in its operators, so its cut is run all the same.
        if is_whole_model and not self.left_out and whole.symptom is Symptom.WRONG:
            self.probe.remember(self.probe.on_gpu, whole)
        if is_first and whole.symptom is Symptom.WRONG:
            self._test_predictions()
        elif is_first and len(self.probe.on_gpu) >= _LEAST_SCREENED:
            self._test_places({h.fault for h in self._predicted if h.effect is Effect.FAILED})
        self._search_rest()
        if is_first and not self.found:
            is_back = self.probe.trial(self.probe.on_gpu).symptom is not Symptom.NONE
            why = "the search could not place it" if is_back else "a cut of all of it is right"
            self._give_up(why, whole)
        return self.found

    @cached_property
    def _predicted(self) -> list[Hazard]:
        hazards = self.probe.runner.engine.predict(self.probe.model)
        return [hazard for hazard in hazards if could_strike(self.probe, hazard)]

    def _present(self, among: Window) -> list[FileOperator]:
        return [operator for operator in among if operator.origin not in self.left_out]

    def _patterns(self) -> Iterator[tuple[Hazard, Window]]:
        """The predictions that lie wholly among the operators that are still searched."""
        for hazard in self._predicted:
            origins = set(hazard.pattern or (hazard.origin, *hazard.sites))
            present = self._present(self.probe.on_gpu)
            window = [operator for operator in present if operator.origin in origins]
            if len(window) == len(origins):
                yield hazard, window

    def _test_predictions(self) -> None:
        """Two runs, however many there are: their patterns, and then those beside their repairs."""
        suspects = [
            (hazard, window, self.probe.cut(window))
            for hazard, window in self._patterns()
            if hazard.effect in (Effect.WRONG_NUMBERS, Effect.UNWRITTEN_OUTPUT)
        ]
        trials = self.probe.together([cut for *_, cut in suspects]) if suspects else []
        struck = [
            _Struck(witnessed(hazard, window, trial), trial, cut, better)
            for (hazard, window, cut), trial in zip(suspects, trials, strict=True)
            if trial.symptom is Symptom.WRONG and (better := repaired(self.probe, cut, [hazard]))
        ]
        cuts = [cut for suspect in struck for cut in (suspect.cut, suspect.repaired)]
        trials = self.probe.together(cuts) if cuts else []
        for suspect, again, cured in zip(struck, trials[::2], trials[1::2], strict=True):
            if cured.symptom is Symptom.NONE:
                require_same([suspect.trial], [again])
                self._add(suspect.hazard)

    def _search_rest(self) -> None:
        while rest := self._present(self.probe.on_gpu):
            if (trial := self.probe.trial(rest)).symptom not in _BAD:
                return
            if self.searches >= _MOST_SEARCHES:
                self._give_up("the search stopped, with more still to be found", trial)
                return
            before = len(self.found)
            for scope in self._suspect_stretches(rest) if trial.symptom is Symptom.WRONG else ():
                self._place(scope, Symptom.WRONG)
            if len(self.found) == before and not self._place(rest, trial.symptom):
                if self.found:
                    self._give_up("there is more, which the search could not place", trial)
                return

    def _suspect_stretches(self, rest: Window) -> Iterator[Window]:
        """One run screens all stretches side by side. A suspect is then run again alone."""
        if len(rest) < _LEAST_SCREENED:
            return
        length = math.isqrt(len(rest))
        stretches = [rest[start : start + length] for start in range(0, len(rest), length)]
        trials = self.probe.together([self.probe.cut(stretch) for stretch in stretches])
        for stretch, trial in zip(stretches, trials, strict=True):
            is_untouched = self._present(stretch) == stretch
            if trial.symptom is Symptom.WRONG and is_untouched and self.searches < _MOST_SEARCHES:
                if self.probe.trial(stretch).symptom is not Symptom.WRONG:
                    return
                yield stretch

    def _place(self, scope: Window, symptom: Symptom) -> bool:
        self.searches += 1
        window = narrow(self.probe, scope, self._present(self.probe.on_gpu), symptom)
        if window is None or not self.probe.confirms(window):
            return False
        causes = causes_of(self.probe, window, self._predicted)
        for hazard in causes:
            self._add(hazard)
        if causes[0].fault is MISMATCH:
            self._test_same_kind(window)
        else:
            self._test_places({hazard.fault for hazard in causes})
        return True

    def _add(self, hazard: Hazard) -> None:
        self.found.append(hazard)
        self.left_out.add(hazard.pattern[-1])

    def _test_places(self, faults: Collection[Fault]) -> None:
        """One at a time, since a failure of one would hide the others.

        Once a few blocks have shown a fault, the others are only left out, and so get a warning.
        """
        shown = Counter[Hashable]()
        for hazard, window in self._patterns():
            kind = hazard.fault, *(operator.kind for operator in window)
            if hazard.fault not in faults:
                continue
            if shown[kind] >= _MOST_ALIKE and hazard.effect is Effect.FAILED:
                self.left_out.add(window[-1].origin)
            elif self.probe.trial(window).symptom in _BAD and self.probe.confirms(window):
                for cause in causes_of(self.probe, window, self._predicted):
                    self._add(cause)
                    shown[kind] += cause.fault is hazard.fault

    def _test_same_kind(self, window: Window) -> None:
        """After two lone operators of one kind, all the others of that kind take two runs."""
        name = window[0].origin.name
        alone = [h for h in self.found if len(h.pattern) == 1 and h.origin.name == name]
        if len(window) > 1 or len(alone) != 2 or alone[-1].effect is Effect.FAILED:
            return
        present = self._present(self.probe.on_gpu)
        others = [[operator] for operator in present if operator.origin.name == name]
        cuts = [self.probe.cut(other) for other in others]
        trials = self.probe.together(cuts) if cuts else []
        if any(trial.symptom is Symptom.WRONG for trial in trials):
            require_same(trials, self.probe.together(cuts))
        for other, trial in zip(others, trials, strict=True):
            if trial.symptom is Symptom.WRONG:
                self._add(unexplained(self.probe, other, trial))

    def _give_up(self, why: str, trial: CutResult) -> None:
        self.gave_up, graph = True, self.probe.model.graph
        fails = trial.symptom is Symptom.FAILS
        what = f"the engine fails ({trial.failure})" if fails else "an output is wrong"
        tensor = next((t for t in graph.outputs if t in trial.results), graph.outputs[0])
        hazard = Hazard(MISMATCH, NO_OPERATOR, tensor, f"{what}; {why}")
        self.found.append(replace(hazard, effect=Effect.FAILED) if fails else hazard)
