"""Chooses what to lower a model for, by the targets' plans, and verifies the result."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from glfuse.base.errors import InputError, RepairError
from glfuse.base.progress import during
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.ir.graph import Origin
from glfuse.repair.attempt import Attempt
from glfuse.repair.draft import Draft
from glfuse.repair.result import Change, dispatches_added
from glfuse.repair.verification import NotEqual, Terms, operators_on_infinities, require_equal
from glfuse.rewriting.lowering import Goal, Lowered, lower
from glfuse.rewriting.obstacles import HIDES_NAN
from glfuse.targets.costs import costs_of
from glfuse.targets.target import Target

_SLACK = 1.02  # a cost is an estimate, and cannot tell such a difference
_MOST_GROWTH_FOR_OPTIONAL = 2  # of a model's work, for the sake of an engine that nobody chose


def after_lowering(start: Attempt) -> Attempt:
    """For all the engines at once, and then for what one of them takes and another never will."""
    attempt = _first_good(start, _goals(start.draft))
    chosen = start.draft.job.chosen
    for target in chosen[::-1] if chosen[1:] else ():
        if _has_blockers(attempt.draft, target):
            alone = _first_good(attempt, [Goal([target], options=start.draft.job.options)])
            attempt = attempt if alone.draft is attempt.draft else _with_reasons(alone, attempt)
    return attempt


def _with_reasons(new: Attempt, old: Attempt) -> Attempt:
    return replace(new, left={**old.left, **new.left})


def _has_blockers(draft: Draft, target: Target) -> bool:
    return any(hazard.fault.is_blocker for hazard in draft.forecasts[target].hazards)


def _first_good(start: Attempt, goals: Iterable[Goal]) -> Attempt:
    """The first lowering that does good and no harm. If none does, the attempt says why."""
    for goal in goals:
        try:
            attempt = _lowered(start, goal, {})
        except RepairError as failure:
            why = (
                f"lowering failed its verification, a fault of glfuse, and was not used: {failure}"
            )
            return replace(start, notes=(*start.notes, why))
        is_changed = attempt.draft is not start.draft
        objection = _objection(start.draft, attempt.draft, goal) if is_changed else None
        if is_changed and not objection:
            return replace(attempt, why_not_lowered=start.why_not_lowered)
        why_not = start.why_not_lowered or objection
        rewritten = {change.operator for change in attempt.changes}
        left = {number: why for number, why in attempt.left.items() if number not in rewritten}
        start = replace(start, left={**left, **start.left}, why_not_lowered=why_not)
    return start


def with_transposes_cancelled(start: Attempt) -> Attempt:
    """Those that `--nhwc` has put at the edges, against the model's own."""
    old = start.draft
    operators = (o for o in old.model.file_operators if o.origin.name == "TRANSPOSE")
    goal = Goal((), simplified={operator.origin for operator in operators})
    attempt = _lowered(start, goal, {})
    is_cheaper = costs_of(attempt.draft.model.graph).work < costs_of(old.model.graph).work
    return replace(attempt, left={}) if is_cheaper else start


def _goals(draft: Draft) -> Iterator[Goal]:
    """An optional engine counts only where it computes wrongly, or would be the worse for it."""
    job, forecasts = draft.job, draft.forecasts
    chosen = job.chosen
    optional = [target for target in forecasts if target not in chosen]
    running = [target for target in optional if forecasts[target].starts]
    if wrong := [target for target in running if forecasts[target].is_blocked]:
        yield Goal((*chosen, *wrong), options=job.options)
    if any(_has_blockers(draft, target) for target in chosen):
        yield Goal(chosen, options=job.options)
        if running:
            yield Goal(chosen, running, job.options)


