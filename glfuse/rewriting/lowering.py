"""Gives the operators that a target refuses a form that all the targets run."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glfuse.base.progress import Progress, silent
from glfuse.ir import ops
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import BOOL, Tensor
from glfuse.module.assembling import assemble
from glfuse.module.module import Module
from glfuse.module.operators import Stored
from glfuse.module.source import Source
from glfuse.rewriting.export.comparisons import with_single_readers
from glfuse.rewriting.export.declining import declined, reason_for_cpu
from glfuse.rewriting.export.ordering import heads_first, with_unpackers
from glfuse.rewriting.export.outputs import with_outputs_apart
from glfuse.rewriting.export.selection import selected
from glfuse.rewriting.legality import Legality, would_stop
from glfuse.rewriting.nodes import alive
from glfuse.rewriting.placement import Placement
from glfuse.rewriting.rewriter import Rewriter
from glfuse.rewriting.stages import lowered
from glfuse.targets.target import Target

_INLINED = {
    "WHILE": "unrolled the loop",
    "IF": "computed each branch that can be taken, and selected",
    "STABLEHLO_COMPOSITE": "put its decomposition in its place",
}


@dataclass(frozen=True)
class Goal:
    targets: Sequence[Target]  # whatever one of these refuses is rewritten
    bystanders: Sequence[Target] = ()  # these too must run the new forms
    options: PlanOptions = PlanOptions("delegate")  # noqa: RUF009
    simplified: Collection[Origin] = ()  # operators that are opened to the rules in any case


class Rewritten(NamedTuple):
    origin: Origin
    description: str
    condition: str | None = None


@dataclass(frozen=True)
class Lowered:
    module: Module
    positions: Sequence[int]  # for each operator, the old one that it stems from
    rewrites: Sequence[Rewritten]
    left: Mapping[int, str]  # the old operators that stay on the CPU, and why


def lower(
    module: Module,
    model: Model,
    goal: Goal,
    barred: Mapping[Origin, str] | None = None,
    progress: Progress = silent,
) -> Lowered:
    """With no rewrites, the module is the old one. The `barred` stay, each for its reason."""
    plans = (target.plan(model, goal.options) for target in goal.targets)
    hazards = (hazard for plan in plans for hazard in plan.trace.hazards)
    blockers = [hazard for hazard in hazards if hazard.fault.is_blocker]
    source, unchanged = Source(module, model), range(len(model.file_operators))
    if not (blockers or goal.simplified) or source.unsized:
        reason = f"the size of what {source.unsized} gives is not known in advance"
        left = {hazard.origin.position: f"{reason}; try --cut-at before it" for hazard in blockers}
        return Lowered(module, unchanged, (), left)
    blocked = {*goal.simplified, *(hazard.origin for hazard in blockers)}
    fatal = {hazard.origin for hazard in blockers if would_stop(hazard)}
    legality = Legality(source, goal.targets, goal.options)
    for operator in model.file_operators:  # a plan names only the first that has a batch
        if _may_have_batch(operator) and not legality.takes(Stored(operator).node()):
            blocked.add(operator.origin)
    if goal.bystanders:
        legality = Legality(source, (*goal.targets, *goal.bystanders), goal.options)
    if not legality.abilities.booleans:
        blocked |= _readers_of_masks(model, blocked)
    rewriter = Rewriter(set(model.graph.outputs), legality)
    placement = Placement(source, rewriter, blocked, barred or {}, progress)
    rewriter.untouched = placement.untouched
    nodes = placement.restored(lowered(placement.nodes, rewriter), fatal)
    nodes = with_outputs_apart(nodes, model.graph, legality)
    if legality.abilities.comparisons and not legality.abilities.booleans:
        nodes = alive(with_single_readers(nodes, rewriter.outputs), rewriter.outputs)
    nodes = declined(nodes, placement.left, fatal, legality)
    nodes = alive(selected(nodes, rewriter.outputs, _weight_scales(model)), rewriter.outputs)
    on_cpu = {node for node in nodes if _is_on_cpu(node, placement, legality)}
    left = {
        node.origins[0].position: placement.left.get(node.origins[0]) or reason_for_cpu(node)
        for node in reversed(nodes)  # the first of an operator's nodes is why the others are there
        if node in on_cpu
    }
    nodes = with_unpackers(heads_first(nodes, on_cpu), placement.unpackers)
    if rewrites := _rewrites(model, nodes, blocked, on_cpu, rewriter):
        return Lowered(*assemble(source, nodes), rewrites, left)
    return Lowered(module, unchanged, (), left)


def _readers_of_masks(model: Model, blocked: Collection[Origin]) -> set[Origin]:
    """The booleans of a blocked operator become a mask, and so do all that are made of them."""
    masks: set[Tensor] = set()
    readers = set()
    for operator in model.file_operators:
        if not masks.isdisjoint(operator.inputs):
            readers.add(operator.origin)
        if operator.origin in blocked or operator.origin in readers:
            masks.update(x for x in operator.outputs if x.dtype == BOOL and x.data is None)
    return readers


def _may_have_batch(operator: FileOperator) -> bool:
    tensors = (x for x in (*operator.inputs, *operator.outputs) if x and x.data is None)
    return bool(operator.parts) and any(x.shape[:1] != (1,) for x in tensors)


def _is_on_cpu(node: Operator, placement: Placement, legality: Legality) -> bool:
    if isinstance(node.op, Stored):
        return node.origins[0] in placement.left
    return not legality.takes(node)


def _weight_scales(model: Model) -> dict[Origin, Array]:
    return {
        operator.origin: weights.scales
        for operator in model.file_operators
        for weights in operator.inputs[1:2]
        if weights and weights.scales is not None
    }


def _rewrites(
    model: Model,
    nodes: Sequence[Operator],
    blocked: Collection[Origin],
    on_cpu: Collection[Operator],
    rewriter: Rewriter,
) -> list[Rewritten]:
    """What became of each operator that blocked the model."""
    successors = defaultdict(list)
    for node in nodes:
        successors[node.origins[0]].append(node)
    rewrites = []
    for operator in model.file_operators:
        origin, new = operator.origin, successors[operator.origin]
        kept = new[0].op if len(new) == 1 and isinstance(new[0].op, Stored) else None
        if origin not in blocked or (
            kept and kept.operator is operator and not kept.hides_subgraphs
        ):
            continue
        said = _main_rule(operator, rewriter.applied[origin])
        if kept and kept.hides_subgraphs:
            description = "named its subgraphs so that no delegate is offered them"
        elif not operator.parts:
            description = "stored its result as a constant"
        elif not new:
            description = said or "dropped it, as nothing needs it any more"
        elif all(node in on_cpu for node in new):
            description = "gave it a form that the delegate leaves to the CPU"
        else:
            description = _INLINED.get(origin.name) or said or "wrote it as the GPU takes it"
        rewrites.append(Rewritten(origin, description, rewriter.conditions.get(origin)))
    return rewrites


def _main_rule(operator: FileOperator, applied: Mapping[str, str]) -> str | None:
    """The first rule that met the operator or its main part, and not a helper or a later step."""
    parts = sorted(
        operator.parts, key=lambda part: isinstance(part.op, ops.Reshape | ops.Transpose)
    )
    labels = Stored(operator).label, *(part.label for part in parts[:1])
    return next(filter(None, map(applied.get, labels)), None)
