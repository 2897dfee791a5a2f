"""Collects findings and warnings over several samples."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from glfuse.checking.blockers import blocking_of
from glfuse.checking.report import Finding
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.graph import NO_OPERATOR, Graph, N, Origin
from glfuse.ir.model import AnyModel, graph_of
from glfuse.ir.tensor import Tensor
from glfuse.rewriting.rules import has_repair

_Key = tuple[str, int]  # a fault's code, and an operator's position


class _Entry(NamedTuple):
    hazard: Hazard
    lines: tuple[str, ...]
    strikes: bool
    precision: str | None = None  # set if it shows in only one of two

    @property
    def weight(self) -> tuple[bool, ...]:
        return self.strikes, self.precision is None, bool(self.lines)


class Findings:
    """A fault counts once for each operator: as a finding if it ever struck, else as a warning."""

    def __init__(self) -> None:
        self._entries: dict[_Key, _Entry] = {}

    def add(self, hazard: Hazard, strikes: bool, lines: tuple[str, ...] = ()) -> None:
        key = hazard.code, hazard.origin.position
        known = self._entries.get(key)
        entry = _Entry(hazard, lines, strikes)
        if known is None or entry.weight > known.weight:
            self._entries[key] = entry

    def adopt_unfused(self, other: "Findings") -> None:
        """What only the run without fusion shows is a warning, unless nothing explains it."""
        for key, entry in self._news_of(other, "without fusion"):
            is_unexplained = entry.hazard.fault is MISMATCH
            self._entries[key] = entry._replace(strikes=entry.strikes and is_unexplained)

    def adopt_fp16(self, other: "Findings") -> None:
        for key, entry in self._news_of(other, "in fp16"):
            self._entries[key] = entry._replace(precision="fp16")

    def confine_failures_to_fp32(self, strikes: bool) -> None:
        """Once the engine has run the model in fp16. They strike only if fp32 was asked for."""
        for key, entry in self._entries.items():
            if entry.strikes and entry.hazard.effect is Effect.FAILED:
                self._entries[key] = entry._replace(strikes=strikes, precision="fp32")

    def _news_of(self, other: "Findings", prefix: str) -> Iterator[tuple[_Key, _Entry]]:
        for key, entry in other._entries.items():
            known = self._entries.get(key)
            if known is None or (entry.strikes and not known.strikes):
                hazard = replace(entry.hazard, message=f"{prefix}, {entry.hazard.message}")
                yield key, entry._replace(hazard=hazard)

    @property
    def hazards(self) -> list[Hazard]:
        return [entry.hazard for entry in self._entries.values()]

    @property
    def striking(self) -> list[Hazard]:
        return [entry.hazard for entry in self._entries.values() if entry.strikes]

    def listed(self, strikes: bool) -> tuple[Finding, ...]:
        entries = (entry for entry in self._entries.values() if entry.strikes == strikes)
        return tuple(
            replace(finding_of(entry.hazard, entry.lines), precision=entry.precision)
            for entry in sorted(entries, key=lambda entry: entry.hazard.origin.position)
        )


def finding_of(hazard: Hazard, lines: tuple[str, ...] = ()) -> Finding:
    fault, blocks = hazard.fault, blocking_of(hazard)
    offer = "; `glfuse fix` tries that" if has_repair(fault) else ""
    if fault.is_blocker:
        offer = "; `glfuse fix` rewrites the model, or says why it cannot"
    return Finding(
        code=fault.code,
        operator=None if hazard.origin == NO_OPERATOR else hazard.origin.position,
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
        is_worst_case=hazard.effect is Effect.WORST_CASE,
    )


def hazard_at(graph: Graph[N], tensor: Tensor, fault: Fault, message: str) -> Hazard:
    """At the operator that writes a tensor; at the first, if none does."""
    key = graph.producer(tensor)
    node = next(iter(graph), None) if key is None else graph[key]
    return Hazard(fault, node.origins[0] if node else Origin(0, "model"), tensor, message)


def hazard_of_engine(model: AnyModel, fault: Fault, message: str) -> Hazard:
    """For trouble that no operator was shown to cause."""
    return Hazard(fault, NO_OPERATOR, graph_of(model).outputs[0], message)
