"""Collects findings and warnings over several samples."""

from dataclasses import replace
from typing import NamedTuple

from glfuse.checking.blockers import blocking_of
from glfuse.checking.report import Finding
from glfuse.ir.fault import Fault, Hazard
from glfuse.ir.graph import Graph, N, Origin
from glfuse.ir.tensor import Tensor

Excuses = dict[Tensor, Fault]  # for results that differ only for a reason that is no finding


class _Entry(NamedTuple):
    hazard: Hazard
    lines: tuple[str, ...]
    strikes: bool


class Findings:
    """A fault counts once for each operator: as a finding if it ever struck, else as a warning."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, int], _Entry] = {}

    def add(self, hazard: Hazard, strikes: bool, lines: tuple[str, ...] = ()) -> None:
        key = hazard.code, hazard.origin.position
        known = self._entries.get(key)
        if known is None or (strikes, bool(lines)) > (known.strikes, bool(known.lines)):
            self._entries[key] = _Entry(hazard, lines, strikes)

    def adopt(self, other: "Findings", prefix: str, striking: Fault | None = None) -> None:
        """What another run found and this one has not. Only `striking` stays a finding."""
        for key, (hazard, lines, strikes) in other._entries.items():
            known = self._entries.get(key)
            if known is None or (strikes and not known.strikes):
                renamed = replace(hazard, message=f"{prefix}, {hazard.message}")
                self._entries[key] = _Entry(renamed, lines, strikes and hazard.fault is striking)

    @property
    def hazards(self) -> list[Hazard]:
        return [entry.hazard for entry in self._entries.values()]

    @property
    def striking(self) -> list[Hazard]:
        return [entry.hazard for entry in self._entries.values() if entry.strikes]

    def listed(self, strikes: bool) -> tuple[Finding, ...]:
        entries = (entry for entry in self._entries.values() if entry.strikes == strikes)
        found = (finding_of(entry.hazard, entry.lines) for entry in entries)
        return tuple(sorted(found, key=lambda finding: finding.operator))


def finding_of(hazard: Hazard, lines: tuple[str, ...] = ()) -> Finding:
    fault, blocks = hazard.fault, blocking_of(hazard)
    offer = "; `glfuse fix` tries that" if fault.repair_for(hazard.origin.name) else ""
    if fault.is_lowered:
        offer = "; `glfuse fix` rewrites the model, or says why it cannot"
    return Finding(
        code=fault.code,
        operator=hazard.origin.position,
        tensor=hazard.tensor.name,
        message=hazard.message,
        remedy=f"{fault.remedy}{offer}.",
        predicted=hazard.is_predicted,
        decision=hazard.switch,
        lines=lines,
        pattern=tuple(origin.position for origin in hazard.pattern),
        operator_name=hazard.origin.name,
        blocks=blocks,
        reason=(hazard.reason or fault.summary) if blocks else "",
    )


def hazard_at(graph: Graph[N], tensor: Tensor, fault: Fault, message: str) -> Hazard:
    """At the operator that writes a tensor; at the first, if none does."""
    key = graph.producer(tensor)
    node = next(iter(graph), None) if key is None else graph[key]
    return Hazard(fault, node.origins[0] if node else Origin(0, "model"), tensor, message)
