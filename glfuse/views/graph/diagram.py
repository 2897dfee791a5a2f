"""What the picture of a plan holds: its cards, its links, and why each link was not fused."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from glfuse.faults.fusion import OUTPUT_FUSED_AWAY
from glfuse.ir.graph import Graph, Node, Origin
from glfuse.ir.kernel import Shader
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Decision, Refusal
from glfuse.views.layers import own_layer_of

_LOST = OUTPUT_FUSED_AWAY.code


class Row(NamedTuple):
    """An operator of the file, as far as it lies in one card."""

    origin: Origin
    part: str = ""  # which of its kernels, if the others are elsewhere
    folded: bool = False  # it left no code of its own


@dataclass(frozen=True, eq=False)
class Card:
    kind: Literal["input", "output", "dispatch", "no_kernel", "cpu"]
    title: str
    reads: tuple[Tensor, ...] = ()
    writes: tuple[Tensor, ...] = ()
    rows: tuple[Row, ...] = ()
    fused_away: tuple[Tensor, ...] = ()  # computed here, and never stored
    shader: Shader | None = None
    dispatch: int | None = None  # its place in the plan
    note: str = ""


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    tensor: Tensor
    why: Refusal | None  # None on the way to an output, where there is nothing to fuse with
    decisions: tuple[int, ...] = ()  # about it, by their place in the trace

    @property
    def is_lost(self) -> bool:
        """It was fused, though its reader needs it stored."""
        return self.why is not None and self.why.reason == _LOST


class FileEntry(NamedTuple):
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


class Diagram:
    """Cards stand in an order in which they could run, apart from those on the CPU."""

    def __init__(self, model: Model | Graph[Shader], plan: Plan, options: PlanOptions) -> None:
        self.plan, self.options = plan, options
        self.operators = file_entries(model)
        whole = model if isinstance(model, Graph) else model.graph
        self.cards = (
            *(Card("input", tensor.name, writes=(tensor,)) for tensor in whole.inputs),
            *_shader_cards(plan),
            *(
                Card("cpu", "on the CPU", *self.operators[origin], (Row(origin),), note=why.message)
                for origin, why in plan.on_cpu.items()
            ),
            *(Card("output", tensor.name, reads=(tensor,)) for tensor in whole.outputs),
        )
        self._holding: dict[Origin, list[int]] = defaultdict(list)
        self._computing: dict[Tensor, list[int]] = defaultdict(list)
        for number, card in enumerate(self.cards):
            for row in card.rows:
                self._holding[row.origin].append(number)
            for tensor in (*card.writes, *card.fused_away) if card.shader else ():
                self._computing[tensor].append(number)
        self.links = tuple(self._links())
        self.lost_links = [link for link in self.links if link.is_lost]

    def in_model(self, tensor: Tensor) -> Tensor:
        return self.plan.counterparts.get(tensor, tensor)

    def layer_of_operator(self, origin: Origin) -> str | None:
        """As the user's framework names it."""
        outputs = self.operators[origin].outputs if origin in self.operators else ()
        return own_layer_of(origin.name, outputs[0].name) if outputs else None

    def layer_of_card(self, card: Card) -> str | None:
        rows = sorted(card.rows, key=lambda row: row.folded)
        layers = (self.layer_of_operator(row.origin) for row in rows)
        return next(filter(None, layers), None)

    def cards_of_operator(self, origin: Origin) -> list[int]:
        return self._holding.get(origin, [])

    def cards_of_node(self, node: Node) -> list[int]:
        """Where a node that some pass saw ended up."""
        return self._computing.get(node.output) or self.cards_of_operator(node.origins[0])

    def operators_at(self, link: Link) -> tuple[Origin | None, Origin | None]:
        """The operators that write and read a link's tensor, if it is one of the file's."""
        tensor = self.in_model(link.tensor)
        writers, readers = (self.cards[end].rows for end in (link.source, link.target))
        return (
            next((r.origin for r in writers if tensor in self.operators[r.origin].outputs), None),
            next((r.origin for r in readers if tensor in self.operators[r.origin].inputs), None),
        )

    def absence_of(self, origin: Origin) -> str:
        """Why an operator is in no card."""
        for decision in self.plan.trace.decisions:
            if decision.applied and any(origin in node.origins for node in decision.nodes):
                return f"{decision.pass_name} removed it: {decision.message}"
        return "its result is a constant or is not needed, so no shader computes it"

    def reasons(self) -> list[tuple[str, int]]:
        """Why links were not fused, the most frequent reason first; lost outputs come last."""
        counts = Counter(link.why.reason for link in self.links if link.why).most_common()
        return sorted(counts, key=lambda entry: entry[0] == _LOST)

    def refusal_reasons(self) -> list[tuple[str, int]]:
        """The same without lost outputs, which were fused all too well."""
        return [(reason, count) for reason, count in self.reasons() if reason != _LOST]

    def _links(self) -> Iterator[Link]:
        writers = {t: number for number, card in enumerate(self.cards) for t in card.writes}
        # Between the caller, the CPU and the GPU, one tensor goes by two identities.
        twins = {self.in_model(t): number for t, number in reversed(writers.items())}
        refusals: dict[Tensor, list[int]] = defaultdict(list)
        for number, decision in enumerate(self.plan.trace.decisions):
            if not decision.applied and len(decision.nodes) > 1:
                for tensor in decision.nodes[0].outputs:
                    refusals[tensor].append(number)
        origins = {t: origin for origin, entry in self.operators.items() for t in entry.outputs}
        for target, card in enumerate(self.cards):
            for tensor in dict.fromkeys(card.reads):
                source = writers.get(tensor, twins.get(self.in_model(tensor)))
                if source is not None:
                    yield self._link(source, target, tensor, refusals[tensor])
                elif tensor in origins and (holders := self.cards_of_operator(origins[tensor])):
                    yield self._lost_link(holders[-1], target, tensor)

    def _lost_link(self, source: int, target: int, tensor: Tensor) -> Link:
        removals = (
            number
            for number, decision in enumerate(self.plan.trace.decisions)
            if decision.applied and self.in_model(decision.nodes[0].output) is self.in_model(tensor)
        )
        why = Refusal(_LOST, f"{tensor.name!r} was fused away, so nothing writes it")
        return Link(source, target, tensor, why, tuple(removals)[-1:])

    def _link(self, source: int, target: int, tensor: Tensor, refusals: list[int]) -> Link:
        decisions = self.plan.trace.decisions
        if self.cards[target].kind == "output":
            return Link(source, target, tensor, None)

        def is_about_target(decision: Decision) -> bool:
            reader = decision.nodes[-1]
            return tensor in reader.inputs and target in self.cards_of_node(reader)

        relevant = [number for number in refusals if is_about_target(decisions[number])]
        # `tuned` decides once for a tensor, and names just one of its readers.
        if not relevant and self.options.fusion != "delegate":
            relevant = refusals
        if not relevant:
            return Link(source, target, tensor, self._unrecorded(source, target, tensor))
        last = decisions[relevant[-1]]
        return Link(source, target, tensor, Refusal(last.reason, last.message), tuple(relevant))

    def _unrecorded(self, source: int, target: int, tensor: Tensor) -> Refusal:
        """The reason for a link that no pass had to decide on."""
        producer, consumer = self.cards[source], self.cards[target]
        for card in (producer, consumer):
            if card.kind == "cpu":
                return Refusal("on_cpu", f"{card.rows[0].origin} runs on the CPU: {card.note}")
        if producer.kind == "input":
            return Refusal("graph_input", f"{tensor.name!r} is an input, and has no producer")
        if self.options.fusion == "none":
            return Refusal("fusion_off", f"{tensor.name!r} is stored, since fusion is off")
        if len(producer.writes) > 1:
            return Refusal(
                "multiple_outputs", f"{producer.shader} has {len(producer.writes)} outputs"
            )
        message = f"no pass considered fusing {producer.shader} with {consumer.shader}"
        return Refusal("not_considered", message)


