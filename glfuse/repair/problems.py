"""The ways to find what is wrong with a draft. Each includes all that is predicted."""

from collections.abc import Callable

from glfuse.engines.engine import Engine
from glfuse.ir.fault import Detection, Hazard
from glfuse.ir.tensor import LARGEST_HALF
from glfuse.reference.compare import largest_magnitude
from glfuse.repair.draft import Draft
from glfuse.rewriting.rules import rules_for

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
    return [*draft.predicted, *(hazard for hazard in seen if rules_for(hazard.fault))]


def seen_in_fp16(engine: Engine, draft: Draft) -> list[Hazard]:
    checked = draft.checked(engine.at("fp16"))
    struck = {(finding.code, finding.operator) for finding in checked.report.findings}
    seen = (h for h in checked.hazards if (h.code, h.origin.position) in struck)
    return [*draft.predicted, *(h for h in seen if is_of_fp16(h) and rules_for(h.fault))]


def is_of_fp16(hazard: Hazard) -> bool:
    return hazard.fault.detection is Detection.FP16_RUN


def may_fail_in_fp16(engine: Engine, draft: Draft) -> bool:
    """Whether a search in fp16 is worth its runs."""
    checked = draft.checked(engine)
    if checked.report.why_not_run:
        return False
    if engine.options.fp16:
        return True
    if checked.report.fp16_ok is None:
        return any(largest_magnitude(x) > LARGEST_HALF for x in draft.expectation.values.values())
    if draft.is_large:  # a search for mere rounding takes minutes
        return any(is_of_fp16(hazard) and rules_for(hazard.fault) for hazard in checked.hazards)
    return not checked.report.fp16_ok
