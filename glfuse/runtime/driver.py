"""All that glfuse does differently from one OpenGL driver to another lies behind `Driver`."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from glfuse.base.progress import Progress
from glfuse.ir.plan import Plan
from glfuse.native.kernels.tiled import Tile
from glfuse.native.targets import HARDWARE, Target
from glfuse.runtime.ranges import Step

if TYPE_CHECKING:
    from glfuse.runtime.buffers import Buffers
    from glfuse.runtime.context import Context


class NoRelays(Exception):
    """A plan's relays cannot be used; the message says why."""


class LoadedRelays(NamedTuple):
    steps: list[list[Step]]  # of a whole run
    verify: Callable[[], None]  # raises `NoRelays` if the last run's results cannot be trusted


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

    def load_relays(
        self,
        context: "Context",
        plan: Plan,
        buffers: "Buffers",
        cleanup: ExitStack,
        progress: Progress,
    ) -> LoadedRelays:
        raise NoRelays(f"{context.renderer.name} does not run them")
