"""The record of a compilation, from which every view of it is drawn."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from glfuse.base.choices import GL_ENGINE
from glfuse.ir.fault import Effect, Fault, Hazard, fault_switch
from glfuse.ir.graph import Graph, N, Node, Origin, joined_origins
from glfuse.ir.tensor import Tensor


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
    engine: str = GL_ENGINE  # whose passes it records
    # Where a fault of a pass that engines share shows otherwise on this one.
    effects: Mapping[Fault, Effect] = field(default_factory=dict)
    has_patterns: bool = False  # its hazards are tested by running their operators alone
    decisions: list[Decision] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    rare_hazards: list[Hazard] = field(default_factory=list)  # count only where they struck
    lost_outputs: set[Tensor] = field(default_factory=set)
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

    def record(self, hazard: Hazard, *nodes: Node) -> None:
        """Keep a hazard, if this engine has its fault. `nodes` show it on their own."""
        if self.engine not in hazard.fault.engines:
            return
        pattern = sorted(joined_origins(*nodes)) if self.has_patterns else []
        hazards = self.rare_hazards if hazard.fault.is_rare else self.hazards
        hazards.append(replace(hazard, engine=self.engine, pattern=tuple(pattern)))

    def hazard(
        self, fault: Fault, node: Node, message: str, effect: Effect = Effect.WRONG_NUMBERS
    ) -> bool:
        """Record a hazard, and say whether to emulate it. If not, the caller does it right."""
        if is_emulated := self.emulates(fault, node):
            effect = self.effects.get(fault, effect)
            self.record(Hazard(fault, node.origins[0], node.output, message, effect), node)
        return is_emulated

    def hazard_of_decision(
        self,
        fault: Fault,
        node: Node,
        message: str,
        effect: Effect = Effect.WRONG_NUMBERS,
        *,
        origin: Origin | None = None,
        readers: tuple[Origin, ...] = (),
        needs: Iterable[Node] = (),
    ) -> None:
        """A hazard at `node` that the latest decision brings about.

        It lies at the node's main operator, or at `origin`. To show, it takes the nodes of the
        decision, and those that it `needs` besides.
        """
        decision, origin = self.decisions[-1], origin or node.origins[0]
        effect = self.effects.get(fault, effect)
        hazard = Hazard(
            fault, origin, node.output, message, effect, decision.switch, readers=readers
        )
        self.record(hazard, *decision.nodes, *needs)

    def finish_stage(self, name: str, graph: Graph[N]) -> None:
        self.stages.append(Stage(name, tuple(graph), len(self.decisions)))

    def stage_before(self, name: str) -> Stage:
        return next(before for before, after in pairwise(self.stages) if after.name == name)

    def verify(self, name: str, graph: Graph[N]) -> None:
        lost = (Effect.UNWRITTEN_OUTPUT, Effect.NO_START)
        unwritten = {hazard.tensor for hazard in self.hazards if hazard.effect in lost}
        graph.verify(name, unwritten | self.lost_outputs)


def format_size(size: tuple[int, ...] | None) -> str:
    return "unset" if size is None else "x".join(map(str, size))