def file_entries(model: Model | Graph[Shader]) -> dict[Origin, FileEntry]:
    if isinstance(model, Graph):
        return {node.origins[0]: FileEntry(node.inputs, node.outputs) for node in model}
    return {
        operator.origin: FileEntry(tuple(filter(None, operator.inputs)), operator.outputs)
        for operator in model.file_operators
    }


def _shader_cards(plan: Plan) -> Iterator[Card]:
    unfused = next(stage.nodes for stage in plan.trace.stages if stage.name == "kernels")
    places = {tensor: place for place, node in enumerate(unfused) for tensor in node.outputs}
    kernel_counts = Counter(node.origins[0] for node in unfused)
    numbers = {dispatch.shader: number for number, dispatch in enumerate(plan.dispatches)}
    for shader in plan.graph:
        members = [unfused[place] for place in _member_places(shader, unfused, places)] or [shader]
        number = numbers.get(shader)
        yield Card(
            "no_kernel" if number is None else "dispatch",
            "no kernel" if number is None else f"dispatch {number}",
            shader.inputs,
            shader.outputs,
            _rows(shader, members, kernel_counts),
            tuple(t for member in members for t in member.outputs if t not in shader.outputs),
            shader,
            number,
            "the delegate has no kernel for this" if number is None else "",
        )


def _member_places(
    shader: Shader, unfused: tuple[Node, ...], places: dict[Tensor, int]
) -> list[int]:
    """The unfused nodes that lie between a shader's inputs and its outputs."""
    found: set[int] = set()
    pending, origins, inputs = list(shader.outputs), set(shader.origins), set(shader.inputs)
    while pending:
        place = places.get(pending.pop())
        if place is not None and place not in found and unfused[place].origins[0] in origins:
            found.add(place)
            pending += (tensor for tensor in unfused[place].inputs if tensor not in inputs)
    return sorted(found)


def _rows(shader: Shader, members: list[Node], kernel_counts: Counter[Origin]) -> tuple[Row, ...]:
    labels: dict[Origin, list[str]] = defaultdict(list)
    for member in members:
        labels[member.origins[0]].append(member.label)

    def row(origin: Origin) -> Row:
        here = labels[origin]
        part = "+".join(here) if len(here) < kernel_counts[origin] else ""
        return Row(origin, part, folded=not here)

    return tuple(map(row, sorted(shader.origins)))
