"""The OpenCL back end of TFLite's GPU delegate, which most Android phones run."""

from glfuse.base.choices import CL_ENGINE
from glfuse.targets.cl.passes import PASSES, plan_cl
from glfuse.targets.gl.target import GL
from glfuse.targets.target import Target

CL = Target(CL_ENGINE, "OpenCL back end", PASSES, plan_cl, GL.if_split, GL.if_stopped)
