"""Applies rules to a list of nodes until the targets take them all, or no rule applies."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from glfuse.ir import ops
from glfuse.ir.builder import substituted
from glfuse.ir.graph import BrokenGraph, Origin
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.forms import Form, form_by
from glfuse.rewriting.legality import Legality
from glfuse.rewriting.nodes import alive, is_plain_copy, readers_of
from glfuse.rewriting.rule import Role, Rule, Surroundings

_MOST_SWEEPS = 64
_MOST_STEPS_PER_NODE = 100_000  # beyond either, two rules must be undoing each other


@dataclass
class Rewriter:
    outputs: Collection[Tensor]
    legality: Legality
    untouched: Collection[Operator] = frozenset()  # nodes of operators that need no change
    # The first described rule of each operator, for each label among the nodes that it became.
    applied: dict[Origin, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    conditions: dict[Origin, str] = field(default_factory=dict)

    def run(
        self, nodes: Sequence[Operator], rules: Sequence[Rule], later: Sequence[Rule] = ()
    ) -> list[Operator]:
        """A node that one of the `later` rules fits is kept for it."""
        nodes = alive(nodes, self.outputs)
        for _ in range(_MOST_SWEEPS):
            swept = alive(self._sweep(nodes, rules, later), self.outputs)
            if swept == nodes:
                return swept
            nodes = swept
        raise BrokenGraph("lowering does not come to an end")

    def _sweep(
        self, nodes: Sequence[Operator], rules: Sequence[Rule], later: Sequence[Rule]
    ) -> list[Operator]:
        """Front to back. What replaces a node is looked at next, before the node's readers."""
        producers: dict[Tensor, Operator] = {}
        readers = readers_of(nodes)  # they stay as they were when the sweep began
        around = Surroundings(producers, readers, self.outputs, self.legality.abilities)
        aliases: dict[Tensor, Tensor] = {}
        computed: dict[Hashable, Tensor] = {}
        done: list[Operator] = []
        pending = list(reversed(nodes))
        for _ in range(_MOST_STEPS_PER_NODE * (len(nodes) + 1)):
            if not pending:
                return done
            node = pending.pop()
            if not aliases.keys().isdisjoint(node.inputs):
                node = substituted(node, aliases)
            is_open = not self._is_settled(node, around)
            same = _equal_tensor(node, computed) if is_open else None
            if same and node.output not in self.outputs:
                aliases[node.output] = same
                readers[same] += readers[node.output]
            elif is_open and (form := self._first_form(node, rules, later, around)):
                self.note(node, form)
                pending += reversed(form.nodes)
            else:
                producers.update(dict.fromkeys(node.outputs, node))
                if key := _computation(node):
                    computed.setdefault(key, node.output)
                done.append(node)
        raise BrokenGraph("lowering does not come to an end")

    def _is_settled(self, node: Operator, around: Surroundings) -> bool:
        """Whether it is as in the file, and so is all that it reads, also through a reshape."""
        if isinstance(node.op, Stored) or node not in self.untouched:
            return isinstance(node.op, Stored)
        sources = (around.producers[x] for x in node.inputs if x in around.producers)
        return all(
            self._is_settled(source, around)
            if isinstance(source.op, ops.Reshape | Stored)
            else source in self.untouched
            for source in sources
        )

    def _first_form(
        self, node: Operator, rules: Sequence[Rule], later: Sequence[Rule], around: Surroundings
    ) -> Form | None:
        for rule in rules:
            if (form := self.form(rule, node, around)) is None:
                continue
            is_needed = rule.role is not Role.SIMPLIFIES
            if is_needed and any(self.form(other, node, around) for other in later):
                return None
            return form
        return None

    def form(self, rule: Rule, node: Operator, around: Surroundings) -> Form | None:
        """What the rule offers, if the targets have a use for it."""
        if not isinstance(node.op, (rule.kind, Stored)):
            return None
        is_legal = self.legality.is_legal
        is_needed = rule.role is Role.SIMPLIFIES or not (node in self.untouched or is_legal(node))
        if not is_needed or (form := form_by(rule, node, around)) is None:
            return None
        alike = [new for new in form.nodes if type(new.op) is type(node.op)]
        if rule.role is Role.KEEPS_OPERATOR:
            return form if alike and all(map(is_legal, alike)) else None
        if rule.role is Role.SIMPLIFIES and isinstance(node.op, ops.Transpose):
            # Two transposes that a target takes may merge into one of too many axes.
            return form if all(map(is_legal, alike)) or not is_legal(node) else None
        return form

    def note(self, node: Operator, form: Form) -> None:
        if form.description:
            self.applied[node.origins[0]].setdefault(node.label, form.description)
        if form.condition:
            self.conditions[node.origins[0]] = form.condition


def _equal_tensor(node: Operator, computed: dict[Hashable, Tensor]) -> Tensor | None:
    return node.inputs[0] if is_plain_copy(node) else computed.get(_computation(node))


def _computation(node: Operator) -> Hashable:
    """Equal for nodes that compute the same; None for those that are not compared."""
    if not isinstance(
        node.op, ops.Elementwise | ops.Reshape | ops.Transpose | ops.Tile | ops.Slice
    ):
        return None
    operands = (t.data.item() if t.data is not None and not t.rank else t for t in node.inputs)
    attributes, result = repr(vars(node.op)), node.output
    return node.label, attributes, *operands, result.shape, result.dtype, result.quantization
