"""What the page needs to set any two plans side by side."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from glfuse.ir.model import AnyModel
from glfuse.runtime.memory import peak_bytes
from glfuse.views.graph.diagram import file_entries
from glfuse.views.page.listings import Listings
from glfuse.views.page.standing import standing_of
from glfuse.views.page.subject import Subject, Variant
from glfuse.views.words import one_line, without_folders

_ROOM_FOR_CODE = 600_000  # bytes, for each plan that is not the one drawn


def variant_data(variant: Variant, listings: Listings, is_shown: bool) -> dict[str, Any]:
    plan, limit = variant.plan, listings.size + _ROOM_FOR_CODE
    faults = (finding for finding in variant.findings if not finding.blocks)
    return {
        "name": variant.name,
        "hasGlsl": plan.has_glsl,
        "standing": standing_of(variant)._asdict(),
        "starts": variant.partition.starts,
        "isFixed": variant.is_fixed,
        "isStandIn": variant.is_stand_in,
        "labels": [one_line(dispatch.shader.label, 200) for dispatch in plan.dispatches],
        "operators": [sorted(o.position for o in d.shader.origins) for d in plan.dispatches],
        "shapes": [[dispatch.shader.workload, dispatch.workgroup] for dispatch in plan.dispatches],
        "bytes": [plan.bytes_moved(dispatch) for dispatch in plan.dispatches],
        "tensorBytes": [plan.tensor_bytes_moved(dispatch) for dispatch in plan.dispatches],
        "listings": [
            listings.add_dispatch(plan, dispatch) if is_shown or listings.size < limit else None
            for dispatch in plan.dispatches
        ],
        "ms": variant.seconds and [round(1e3 * seconds, 4) for seconds in variant.seconds],
        "untimed": without_folders(variant.untimed),
        "peakBytes": peak_bytes(plan),
        "onCpu": variant.partition.on_cpu,
        "leftToCpu": [origin.position for origin in plan.on_cpu],
        "faults": {finding.operator: finding.code for finding in faults},
    }


def fixed_data(subject: Subject) -> dict[str, Any] | None:
    """`fix` renumbers operators, so the two files are matched by the tensors that both name."""
    fixed = next((variant.model for variant in subject.others if variant.is_fixed), None)
    if fixed is None:
        return None
    before, after = _unique_names(subject.shown.model), set(_unique_names(fixed))
    shared = {name: number for number, name in enumerate(before) if name in after}
    return {
        "name": one_line(subject.fixed_name),
        "operators": {origin.position: one_line(origin.name) for origin in file_entries(fixed)},
        "anchors": [_anchors(model, shared) for model in (subject.shown.model, fixed)],
    }


def _unique_names(model: AnyModel) -> Sequence[str]:
    counts = Counter(t.name for entry in file_entries(model).values() for t in entry.outputs)
    return [name for name, count in counts.items() if count == 1]


def _anchors(model: AnyModel, shared: dict[str, int]) -> dict[int, list[int]]:
    """For each operator, the shared tensors that it writes; else the nearest later one, or -1."""
    anchors: dict[int, list[int]] = {}
    wanted_for: dict[object, int] = {}
    for origin, entry in reversed(file_entries(model).items()):
        written = [shared[tensor.name] for tensor in entry.outputs if tensor.name in shared]
        later = [wanted_for[tensor] for tensor in entry.outputs if tensor in wanted_for]
        anchors[origin.position] = written or later[:1] or [-1]
        wanted_for |= dict.fromkeys(entry.inputs, anchors[origin.position][0])
    return anchors
