"""A plan as plain data: what `fuse --json` prints."""

from typing import Any

from glfuse.checking.blockers import blockers_of
from glfuse.checking.findings import finding_of
from glfuse.ir.graph import Node
from glfuse.ir.plan import Dispatch, Plan
from glfuse.ir.trace import Decision


def plan_data(plan: Plan) -> dict[str, Any]:
    return {
        "dispatches": [dispatch_data(plan, dispatch) for dispatch in plan.dispatches],
        "relays": relays_data(plan),
        "decisions": [decision_data(decision) for decision in plan.trace.decisions],
        "hazards": [
            {**vars(finding_of(hazard)), "certain": hazard.is_certain}
            for hazard in plan.trace.hazards
        ],
        "blockers": [vars(blocker) for blocker in blockers_of(map(finding_of, plan.trace.hazards))],
        "on_cpu": [
            {"operator": origin.position, "name": origin.name, **refusal._asdict()}
            for origin, refusal in plan.on_cpu.items()
        ],
        "notes": list(plan.notes),
    }


def dispatch_data(plan: Plan, dispatch: Dispatch) -> dict[str, Any]:
    shader = dispatch.shader
    inner = dispatch.control.named_dispatches() if dispatch.control else ()
    regions = {name: dispatch_data(region, part) for name, region, part in inner}
    return {
        **({"regions": regions} if dispatch.control else {}),
        "label": shader.label,
        "operators": _positions(shader),
        "workload": list(shader.workload) if plan.has_glsl else None,
        "workgroup": list(dispatch.workgroup) if plan.has_glsl else None,
        "inputs": len(shader.inputs),
        "auto_input_fusions": list(shader.kernel.auto_input_fusions),
        "linked": list(shader.kernel.linked),
        "bytes": plan.bytes_moved(dispatch),
    }


def relays_data(plan: Plan) -> list[dict[str, Any]]:
    numbers = {dispatch: number for number, dispatch in enumerate(plan.dispatches)}
    return [
        {
            "dispatches": [numbers[dispatch] for dispatch in relay.dispatches],
            "end": relay.end and relay.end._asdict(),
        }
        for relay in plan.relays
    ]


def decision_data(decision: Decision) -> dict[str, Any]:
    return {
        "pass": decision.pass_name,
        "applied": decision.applied,
        "reason": decision.reason,
        "message": decision.message,
        "operators": [_positions(node) for node in decision.nodes],
        "switch": decision.switch,
    }


def _positions(node: Node) -> list[int]:
    return sorted(origin.position for origin in node.origins)
