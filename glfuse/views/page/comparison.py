"""Two plans side by side: in total, and in stretches that cover the same operators."""

from collections import defaultdict
from typing import Any

from networkx.utils import UnionFind

from glfuse.ir.options import PlanOptions
from glfuse.runtime.memory import peak_bytes
from glfuse.views.page.subject import Variant
from glfuse.views.words import one_line


def variant_data(variant: Variant, shown: Variant) -> dict[str, Any]:
    plan = variant.plan
    return {
        "name": _name(variant.options),
        "labels": [one_line(dispatch.shader.label, 80) for dispatch in plan.dispatches],
        "shapes": [[dispatch.shader.workload, dispatch.workgroup] for dispatch in plan.dispatches],
        "bytes": [plan.bytes_moved(dispatch) for dispatch in plan.dispatches],
        "ms": variant.seconds and [round(1e3 * seconds, 4) for seconds in variant.seconds],
        "untimed": one_line(variant.untimed),
        "peakBytes": peak_bytes(plan),
        "onCpu": len(plan.on_cpu),
        "fails": any(hazard.is_fatal for hazard in plan.trace.hazards),
        "stretches": [] if variant is shown else _stretches(shown, variant),
    }


def _name(options: PlanOptions) -> str:
    is_plain = options.fusion != "delegate" or options.device == "generic"
    return options.fusion if is_plain else f"{options.fusion} on {options.device}"


def _stretches(*variants: Variant) -> list[list[list[int]]]:
    """The smallest sets of dispatches, one of each variant, that hold the same operators."""
    joined: UnionFind[Any] = UnionFind()
    for variant in variants:
        for dispatch in variant.plan.dispatches:
            joined.union(*dispatch.shader.origins)
    stretches: dict[object, list[list[int]]] = defaultdict(lambda: [[] for _ in variants])
    for side, variant in enumerate(variants):
        for number, dispatch in enumerate(variant.plan.dispatches):
            stretches[joined[dispatch.shader.origins[0]]][side].append(number)
    return list(stretches.values())
