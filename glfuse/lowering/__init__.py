"""Rewrites a whole model with the operators that both GPU engines run."""

from dataclasses import dataclass
from typing import NamedTuple

from glfuse.base.progress import Progress, silent
from glfuse.faults.operators import BATCH_IGNORED
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.importers import ModelFile
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.lowering import rules
from glfuse.lowering.export.declining import declined, is_for_cpu, reason_for_cpu
from glfuse.lowering.export.ordering import heads_first
from glfuse.lowering.export.outputs import with_outputs_apart
from glfuse.lowering.export.selection import Selector
from glfuse.lowering.export.source import Source
from glfuse.lowering.export.writing import Writer
from glfuse.lowering.file_ops import Original
from glfuse.lowering.placement import place
from glfuse.lowering.rewriting import Rewriter
from glfuse.module.module import Module
from glfuse.targets.gl.passes import plan_delegate

_INLINED = {
    "WHILE": "unrolled the loop",
    "IF": "computed each branch that can be taken, and selected (finite values only)",
    "STABLEHLO_COMPOSITE": "put its decomposition in its place",
}


class Rewrite(NamedTuple):
    operator: int  # in the user's file
    name: str
    description: str


@dataclass(frozen=True)
class Lowered:
    module: Module
    positions: tuple[int, ...]  # for each operator, the one in the user's file that it stems from
    rewrites: tuple[Rewrite, ...]
    left: dict[int, str]  # the user's operators that stay on the CPU, and why


def lower(file: ModelFile, model: Model, progress: Progress = silent) -> Lowered | None:
    """None if nothing blocks the model. With no rewrites, its content is the file's own."""
    hazards = plan_delegate(model, PlanOptions("delegate")).trace.hazards
    blockers = [hazard for hazard in hazards if hazard.fault in (UNSUPPORTED, BATCH_IGNORED)]
    if not blockers:
        return None
    blocked = {hazard.origin for hazard in blockers}
    fatal = {hazard.origin for hazard in blockers if _would_stop(hazard)}
    source, rewriter = Source(file, model), Rewriter(set(model.graph.outputs))
    if unsized := source.first_of_unknown_size():
        reason = f"the size of what {unsized} gives is not known in advance; try --cut-at before it"
        return _unchanged(file, model, {origin.position: reason for origin in sorted(blocked)})
    placement = place(source, blocked, progress)
    nodes = with_outputs_apart(rules.lowered(placement.nodes, rewriter), model.graph)
    nodes = Selector(declined(nodes, fatal), rewriter.outputs, _weight_scales(model)).selected()
    nodes = heads_first(rewriter.alive(nodes))
    rewrites = _rewrites(model, nodes, blocked, _own_rules(model, rewriter))
    left = {
        node.origins[0].position: placement.left.get(node.origins[0], reason_for_cpu(node))
        for node in reversed(nodes)  # the first of an operator's nodes is why the others are there
        if is_for_cpu(node)
    }
    if not rewrites:
        return _unchanged(file, model, left)
    return Lowered(*Writer(source).write(nodes), rewrites, left)


def _would_stop(hazard: Hazard) -> bool:
    return hazard.would_stop or hazard.effect is not Effect.LEFT_TO_CPU


def _unchanged(file: ModelFile, model: Model, left: dict[int, str]) -> Lowered:
    return Lowered(file.module, tuple(range(len(model.file_operators))), (), left)


def _weight_scales(model: Model) -> dict[Origin, Array]:
    return {
        operator.origin: weights.scales
        for operator in model.file_operators
        for weights in operator.inputs[1:2]
        if weights and weights.scales is not None
    }


def _own_rules(model: Model, rewriter: Rewriter) -> dict[Origin, str]:
    """The first rule that met each operator's main part, and not a helper or a later step."""
    found = {}
    for operator in model.file_operators:
        parts = sorted(operator.parts, key=lambda own: own.label in ("reshape", "transpose"))
        if parts and (said := rewriter.applied.get(operator.origin, {}).get(parts[0].label)):
            found[operator.origin] = said
    return found


def _rewrites(
    model: Model, nodes: list[Operator], blocked: set[Origin], applied: dict[Origin, str]
) -> tuple[Rewrite, ...]:
    """What became of each operator that blocked the model."""
    successors: dict[Origin, list[Operator]] = {origin: [] for origin in blocked}
    for node in nodes:
        successors.get(node.origins[0], []).append(node)
    rewrites = []
    for operator in model.file_operators:
        if (origin := operator.origin) not in blocked:
            continue
        own = successors[origin]
        kept = own[0].op if len(own) == 1 and isinstance(own[0].op, Original) else None
        if kept and not kept.hides_subgraphs:
            continue
        if kept:
            description = "named its subgraphs so that no delegate is offered them"
        elif not operator.parts:
            description = "stored its result as a constant"
        elif not own:
            description = applied.get(origin, "dropped it, as nothing needs it any more")
        elif all(map(is_for_cpu, own)):
            description = "gave it a form that the delegate leaves to the CPU"
        else:
            plain = "wrote it with operators that the delegate runs"
            description = _INLINED.get(origin.name) or applied.get(origin, plain)
        rewrites.append(Rewrite(*origin, description))
    return tuple(rewrites)
