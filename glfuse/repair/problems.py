"""The ways to find what is wrong with a draft. Each includes all that is predicted."""

from collections.abc import Callable

from glfuse.engines.engine import Engine
from glfuse.faults.precision import FP16_ROUNDING
from glfuse.ir.fault import Detection, Hazard
from glfuse.repair.draft import Draft
from glfuse.rewriting.rules import rules_for, rules_to_try

Finder = Callable[[Draft], list[Hazard]]


def predicted(draft: Draft) -> list[Hazard]:
    """Hazards count whether they struck or not: other inputs may set them off."""
    return draft.predicted


def seen_on(engine: Engine, draft: Draft) -> list[Hazard]:
    checked, foreseen = draft.checked(engine), set(map(draft.key, draft.predicted))
    if checked.plan:
        seen = [h for h in checked.hazards if h.fault.detection is Detection.RUN or h.fault.is_rare]
    else:  # a search can name a fault that no pattern foretold, such as one at the CPU's border
        struck = {
            (found.code, found.operator) for found in checked.report.findings if found.pattern
        }
        seen = [h for h in checked.hazards if (h.code, h.origin.position) in struck]
        seen = [h for h in seen if draft.key(h) not in foreseen and not is_of_fp16(h)]
        if not draft.is_large:  # each spelling that is tried takes a search
            return [*draft.predicted, *(hazard for hazard in seen if rules_to_try(hazard.fault))]
    return [*draft.predicted, *(hazard for hazard in seen if rules_for(hazard.fault))]


def seen_in_fp16(engine: Engine, draft: Draft) -> list[Hazard]:
    """What has a place to be repaired at, which lost digits have not."""
    seen = struck_in_fp16(engine, draft)
    is_unplaced = not draft.checked(engine).plan and any(h.fault is FP16_ROUNDING for h in seen)
    if is_unplaced and not draft.is_large:  # a search may yet find a sum that overflows
        seen = struck_in_fp16(engine.at("fp16"), draft)
    return [*draft.predicted, *(hazard for hazard in seen if hazard.fault is not FP16_ROUNDING)]


def struck_in_fp16(engine: Engine, draft: Draft) -> list[Hazard]:
    checked = draft.checked(engine)
    struck = {(finding.code, finding.operator) for finding in checked.report.findings}
    return [h for h in checked.hazards if is_of_fp16(h) and (h.code, h.origin.position) in struck]


def is_of_fp16(hazard: Hazard) -> bool:
    return hazard.fault.detection is Detection.FP16_RUN
