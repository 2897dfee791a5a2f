"""The operators that ML Drift reads."""

from glfuse.targets.drift.parsing import composites, elementwise, layers, movement
from glfuse.targets.planner.parsing import COMMON_PARSERS

PARSERS = {
    **COMMON_PARSERS,
    **composites.PARSERS,
    **elementwise.PARSERS,
    **layers.PARSERS,
    **movement.PARSERS,
}
