"""`fuse --why`: what became of one operator, and every decision that it was part of."""

from difflib import get_close_matches
from typing import Any

from glfuse.base.errors import InputError
from glfuse.base.text import counted
from glfuse.ir.graph import Origin
from glfuse.ir.trace import format_size
from glfuse.views.console import say, say_wrapped
from glfuse.views.graph.diagram import Card, Diagram, Link
from glfuse.views.plan_data import decision_data, dispatch_data
from glfuse.views.words import one_line

_MOST_NAMED = 12


def find_operator(diagram: Diagram, query: str) -> Origin:
    """By its index, by the name of its output, or by its own name if that is unique."""
    operators = diagram.operators
    found = (
        [origin for origin in operators if query.removeprefix("#") == str(origin.position)]
        or [o for o, entry in operators.items() if any(t.name == query for t in entry.outputs)]
        or [o for o in operators if query.casefold() in (o.name.casefold(), str(o).casefold())]
    )
    if len(found) == 1:
        return found[0]
    if found:
        indices = _listing([str(origin.position) for origin in found])
        raise InputError(f"{query!r} fits {len(found)} operators; name one by its index: {indices}")
    names = {name for o, e in operators.items() for name in (o.name, *(t.name for t in e.outputs))}
    similar = get_close_matches(query, sorted(names), 1)
    raise InputError(
        f"there is no operator {query!r}: give an index up to "
        f"{max((origin.position for origin in operators), default=0)}, or the name of an operator "
        f"or its output{f', such as {similar[0]!r}' if similar else ''}"
    )


def why_data(diagram: Diagram, origin: Origin) -> dict[str, Any]:
    plan = diagram.plan
    numbers = (diagram.cards[card].dispatch for card in diagram.cards_of_operator(origin))
    return {
        "operator": origin.position,
        "name": origin.name,
        "dispatches": [
            {"number": number, **dispatch_data(plan, plan.dispatches[number])}
            for number in numbers
            if number is not None
        ],
        "decisions": [
            decision_data(decision)
            for decision in plan.trace.decisions
            if any(origin in node.origins for node in decision.nodes)
        ],
        "on_cpu": plan.on_cpu[origin]._asdict() if origin in plan.on_cpu else None,
    }


def show_why(diagram: Diagram, origin: Origin) -> None:
    outputs = ", ".join(f"{t.name!r} {t.describe()}" for t in diagram.operators[origin].outputs)
    say_wrapped(f"{one_line(origin)} writes {outputs}", style="bold")
    if not (holders := diagram.cards_of_operator(origin)):
        say_wrapped(f"It is in no dispatch: {diagram.absence_of(origin)}.")
    for number in holders:
        say()
        _show_card(diagram, diagram.cards[number], origin)
        for link in diagram.links:
            if number in (link.source, link.target):
                _show_link(diagram, link, is_input=link.target == number)
    if decisions := why_data(diagram, origin)["decisions"]:
        say("\nDecisions, in order:", "bold")
    for decision in decisions:
        outcome = "applied" if decision["applied"] else f"refused, {decision['reason']}"
        text = f"{decision['pass']} ({outcome}): {decision['message']}"
        say_wrapped(text, indent=2, style="green" if decision["applied"] else "")
    for hazard in diagram.plan.trace.hazards:
        if hazard.origin == origin:
            say()
            say_wrapped(
                f"{hazard.code}: {hazard.message}", style="red" if hazard.is_fatal else "yellow"
            )


def _show_card(diagram: Diagram, card: Card, origin: Origin) -> None:
    if card.dispatch is None:
        say_wrapped(f"{card.title.capitalize().replace('cpu', 'CPU')}: {card.note}.")
        return
    dispatch = diagram.plan.dispatches[card.dispatch]
    row = next(row for row in card.rows if row.origin == origin)
    subject = f"Its {row.part} is" if row.part else "It is"
    workload, workgroup = map(format_size, (dispatch.shader.workload, dispatch.workgroup))
    sizes = f": workload {workload}, workgroup {workgroup}" if diagram.plan.has_glsl else ""
    say_wrapped(
        f"{subject} {'folded into' if row.folded else 'in'} {card.title}, "
        f"{one_line(dispatch.shader.label, 120)}{sizes}."
    )
    if others := [one_line(row.origin) for row in card.rows if row.origin != origin]:
        say_wrapped(f"shared with {counted(len(others), 'operator')}: {_listing(others)}", indent=2)


def _show_link(diagram: Diagram, link: Link, is_input: bool) -> None:
    other = diagram.cards[link.source if is_input else link.target]
    place = one_line(other.title) if other.rows else f"the model's {other.kind}"
    if other.kind == "cpu":
        place = one_line(other.rows[0].origin)
    verb, preposition = ("reads", "from") if is_input else ("writes", "for")
    say_wrapped(f"{verb} {link.tensor.name!r} {preposition} {place}", indent=2)
    if link.why and other.kind != "input":
        say_wrapped(f"not fused ({link.why.reason}): {link.why.message}", indent=4)


def _listing(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
