"""A plan, for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from glfuse.base.text import counted
from glfuse.checking.blockers import blockers_of
from glfuse.checking.findings import finding_of
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.ir.passes import Pass
from glfuse.ir.plan import Plan
from glfuse.ir.trace import format_size
from glfuse.targets.target import Target
from glfuse.views.blocker_text import show_blockers
from glfuse.views.console import say, say_wrapped, show_table
from glfuse.views.graph.diagram import Card, Diagram
from glfuse.views.graph.drawing import reason_letters
from glfuse.views.plan_data import relays_data
from glfuse.views.words import format_bytes, one_line, reason_title

_MOST_LINES = 3


def show_plan(diagram: Diagram, target: Target) -> None:
    plan = diagram.plan
    _show_dispatches(diagram)
    _show_partition(plan, target)
    applied = Counter(decision.pass_name for decision in plan.trace.decisions if decision.applied)
    if applied:
        say_wrapped(f"Applied: {', '.join(f'{name} {n}' for name, n in applied.items())}.")
    operators = len({origin for shader in plan.graph for origin in shader.origins})
    moved = format_bytes(sum(map(plan.bytes_moved, plan.dispatches)))
    moved += "" if plan.has_glsl else ", weights apart"
    became = f"{counted(operators, 'operator')} became {counted(len(plan.dispatches), 'dispatch')}"
    say_wrapped(f"{became}, moving {moved}.", style="bold")
    say("`--why OPERATOR` explains one operator, and `glfuse explain` draws them all.", "dim")


def show_passes(passes: Sequence[Pass[Any]], plan: Plan) -> None:
    rows = []
    for step, (before, after) in zip(passes, pairwise(plan.trace.stages), strict=True):
        decisions = plan.trace.decisions[before.decisions : after.decisions]
        applied = sum(decision.applied for decision in decisions)
        rows.append((step, applied, len(decisions) - applied, len(after.nodes)))
    show_table(("pass", "applied", "refused", "nodes left"), rows)


def _show_dispatches(diagram: Diagram) -> None:
    letters = reason_letters(diagram)
    sizes = ("workload", "workgroup") if diagram.plan.has_glsl else ()
    stored: dict[int, set[str]] = defaultdict(set)
    for link in diagram.links:
        if link.why:
            stored[link.source].add(letters[link.why.reason])
    rows = [
        (
            card.dispatch,
            one_line(dispatch.shader.label, 240),
            _positions(card),
            *(map(format_size, (dispatch.shader.workload, dispatch.workgroup)) if sizes else ()),
            "".join(sorted(stored[number])),
        )
        for number, card in enumerate(diagram.cards)
        if card.dispatch is not None
        for dispatch in [diagram.plan.dispatches[card.dispatch]]
    ]
    if rows:
        show_table(("#", "dispatch", "operators", *sizes, "why"), rows, wide=1)
        say()
    _show_regions(diagram.plan)
    _show_relays(diagram.plan)
    show_table(
        ("why", "a result is stored, not fused", "edges"),
        ((letters[why], f"{reason_title(why)} ({why})", n) for why, n in diagram.reasons()),
        wide=1,
    )
    say()


def _show_regions(plan: Plan) -> None:
    rows = [
        (name, one_line(dispatch.shader.label, 240), format_size(dispatch.shader.workload))
        for name, region, dispatch in plan.named_dispatches()
        if region is not plan
    ]
    if rows:
        show_table(("in a loop or a branch", "dispatch", "workload"), rows, wide=1)
        say()


def _show_relays(plan: Plan) -> None:
    rows = [
        (
            number,
            f"{numbers[0]}-{numbers[-1]}",
            one_line(relay["end"]["message"]) if relay["end"] else "",
        )
        for number, relay in enumerate(relays_data(plan))
        for numbers in [relay["dispatches"]]
    ]
    if rows:
        show_table(("relay", "dispatches in one launch", "why no more"), rows, wide=2)
        say()


def _positions(card: Card) -> str:
    """Like `3-5,9`, with a few runs on each line."""
    runs: list[list[int]] = []
    for position in (row.origin.position for row in card.rows):
        if runs and runs[-1][-1] == position - 1:
            runs[-1][1:] = [position]
        else:
            runs.append([position])
    lines = [""]
    for text in ("-".join(map(str, run)) for run in runs):
        if lines[-1] and len(lines[-1]) + len(text) > 12:
            lines[-1] += ","
            lines.append("")
        lines[-1] += f",{text}" if lines[-1] else text
    return "\n".join(lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "..."])


def _show_partition(plan: Plan, target: Target) -> None:
    starts = not any(hazard.is_fatal for hazard in plan.trace.hazards)
    if plan.on_cpu and starts:
        on_gpu = counted(len({o for shader in plan.graph for o in shader.origins}), "operator")
        say(f"An application runs {on_gpu} on the GPU, and {len(plan.on_cpu)} on the CPU:", "bold")
    if blockers := blockers_of(map(finding_of, plan.trace.hazards)):
        show_blockers(blockers, len(plan.on_cpu) if starts else None, target.name)
    hazards = [hazard for hazard in plan.trace.hazards if hazard.fault is not UNSUPPORTED]
    for hazard in hazards:
        kind, colour = ("fails", "red") if hazard.is_fatal else ("hazard", "yellow")
        say_wrapped(f"{kind}: {hazard.code}: {hazard.message}", style=colour)
    if not starts:
        say(f"So {target.title} does not start, and nothing runs on the GPU.", "red")
    if hazards or not starts:
        say()
