"""Where a problem can be repaired at any of several operators, finds the cheapest."""

from collections.abc import Sequence
from typing import NamedTuple

from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.repair.draft import Draft
from glfuse.repair.problems import predicted
from glfuse.repair.trial import Choice, Trial

_MOST_SITES = 32


class _Score(NamedTuple):
    has_objection: bool
    excess: int
    problems: int
    dispatches: int


_BEST = _Score(False, 0, 0, 1)  # a shader that is split costs a dispatch


def best_sites(draft: Draft, problems: Sequence[tuple[Hazard, list[Origin]]]) -> list[Origin]:
    """Each trial tries the next site of every problem, so their number does not add to the cost."""
    untried = {id(problem): _in_order(sites) for problem, sites in problems if sites[1:]}
    scores: dict[int, dict[Origin, _Score]] = {key: {} for key in untried}
    while choices := [Choice(p, untried[id(p)][0]) for p, _ in problems if untried.get(id(p))]:
        trial = Trial(draft, choices, predicted)
        for problem, site, _ in (*trial.inapplicable, *(edit.choice for edit in trial.edits)):
            untried[id(problem)].remove(site)
        for edit, cost in zip(trial.edits, trial.costs() if trial.new else (), strict=False):
            left = trial.left_of(edit)
            others = [h for h in trial.brought_by(edit) if h.fault is not edit.problem.fault]
            excess, count = sum(hazard.excess for hazard in left), len(left) + len(others)
            score = _Score(trial.objection_to(edit) is not None, excess, count, cost)
            scores[id(edit.problem)][edit.choice.site] = score
            if score <= _BEST:
                untried[id(edit.problem)].clear()
    known = ((scores.get(id(problem), {}), sites) for problem, sites in problems)
    return [min(tried, key=tried.__getitem__, default=sites[0]) for tried, sites in known]


def _in_order(sites: list[Origin]) -> list[Origin]:
    """The first, and then from the middle outwards. A very long shader is just halved."""
    ordered = sorted(sites)
    places = sorted(range(len(sites)), key=lambda place: abs(2 * place - len(sites)))
    inner = [ordered[place] for place in places if ordered[place] != sites[0]]
    return [sites[0], *inner] if len(sites) <= _MOST_SITES else [*inner[:3], sites[0]]
