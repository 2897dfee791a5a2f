"""One finding, or several of one cause, in words."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from glfuse.base.progress import Item
from glfuse.base.text import elided, listed
from glfuse.checking.report import Finding
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.views.blocker_text import of_signature
from glfuse.views.layers import layer_of, own_layer_of


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def is_plain_blocker(finding: Finding) -> bool:
    """Whether the table of blockers says all of it that matters."""
    return bool(finding.blocks) and finding.code == UNSUPPORTED.code and not finding.pattern


def at_operator(operator: int | None) -> str:
    return "" if operator is None else f" at operator {operator}"


def heading_of(alike: Sequence[Finding]) -> str:
    """The code, the engines, and the first place."""
    first = alike[0]
    engines = listed(list(dict.fromkeys(found.engine for found in alike if found.engine)))
    place = at_operator(first.operator)
    if place:
        others = len({found.operator for found in alike}) - 1
        layer = own_layer_of(first.operator_name, first.tensor)
        place += f" and {others:,} more" if others else ""
        place += f", in {layer}" if layer else f", tensor {elided(first.tensor)!r}"
    predicted = ", predicted" if all(found.predicted for found in alike) else ""
    on_engines = f" on {engines}" if engines else ""
    return f"{first.code}{on_engines}{place}{of_signature(first.signature)}{predicted}"


def sentence_of(finding: Finding) -> str:
    message, tensor = finding.message, finding.tensor
    if layer_of(tensor):  # the heading has named it
        message = message.replace(repr(tensor), f"the result of {finding.operator_name or 'it'}")
    message = message.replace(tensor, elided(tensor))
    return f"{message[:1].upper()}{message[1:]}."


def describe(finding: Finding) -> list[str]:
    """A heading, then the lines that belong under it."""
    lines = [heading_of([finding])]
    paragraphs = [sentence_of(finding), f"Remedy: {finding.remedy}"]
    if finding.decision:
        paragraphs.append(
            f"To see the model without that decision: --switch-off {finding.decision}"
        )
    for paragraph in paragraphs:
        lines += textwrap.wrap(paragraph, 80, initial_indent="  ", subsequent_indent="  ")
    return lines + [f"    | {line}" for line in finding.lines]
