"""Makes many repairs in one edit of the file, and tells what each of them did."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from glfuse.base.errors import InputError
from glfuse.editing.editor import Editor, Overtaken
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.repair.draft import Draft
from glfuse.repair.problems import Finder
from glfuse.repair.result import dispatches_added

Choice = tuple[Hazard, Origin]  # a problem, and the site of its repair


@dataclass(frozen=True, eq=False)
class Edit:
    problem: Hazard
    site: Origin
    description: str
    touched: frozenset[int]  # like every position in a trial, in the old draft


class Trial:
    """A repair that would touch an operator that another has changed is left for a later one."""

    def __init__(self, old: Draft, choices: Sequence[Choice], find: Finder) -> None:
        self.edits: list[Edit] = []
        self.inapplicable: list[Choice] = []
        self.new: Draft | None = None  # none without edits, or if the file cannot be read back
        self._old, self._parents = old, list[int]()
        self._left: dict[int, list[Hazard]] = defaultdict(list)  # the new draft's problems
        self._brought: dict[int, list[Hazard]] = defaultdict(list)  # those that the old one lacked
        editor = Editor(old.file, old.model, old.expectation.values, choices[0][1].position)
        self._make(editor, choices)
        if not self.edits:
            return
        content, self._parents = editor.finish()
        try:  # a repair need not foresee everything
            new = old.followed_by(content, self._parents)
            new.predicted  # noqa: B018 - an edit that does not fit fails here
        except InputError:
            return
        self.new = new
        self._compare(find(old), find(new))

    def _make(self, editor: Editor, choices: Sequence[Choice]) -> None:
        touched: set[int] = set()
        for problem, site in choices:
            if site.position in touched:
                continue
            editor.begin(site.position)
            repair = problem.fault.repair_for(site.name)
            try:
                description = repair(editor, problem) if repair and editor.operator.parts else None
            except Overtaken:
                editor.undo()
                continue
            if description is None:
                self.inapplicable.append((problem, site))
            if description is None or not touched.isdisjoint(editor.touched):
                editor.undo()
                continue
            self.edits.append(Edit(problem, site, description, editor.touched | {site.position}))
            touched |= self.edits[-1].touched

    def _compare(self, before: Sequence[Hazard], after: Sequence[Hazard]) -> None:
        self._before = Counter((hazard.code, hazard.origin.position) for hazard in before)
        self._after = Counter((h.code, self._parents[h.origin.position]) for h in after)
        for hazard in after:
            key = hazard.code, (position := self._parents[hazard.origin.position])
            self._left[position].append(hazard)
            if self._after[key] > self._before[key]:
                for own in _span(hazard):
                    self._brought[self._parents[own]].append(hazard)
        self._lost = {hazard.engine for hazard in self._old.predicted if hazard.is_certain}

    def left_of(self, edit: Edit) -> list[Hazard]:
        """Problems of the same kind, among the operators that its problem concerned."""
        near = (hazard for position in _span(edit.problem) for hazard in self._left[position])
        return [hazard for hazard in near if hazard.fault is edit.problem.fault]

    def brought_by(self, edit: Edit) -> list[Hazard]:
        positions = self._brought if len(self.edits) == 1 else edit.touched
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
        # Wrong numbers on one engine outweigh more trouble on one that cannot run all of it anyway.
        counting = (hazard for hazard in brought if hazard.engine not in self._lost - helped)
        return next((h for h in counting if not h.fault.repair or h.fault is UNSUPPORTED), None)

    def costs(self) -> list[int]:
        """The dispatches that each edit adds."""
        assert self.new
        after = [self._parents[position] for position in self.new.dispatches]
        sites = [edit.site.position for edit in self.edits]
        return dispatches_added(self._old.dispatches, after, sites)


def _span(hazard: Hazard) -> set[int]:
    return {origin.position for origin in (hazard.origin, *hazard.sites, *hazard.pattern)}
