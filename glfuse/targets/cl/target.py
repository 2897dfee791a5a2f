"""The OpenCL back end of TFLite's GPU delegate, which most Android phones run."""

from glfuse.base.choices import CL_ENGINE
from glfuse.targets.cl.passes import PASSES, plan_cl
from glfuse.targets.gl.target import GL
from glfuse.targets.target import Target

CL = Target(
    CL_ENGINE,
    "OpenCL back end",
    PASSES,
    plan_cl,
    if_split=GL.if_split,
    if_stopped=(
        "Where a kernel fails, GpuDelegate tries the OpenGL back end; if that fails too, or the "
        "model cannot be read, Java's Interpreter throws, and C++ gets an error."
    ),
    asks_for_fp32=GL.asks_for_fp32,
)
