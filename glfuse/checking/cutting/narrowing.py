"""From many operators that show a symptom to the few that show it on their own."""

import math
from bisect import bisect_left
from collections.abc import Collection

import networkx as nx

from glfuse.checking.cutting.probe import Probe, Symptom, Window
from glfuse.ir.model import FileOperator

_MOST_ATTEMPTS = 3
_MOST_THINNED = 5  # a longer window keeps any operator that it could do without


def narrow(probe: Probe, scope: Window, present: Window, symptom: Symptom) -> Window | None:
    """`scope` shows the symptom. The window that is returned shows it among its neighbours too.

    Cutting changes fusion, so a window that is right among its neighbours is passed over.
    """
    start = 0
    for _ in range(_MOST_ATTEMPTS):
        end = shortest_prefix(probe, scope, start, symptom)
        window = _nearest_that_suffice(probe, scope[:end], symptom)
        around = with_neighbours(window, present)
        if probe.trial(around).symptom is not Symptom.NONE:
            return window
        start = 1 + max(place for place, operator in enumerate(scope) if operator in around)
        if start == len(scope):
            break
    return None


def shortest_prefix(probe: Probe, scope: Window, start: int, symptom: Symptom) -> int:
    def shows(end: int) -> bool:
        shown = probe.trial(scope[:end]).symptom
        if shown not in (symptom, Symptom.NONE):  # no evidence; the next cut may run
            shown = probe.trial(scope[: end + 1]).symptom
        return shown is symptom

    end = bisect_left(range(len(scope)), True, lo=start + 1, key=shows)
    return end if probe.trial(scope[:end]).symptom is symptom else end + 1


def _nearest_that_suffice(probe: Probe, prefix: Window, symptom: Symptom) -> Window:
    """The last operator is needed. Ever more of those nearest to it are added."""
    nearest = _by_distance(prefix)

    def shows(count: int) -> bool:
        return probe.trial(nearest[:count]).symptom is symptom

    count = 1
    while count < len(nearest) and not shows(count):
        count *= 2
    count = bisect_left(range(min(count, len(nearest))), True, lo=count // 2 + 1, key=shows)
    window = nearest[:count]
    for operator in window[1:-1] if count <= _MOST_THINNED else ():
        if (
            probe.trial(rest := [other for other in window if other is not operator]).symptom
            is symptom
        ):
            window = rest
    return sorted(window, key=lambda operator: operator.origin)


def _by_distance(operators: Window) -> list[FileOperator]:
    """From the last one; at the same distance, the later comes first."""
    steps = nx.single_source_shortest_path_length(_links(operators), operators[-1])
    return sorted(
        operators, key=lambda operator: (steps.get(operator, math.inf), -operator.origin.position)
    )


def _links(operators: Window) -> "nx.Graph[object]":
    links: nx.Graph[object] = nx.Graph()
    for operator in operators:
        tensors = (t for t in (*operator.inputs, *operator.outputs) if t and t.data is None)
        links.add_edges_from((operator, tensor) for tensor in tensors)
    return links


def with_neighbours(window: Collection[FileOperator], present: Window) -> list[FileOperator]:
    """With the operators that write what it reads, and those that read what it writes."""
    read = {tensor for operator in window for tensor in operator.inputs}
    written = {tensor for operator in window for tensor in operator.outputs}
    return [
        operator
        for operator in present
        if operator in window
        or not read.isdisjoint(operator.outputs)
        or not written.isdisjoint(operator.inputs)
    ]
