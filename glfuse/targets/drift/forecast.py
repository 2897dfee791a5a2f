"""The hazards of a plan: what keeps operators off the GPU, and the faults among the others."""

from collections.abc import Container
from dataclasses import replace

from glfuse.faults import fusion, normalizing, padding, splitting
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import Model
from glfuse.ir.trace import Trace
from glfuse.targets.drift.hazards import drift_hazards

# The passes whose decisions can bring each fault about.
_PASSES = {
    fusion.ADD_MERGED_INTO_EXTREMUM: ("subgraph",),
    fusion.OUTPUT_FUSED_AWAY: ("drop_no_op", "fold_constant", "merge_pad", "subgraph"),
    fusion.TOO_MANY_BUFFERS: ("join", "link"),
    normalizing.NORM_OPERANDS_CONFUSED: ("subgraph",),
    padding.PAD_MERGED_INTO_POOL: ("merge_pad",),
    padding.PAD_VALUE_IGNORED: ("merge_pad",),
    splitting.FUSED_INTO_SPLIT: ("link",),
    splitting.SPLIT_HALVES_MERGED: ("drop_no_op",),
}


def hazards_of_plan(model: Model, trace: Trace, on_cpu: Container[Origin]) -> list[Hazard]:
    """The rewrites that it shares with the GL delegate note that one's hazards, which go."""
    blockers = [hazard for hazard in trace.hazards if hazard.engine == "drift"]
    faults = (
        _with_decision(hazard, trace)
        for hazard in drift_hazards(model)
        if not hazard.fault.is_rare and not any(origin in on_cpu for origin in hazard.pattern)
    )
    return sorted([*blockers, *faults], key=lambda hazard: hazard.origin)


def _with_decision(hazard: Hazard, trace: Trace) -> Hazard:
    passes = _PASSES.get(hazard.fault, ())
    involved = (hazard.origin, *hazard.sites) if hazard.sites else hazard.pattern
    for decision in trace.decisions if passes else ():
        if decision.applied and decision.pass_name in passes:
            origins = {origin for node in decision.nodes for origin in node.origins}
            if origins.issuperset(involved):
                return replace(hazard, switch=decision.switch)
    return hazard
