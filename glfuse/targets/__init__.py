"""One target for each GPU engine: what it takes, its plan, that plan's hazards, and its cost."""

from glfuse.targets.cl.target import CL
from glfuse.targets.drift.target import DRIFT
from glfuse.targets.gl.target import GL

TARGETS = {target.name: target for target in (GL, CL, DRIFT)}
