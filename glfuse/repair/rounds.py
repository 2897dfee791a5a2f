"""Repairs a draft in rounds. Each makes all the repairs that do not touch one another."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from glfuse.engines.engine import Engine
from glfuse.faults.precision import FP16_ROUNDING, OF_HALVES
from glfuse.ir.fault import Fault, Hazard
from glfuse.ir.graph import Origin
from glfuse.repair import halves, problems
from glfuse.repair.draft import Draft
from glfuse.repair.gain import gain_in_fp16
from glfuse.repair.problems import Finder
from glfuse.repair.reshapes import with_reshapes_merged
from glfuse.repair.result import Change
from glfuse.repair.sites import best_sites
from glfuse.repair.trial import Choice, Trial
from glfuse.repair.verification import NotEqual, Terms, require_equal
from glfuse.rewriting.rules import rules_to_try

_MOST_ATTEMPTS = 8  # at one problem, which one repair can remove and another bring back

_Key = tuple[str, int]
_Place = tuple[_Key, str, int]  # a problem, its engine, and the site of its repair
_Filter = Callable[[Hazard], bool]
_State = tuple[Draft, list[Change], Counter[_Key], Counter[_Place], set[_Place]]


class Repairer:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.changes = draft, list[Change]()
        self.reasons: dict[_Key, str] = {}  # why a problem is left, by `Draft.key`
        self._attempts: Counter[_Key] = Counter()
        self._refused: Counter[_Place] = Counter()  # forms that were tried in vain
        self._exhausted: set[_Place] = set()
        self._in_range: Draft | None = None  # as far as it could be brought there

    def repair_all(self, is_stabilized: bool) -> None:
        """What needs no engine comes first, since each run of one is dear."""
        engines = [e for e in self.draft.job.engines if e.name not in self.draft.idle]
        seen: list[Finder] = [partial(problems.seen_on, engine) for engine in engines]
        self._repair(problems.predicted)
        self.draft, self.changes = with_reshapes_merged(self.draft, self.changes)
        # Factors take minutes in a huge model, so its runs must first show that they can help.
        if not self.draft.is_huge and (is_stabilized or halves.fails_at_worst(self.draft)):
            self._bring_into_range()
        self.draft.run_ahead()
        for find in seen:
            self._repair(find)
        self._repair_in_fp16(engines, is_stabilized)
        for find in seen:  # a repair for one engine may have spoilt another
            self._repair(find)

    def stabilize(self) -> None:
        """Only stable forms, with every other problem left as it is."""
        find = partial(halves.strained_since, self.draft) if self.draft.is_huge else halves.strained
        self._repair(find, problems.is_of_fp16)

    def _bring_into_range(self) -> None:
        """Stable forms come first, since they suit all inputs. Factors are for what is left."""
        if self.draft is self._in_range:
            return
        self._repair(halves.strained)
        for factors in halves.sizes_to_hold_at(self.draft):
            if self._repairs_wholly(partial(halves.lost_at, factors)):
                break
        self._repair(halves.strained)  # a floor may have been scaled down with its tensor
        self._in_range = self.draft

    def _repair_in_fp16(self, engines: Sequence[Engine], is_stabilized: bool) -> None:
        """What only a run shows, such as lost digits."""

        def failures() -> set[tuple[str, Fault]]:
            struck = ((e, problems.struck_in_fp16(e, self.draft)) for e in engines)
            return {(engine.name, hazard.fault) for engine, hazards in struck for hazard in hazards}

        old, start, before = self.draft, self._state(), failures()
        faults = {fault for _, fault in before}
        # No factor brings digits back.
        is_in_vain = FP16_ROUNDING in faults and (
            old.is_huge or (old.is_large and len(faults) == 1)
        )
        if is_in_vain and not is_stabilized:
            self._repair(halves.strained)
        elif faults.intersection(OF_HALVES) and not is_in_vain:
            self._bring_into_range()
        # ML Drift overflows wherever the GL delegate does, and sooner, so it goes first.
        for engine in reversed(engines) if before else ():
            self._repairs_wholly(partial(problems.seen_in_fp16, engine))
        if failures() >= before and not (before and gain_in_fp16(old, self.draft)):
            self._restore(start)

    def _repairs_wholly(self, find: Finder) -> bool:
        """Rescaling that only moves an overflow elsewhere is a change for nothing."""
        start = self._state()
        self._repair(find)
        if is_left := any(map(problems.is_of_fp16, find(self.draft))):
            self._restore(start)
        return not is_left

    def _state(self) -> _State:
        tried = self._attempts.copy(), self._refused.copy(), self._exhausted.copy()
        return self.draft, self.changes.copy(), *tried

    def _restore(self, state: _State) -> None:
        self.draft, self.changes, self._attempts, self._refused, self._exhausted = state

    def _repair(self, find: Finder, is_meant: _Filter = lambda problem: True) -> None:
        """Where no one repair can be blamed for a bad round, the next one is half as large."""
        most = None
        while choices := self._choices(filter(is_meant, find(self.draft)))[:most]:
            trial = Trial(self.draft, choices, find)
            for choice in trial.inapplicable:
                self._exhausted.add(self._place(choice.problem, choice.site))
                reason = "its repair does not apply to this form of the operator"
                self.reasons.setdefault(self.draft.key(choice.problem), reason)
            if not trial.edits or (trial.new and self._objects_to(trial)):
                continue
            if (flaw := self._flaw_of(trial)) is None:
                self._accept(trial)
                most = most and 2 * most
            elif trial.edits[1:]:
                most = len(trial.edits) // 2
            else:
                self._refuse(trial.edits[0].choice, flaw)

    def _choices(self, found: Iterable[Hazard]) -> list[Choice]:
        sited = [(problem, self._sites(problem)) for problem in found]
        sited = [(problem, sites) for problem, sites in sited if sites]
        best = best_sites(self.draft, sited)
        return [
            Choice(problem, site, self._refused[self._place(problem, site)])
            for (problem, _), site in zip(sited, best, strict=True)
        ]

    def _sites(self, problem: Hazard) -> list[Origin]:
        if not rules_to_try(problem.fault) or problem.engine in self.draft.idle:
            return []
        if self._attempts[key := self.draft.key(problem)] >= _MOST_ATTEMPTS:
            self.reasons[key] = f"it is still there after {_MOST_ATTEMPTS} repairs"
            return []
        sites = problem.sites or [problem.origin]
        return [site for site in sites if self._place(problem, site) not in self._exhausted]

    def _place(self, problem: Hazard, site: Origin) -> _Place:
        return self.draft.key(problem), problem.engine, self.draft.stems[site.position]

    def _refuse(self, choice: Choice, reason: str) -> None:
        self._refused[self._place(choice.problem, choice.site)] += 1
        self.reasons[self.draft.key(choice.problem)] = reason

    def _objects_to(self, trial: Trial) -> bool:
        objections = [(edit, trial.objection_to(edit)) for edit in trial.edits]
        for edit, objection in objections:
            if objection:
                self._refuse(edit.choice, objection)
        return any(objection for _, objection in objections)

    def _flaw_of(self, trial: Trial) -> str | None:
        if trial.new is None:
            return "its repair does not fit the operator"
        if trial.does_harm:
            return "its repair would bring on a fault that has no repair"
        terms = [Terms(edit.problem.code, edit.offer.form.condition) for edit in trial.edits]
        try:
            require_equal(self.draft, trial.new, False, terms)
        except NotEqual as failure:
            return f"its repair would change the model's results: {failure}"
        return None

    def _accept(self, trial: Trial) -> None:
        assert trial.new
        for edit, cost in zip(trial.edits, trial.costs(), strict=True):
            site, form = edit.offer
            number, code = self.draft.numbers[site.position], edit.problem.code
            change = Change(code, number, site.name, form.description, cost, form.condition)
            self.changes.append(replace(change, is_fitted=form.is_fitted))
        self._attempts.update({self.draft.key(edit.problem) for edit in trial.edits})
        self.draft = trial.new
