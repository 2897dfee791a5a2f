"""The values of options that `--help` lists, apart from the slow imports of the code they steer."""

import os
from typing import NamedTuple

FUSIONS = ("none", "delegate", "tuned")
GL_ENGINE = "gl"  # the only one that runs glfuse's shaders, and so takes a mode and a device
DRIFT_ENGINE = "drift"
ENGINE_SUMMARIES = {GL_ENGINE: "the emulated GL delegate", DRIFT_ENGINE: "the real ML Drift"}
ENGINE_TITLES = {GL_ENGINE: "the delegate", DRIFT_ENGINE: "ML Drift"}  # in a sentence
ENGINES = tuple(ENGINE_SUMMARIES)
SHADER_ENGINES = (GL_ENGINE, *FUSIONS)  # a report names it by its mode, unless that is `delegate`
CPU_ENGINE = "cpu"
ALL_ENGINES = "all"
DEVICE_NAMES = ("generic", "amd", "mali", "adreno630")  # that the GL delegate is emulated on
PRECISIONS = ("fp32", "fp16")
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
