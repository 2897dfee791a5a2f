"""What the page needs to set any two plans side by side."""

from typing import Any

from glfuse.base.choices import EMULATED_ENGINES
from glfuse.runtime.memory import peak_bytes
from glfuse.views.page.listings import Listings
from glfuse.views.page.standing import standing_of
from glfuse.views.page.subject import Variant
from glfuse.views.words import one_line, without_folders

_ROOM_FOR_CODE = 600_000  # bytes, for each plan that is not the one drawn


def variant_data(variant: Variant, listings: Listings, is_shown: bool) -> dict[str, Any]:
    plan, limit = variant.plan, listings.size + _ROOM_FOR_CODE
    faults = (finding for finding in variant.findings if finding.blocks in (None, "stops"))
    dispatched = {dispatch.shader for dispatch in plan.dispatches}
    lacking = (shader for shader in plan.graph if shader not in dispatched)
    return {
        "name": variant.name,
        "engine": variant.engine,
        "hasGlsl": plan.has_glsl,
        "isForecast": not plan.has_glsl and variant.engine not in EMULATED_ENGINES,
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
        "cost": variant.cost,
        "peakBytes": peak_bytes(plan),
        "onCpu": variant.partition.on_cpu,
        "leftToCpu": [origin.position for origin in plan.on_cpu],
        "noKernel": sorted({origin.position for shader in lacking for origin in shader.origins}),
        "faults": {finding.operator: finding.code for finding in faults},
    }
