"""Makes many repairs in one edit of the module, and tells what each of them did."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from glfuse.base.errors import InputError
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import BrokenGraph, Origin
from glfuse.repair.draft import Draft
from glfuse.repair.problems import Finder
from glfuse.repair.result import dispatches_added
from glfuse.rewriting.lowering import Goal
from glfuse.rewriting.repairing import Offer, Repairs
from glfuse.rewriting.rules import rules_for


class Choice(NamedTuple):
    problem: Hazard
    site: Origin  # of its repair
    refused: int = 0  # how many of the forms that the rules offer there were tried in vain


@dataclass(frozen=True, eq=False)
class Edit:
    choice: Choice
    offer: Offer  # like every position in a trial, its own are in the old draft

    @property
    def problem(self) -> Hazard:
        return self.choice.problem


class Trial:
    """A repair that would touch an operator that another has changed is left for a later one."""

    def __init__(self, old: Draft, choices: Sequence[Choice], find: Finder) -> None:
        self.edits: list[Edit] = []
        self.inapplicable: list[Choice] = []
        self.new: Draft | None = None  # none without edits, or if they do not fit the operators
        self._old, self._parents = old, list[int]()
        self._left: dict[int, list[Hazard]] = defaultdict(list)  # the new draft's problems
        self._brought: dict[int, list[Hazard]] = defaultdict(list)  # those that the old one lacked
        goal = Goal(old.protected, options=old.job.options)
        repairs = Repairs(old.file.module, old.model, [old.job.samples[0].arrays], goal)
        self._choose_edits(repairs, choices)
        if not self.edits:
            return
        try:  # a rule need not foresee everything
            module, self._parents = repairs.with_offers([edit.offer for edit in self.edits])
            new = old.followed_by(module, self._parents)
            new.predicted  # noqa: B018 - an edit that does not fit fails here
        except (InputError, BrokenGraph):
            return
        self.new = new
        self._compare(find(old), find(new))

    def _choose_edits(self, repairs: Repairs, choices: Sequence[Choice]) -> None:
        touched: set[int] = set()
        for choice in choices:
            if choice.site.position in touched:
                continue
            offers = repairs.offers(choice.problem, choice.site)
            if (offer := next(islice(offers, choice.refused, None), None)) is None:
                self.inapplicable.append(choice)
            elif touched.isdisjoint(offer.touched):
                self.edits.append(Edit(choice, offer))
                touched |= offer.touched

    def _compare(self, before: Sequence[Hazard], after: Sequence[Hazard]) -> None:
        self._before = Counter((hazard.code, hazard.origin.position) for hazard in before)
        self._after = Counter((h.code, self._parents[h.origin.position]) for h in after)
        for hazard in after:
            key = hazard.code, (position := self._parents[hazard.origin.position])
            self._left[position].append(hazard)
            if self._after[key] > self._before[key]:
                for involved in _span(hazard):
                    self._brought[self._parents[involved]].append(hazard)

    def left_of(self, edit: Edit) -> list[Hazard]:
        """Problems of the same kind, among the operators that its problem concerned."""
        near = (hazard for position in _span(edit.problem) for hazard in self._left[position])
        return [hazard for hazard in near if hazard.fault is edit.problem.fault]

    def brought_by(self, edit: Edit) -> list[Hazard]:
        positions = self._brought if len(self.edits) == 1 else edit.offer.touched
        return [hazard for position in positions for hazard in self._brought.get(position, ())]

    def objection_to(self, edit: Edit) -> str | None:
        problem = edit.problem
        key = problem.code, problem.origin.position
        lessens = sum(hazard.excess for hazard in self.left_of(edit)) < problem.excess
        if not (self._after[key] < self._before[key] or lessens):
            return "its repair does not remove it here"
        if harm := self._harm(self.brought_by(edit), {problem.engine}):
            return f"its repair would bring on {harm.code}"
        return None

    @property
    def does_harm(self) -> bool:
        """Whether a problem that cannot be repaired has appeared anywhere."""
        brought = (hazard for hazards in self._brought.values() for hazard in hazards)
        return self._harm(brought, {edit.problem.engine for edit in self.edits}) is not None

    def _harm(self, brought: Iterable[Hazard], helped: set[str]) -> Hazard | None:
        """Wrong numbers on one engine outweigh more of the trouble that another has anyway."""
        others = (pair for pair in self._old.forecasts.items() if pair[0].name not in helped)
        forecasts = {target.name: forecast for target, forecast in others}

        def counts(hazard: Hazard) -> bool:
            if hazard.effect is Effect.LEFT_TO_CPU and hazard.tensor.value_dtype.kind == "i":
                return False  # indices are cheap there, and have no other form
            if (forecast := forecasts.get(hazard.engine)) is None:
                return True
            is_split_anyway = hazard.effect is Effect.LEFT_TO_CPU and forecast.on_cpu
            return not (forecast.is_blocked or is_split_anyway)

        counting = filter(counts, brought)
        return next((hazard for hazard in counting if not rules_for(hazard.fault)), None)

    def costs(self) -> list[int]:
        """The dispatches that each edit adds."""
        assert self.new
        after = [self._parents[position] for position in self.new.dispatches]
        sites = [edit.choice.site.position for edit in self.edits]
        return dispatches_added(self._old.dispatches, after, sites)


def _span(hazard: Hazard) -> set[int]:
    return {origin.position for origin in (hazard.origin, *hazard.sites, *hazard.pattern)}
