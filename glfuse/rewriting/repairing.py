"""Applies the rules that cure faults, each at the site of a hazard. All else stays as it is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from glfuse.base.errors import InputError
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.module.assembling import Assembled, assemble
from glfuse.module.module import Module
from glfuse.module.operators import Stored
from glfuse.module.source import Source
from glfuse.rewriting.export.selection import selected
from glfuse.rewriting.forms import Form, form_by
from glfuse.rewriting.legality import Legality
from glfuse.rewriting.lowering import Goal
from glfuse.rewriting.nodes import alive, ends_of, readers_of
from glfuse.rewriting.rewriter import Rewriter
from glfuse.rewriting.rule import Rule, Surroundings, Unlowerable
from glfuse.rewriting.rules import rules_to_try
from glfuse.rewriting.stages import lowered

_ANY_OPERATORS = Goal(())


class Offer(NamedTuple):
    site: Origin
    form: Form

    @property
    def touched(self) -> set[int]:
        return {origin.position for origin in (self.site, *self.form.elsewhere)}


class Repairs:
    """Offers that touch no operator in common can be taken together."""

    def __init__(
        self,
        module: Module,
        model: Model,
        samples: Sequence[Sequence[Array]] = (),
        goal: Goal = _ANY_OPERATORS,
    ) -> None:
        self._source, graph = Source(module, model), model.graph
        self._legality = Legality(self._source, goal.targets, goal.options)
        self._stored = {
            operator.origin: Stored(operator, has_effect=self._source.has_effect(operator))
            for operator in model.file_operators
        }
        producers = {tensor: node for node in graph for tensor in node.outputs}
        self._around = Surroundings(
            producers, readers_of(graph), set(graph.outputs), model=model, samples=samples
        )

    def offers(self, hazard: Hazard, site: Origin) -> Iterator[Offer]:
        """From the cheapest form on."""
        stored, around = self._stored.get(site), replace(self._around, hazard=hazard)
        for rule in rules_to_try(hazard.fault) if stored and stored.operator.parts else ():
            assert stored
            if form := form_by(rule, stored.node(), around):
                yield Offer(site, self._legalized(form, stored))

    def replaced_by(self, rule: Rule, site: Origin) -> list[Operator]:
        """The nodes that its form would leave without a reader, from the last on."""
        stored, around = self._stored[site], self._around
        if not stored.operator.parts or (form := form_by(rule, stored.node(), around)) is None:
            return []
        kept = {*around.outputs, *(x for node in form.nodes for x in node.inputs)}
        replaced = list(reversed(stored.operator.parts))
        for node in replaced:  # it grows
            for x in node.inputs:
                source = around.producers.get(x)
                is_unread = x not in kept and all(r in replaced for r in around.readers[x])
                if source and is_unread and source not in replaced:
                    replaced.append(source)
        return replaced

    def _legalized(self, form: Form, stored: Stored) -> Form:
        """If the targets took the old operator, any new ones that they lack are lowered."""
        legality = self._legality
        new = [node for node in form.nodes if not isinstance(node.op, Stored)]
        if all(map(legality.takes, new)) or form.elsewhere or not legality.takes(stored.node()):
            return form
        rewriter = Rewriter(stored.operator.outputs, legality)
        try:
            nodes = lowered(form.nodes, rewriter)
        except (Unlowerable, InputError):
            return form
        if not all(map(legality.takes, nodes)):
            return form
        condition = form.condition or next(iter(rewriter.conditions.values()), None)
        return form._replace(nodes=nodes, condition=condition)

    def with_offers(self, offers: Sequence[Offer]) -> Assembled:
        forms = {origin: [stored.node()] for origin, stored in self._stored.items()}
        old = [node for (node,) in forms.values()]
        for offer in offers:
            forms |= {offer.site: offer.form.nodes, **offer.form.elsewhere}
        ends = ends_of(old, self._around.outputs)
        nodes = alive([node for form in forms.values() for node in form], ends)
        return assemble(self._source, selected(nodes, ends, {}))
