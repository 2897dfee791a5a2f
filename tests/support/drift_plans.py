"""The models whose plans the real ML Drift has given. `benchmarks.drift_plans` records them."""

from functools import partial
from pathlib import Path

from benchmarks.plan_graphs import plan_model
from glfuse.ir.options import PlanOptions
from glfuse.targets.drift.passes import plan_drift

RECORD = Path(__file__).parents[1] / "data" / "drift_plans.json"
MODELS = {str(seed): partial(plan_model, seed) for seed in range(300)}


def planned(case):
    plan = plan_drift(case.model(), PlanOptions("delegate"))
    declined = {origin.name for origin, why in plan.on_cpu.items() if why.reason == "declined"}
    if declined:
        return {"declined": sorted(declined)}
    return {"linked": [list(dispatch.shader.kernel.linked) for dispatch in plan.dispatches]}
