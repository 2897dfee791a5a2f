"""The values of options that `--help` lists, apart from the slow imports of the code they steer."""

import os
from typing import NamedTuple

FUSIONS = ("none", "delegate", "tuned")
GL_ENGINE = "gl"  # the only one that takes a mode, and other models than .tflite
CL_ENGINE = "cl"
DRIFT_ENGINE = "drift"
EMULATED_ENGINES = (GL_ENGINE, CL_ENGINE)  # they take a device and switches
ENGINE_SUMMARIES = {
    GL_ENGINE: "the emulated GL delegate",
    CL_ENGINE: "the emulated OpenCL back end",
    DRIFT_ENGINE: "the real ML Drift",
}
ENGINE_TITLES = {  # in a sentence
    GL_ENGINE: "the delegate",
    CL_ENGINE: "the OpenCL back end",
    DRIFT_ENGINE: "ML Drift",
}
ENGINES = tuple(ENGINE_SUMMARIES)
SHADER_ENGINES = (*EMULATED_ENGINES, *FUSIONS)  # a report names gl by any other mode
CPU_ENGINE = "cpu"
ALL_ENGINES = "all"
DEVICE_NAMES = ("generic", "amd", "mali", "adreno630")  # that an engine is emulated on
MIXED = "mixed"  # halves, with sums in floats; only cl has it
COMMON_PRECISIONS = ("fp32", "fp16")
PRECISIONS = (*COMMON_PRECISIONS, MIXED)
BACKENDS = ("auto", "egl", "glfw")
PIXEL_RANGES = {"0,1": (0, 1), "-1,1": (-1, 1), "0,255": (0, 255)}


class GLChoice(NamedTuple):
    """Which OpenGL to run on. What is not given comes from the environment."""

    backend: str | None = None
    renderer: str | None = None

    def completed(self) -> "GLChoice":
        backend = self.backend or os.environ.get("GLFUSE_BACKEND")
        return GLChoice(backend, self.renderer or os.environ.get("GLFUSE_RENDERER"))


ANY_GL = GLChoice()
