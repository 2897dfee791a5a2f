"""All that glfuse does differently from one OpenGL driver to another lies behind `Driver`."""

import math
from collections.abc import Mapping

from glfuse.native.kernels.tiled import Tile
from glfuse.native.targets import HARDWARE, Target


class Driver:
    """Any driver that glfuse knows nothing about."""

    is_software = False
    max_loop_iterations: float = math.inf

    def prepare(self) -> None:
        """Called once, when its context has opened."""

    def facts(self) -> dict[str, object]:
        """For `glfuse doctor`."""
        return {}

    def target(self, choices: Mapping[str, Tile | None]) -> Target:
        """What `tuned` plans for, given the tiles that `tune` measured."""
        return Target(HARDWARE, choices)
