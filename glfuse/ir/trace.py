"""The record of a compilation, from which every view of it is drawn."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from glfuse.ir.fault import Effect, Fault, Hazard, fault_switch
from glfuse.ir.graph import Graph, N, Node, Origin


class Refusal(NamedTuple):
    reason: str  # a stable code
    message: str


SWITCHED_OFF = Refusal("switched_off", "this decision was switched off")


@dataclass(frozen=True)
class Decision:
    pass_name: str
    applied: bool
    reason: str
    message: str
    nodes: tuple[Node, ...]  # as they were before, the producer first
    renaming: tuple[tuple[str, str], ...] = ()  # in the producer's code
    # Makes the node as this merge leaves it, where a pass builds one only after several.
    draft: Callable[[], Node] | None = field(default=None, compare=False)
    hazards: tuple[Hazard, ...] = ()  # that it leads to, though they name no switch

    @property
    def switch(self) -> str:
        """The name by which this decision can be switched off."""
        return f"{self.pass_name}:{self.nodes[0].last_origin.position}"


class Stage(NamedTuple):
    """The graph as a pass left it."""

    name: str
    nodes: tuple[Node, ...]
    decisions: int  # how many had been made by then


@dataclass
class Trace:
    switched_off: frozenset[str] = frozenset()  # passes, or single decisions: `inline:12`
    decisions: list[Decision] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)

    def allows(self, pass_name: str, node: Node) -> bool:
        if not self.switched_off:
            return True
        return self.switched_off.isdisjoint((pass_name, f"{pass_name}:{node.last_origin.position}"))

    def decide(self, pass_name: str, verdict: Refusal | str, *nodes: Node) -> bool:
        """Record a refusal, or the sentence that describes a rewrite; say whether to rewrite."""
        if isinstance(verdict, str) and not self.allows(pass_name, nodes[0]):
            verdict = SWITCHED_OFF
        if isinstance(verdict, Refusal):
            self.decisions.append(Decision(pass_name, False, *verdict, nodes))
        else:
            self.decisions.append(Decision(pass_name, True, "applied", verdict, nodes))
        return self.decisions[-1].applied

    def amend(self, number: int = -1, **details: Any) -> None:
        """Add to a decision what is known only once it has been carried out."""
        self.decisions[number] = replace(self.decisions[number], **details)

    def emulates(self, fault: Fault, node: Node) -> bool:
        """False where a check has undone a fault, to see whether an error goes with it."""
        return self.switched_off.isdisjoint((fault.code, fault_switch(fault, node.origins[0])))

    def hazard(
        self, fault: Fault, node: Node, message: str, effect: Effect = Effect.WRONG_NUMBERS
    ) -> bool:
        """Record a hazard, and say whether to emulate it. If not, the caller does it right."""
        if is_emulated := self.emulates(fault, node):
            self.hazards.append(Hazard(fault, node.origins[0], node.output, message, effect))
        return is_emulated

    def hazard_of_decision(
        self,
        fault: Fault,
        node: Node,
        message: str,
        effect: Effect,
        readers: tuple[Origin, ...] = (),
    ) -> None:
        """A hazard at `node` that the latest decision brings about."""
        switch = self.decisions[-1].switch
        self.hazards.append(
            Hazard(fault, node.last_origin, node.output, message, effect, switch, readers=readers)
        )

    def finish_stage(self, name: str, graph: Graph[N]) -> None:
        self.stages.append(Stage(name, tuple(graph), len(self.decisions)))

    def stage_before(self, name: str) -> Stage:
        return next(before for before, after in pairwise(self.stages) if after.name == name)

    def verify(self, name: str, graph: Graph[N]) -> None:
        lost = (Effect.UNWRITTEN_OUTPUT, Effect.NO_START)
        graph.verify(name, {hazard.tensor for hazard in self.hazards if hazard.effect in lost})


def format_size(size: tuple[int, ...] | None) -> str:
    return "unset" if size is None else "x".join(map(str, size))