def _lowered(start: Attempt, goal: Goal, barred: Mapping[Origin, str]) -> Attempt:
    """Where a rule's condition is seen to fail, it is tried again without that rule."""
    old = start.draft
    lowered = lower(old.file.module, old.model, goal, barred, old.job.progress)
    left = {old.numbers[position]: why for position, why in lowered.left.items()}
    if not lowered.rewrites:
        return replace(start, left=left)
    try:
        with during(old.job.progress, "reading the lowered model"):
            new = old.followed_by(lowered.module, lowered.positions)
    except InputError as error:
        raise RepairError(f"the new model cannot be read ({error})") from None
    new = replace(new, stems=range(len(lowered.positions)))
    conditional = {rewrite.origin for rewrite in lowered.rewrites if rewrite.condition}
    terms = [Terms(UNSUPPORTED.code, rewrite.condition) for rewrite in lowered.rewrites]
    try:
        require_equal(old, new, may_round=True, changes=terms)
    except NotEqual as failure:
        culprits = conditional & operators_on_infinities(old.on(failure.sample))
        if not culprits - barred.keys():
            raise
        return _lowered(start, goal, {**barred, **dict.fromkeys(culprits, HIDES_NAN)})
    changes = (*start.changes, *_changes(old, new, lowered))
    return replace(start, draft=new, changes=changes, is_lowered=True, left=left)


def _changes(old: Draft, new: Draft, lowered: Lowered) -> Iterator[Change]:
    after = [lowered.positions[position] for position in new.dispatches]
    sites = [rewrite.origin.position for rewrite in lowered.rewrites]
    costs = dispatches_added(old.dispatches, after, sites)
    for (origin, description, condition), cost in zip(lowered.rewrites, costs, strict=True):
        number = old.numbers[origin.position]
        yield Change(UNSUPPORTED.code, number, origin.name, description, cost, condition)


def _objection(old: Draft, new: Draft, goal: Goal) -> str | None:
    before, after, optional = old.forecasts, new.forecasts, old.job.optional
    cured = [t for t in goal.targets if before[t].is_blocked and not after[t].is_blocked]
    # An engine that was asked for must run the model, even if another then runs less of it.
    is_needed = any(target.name not in optional for target in cured)
    ends_a_split = any(before[t].on_cpu and not after[t].on_cpu for t in goal.targets)
    for target in before:
        harm, is_served = _harm(old, new, target, ends_a_split), target in goal.targets
        if not harm or (is_needed and is_served and not after[target].is_blocked):
            continue
        has_way_out = not is_served or (cured and not is_needed)
        way_out = f"; `--engine {_names(goal)}` makes it anyway" if has_way_out else ""
        return f"its rewrite would {harm}{way_out}"
    growth = costs_of(new.model.graph).work / max(costs_of(old.model.graph).work, 1)
    concerned = (*goal.targets, *goal.bystanders)
    if growth > _MOST_GROWTH_FOR_OPTIONAL and any(t.name in optional for t in concerned):
        return f"its rewrite would take {growth:.1f} times the work; `--engine all` makes it anyway"
    return None if cured else _why_it_does_not_pay(old, new, goal)


def _names(goal: Goal) -> str:
    return ",".join(target.name for target in goal.targets)


def _harm(old: Draft, new: Draft, target: Target, may_split_up: bool) -> str | None:
    """With `may_split_up`, an operator that was on the CPU may become several there."""
    before, after = old.forecasts[target], new.forecasts[target]
    is_optional = target.name in old.job.optional
    runs_any = len(before.on_cpu) < sum(bool(o.parts) for o in old.model.file_operators)
    if before.is_blocked or (is_optional and (before.starts_by_chance or not runs_any)):
        return None
    if after.is_blocked:
        return f"stop {target.name} from running the model"
    was, now = (
        {draft.numbers[o.position] for o in draft.forecasts[target].on_cpu} for draft in (old, new)
    )
    counts_pieces = not (is_optional or may_split_up)
    has_more = len(now) > len(was) or (counts_pieces and len(after.on_cpu) > len(before.on_cpu))
    return f"leave more operators to the CPU on {target.name}" if has_more else None


def _why_it_does_not_pay(old: Draft, new: Draft, goal: Goal) -> str | None:
    """Of a lowering that only moves work onto the GPU."""
    pairs = [(old.forecasts[target], new.forecasts[target]) for target in goal.targets]
    pairs = [(before, after) for before, after in pairs if after.cost is not None]
    if not any(len(after.on_cpu) < len(before.on_cpu) for before, after in pairs):
        return "its rewrite would not put more of the model on the GPU"
    cost_before = sum(before.cost or 0 for before, _ in pairs)
    ratio = sum(after.cost or 0 for _, after in pairs) / max(cost_before, 1)
    return f"rewritten, the model would cost {ratio:.2f} times as much" if ratio > _SLACK else None
