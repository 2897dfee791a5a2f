"""The operators that the OpenCL back end reads."""

from glfuse.targets.cl.parsing import elementwise, indexing, layers
from glfuse.targets.planner.parsing import COMMON_PARSERS

PARSERS = {**COMMON_PARSERS, **elementwise.PARSERS, **indexing.PARSERS, **layers.PARSERS}
