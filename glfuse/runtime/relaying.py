"""What a driver that can run relays offers, beyond `Driver`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from glfuse.base.progress import Progress
from glfuse.ir.plan import Plan
from glfuse.runtime.buffers import Buffers
from glfuse.runtime.context import Context
from glfuse.runtime.ranges import Step


class NoRelays(Exception):
    """A plan's relays cannot be used; the message says why."""

    @classmethod
    def on(cls, context: Context) -> "NoRelays":
        return cls(f"{context.renderer.name} does not run them")


class LoadedRelays(NamedTuple):
    steps: list[list[Step]]  # of a whole run
    verify: Callable[[], None]  # raises `NoRelays` if the last run's results cannot be trusted


class RunsRelays(ABC):
    @abstractmethod
    def load_relays(
        self, context: Context, plan: Plan, buffers: Buffers, cleanup: ExitStack, progress: Progress
    ) -> LoadedRelays:
        """Or else `NoRelays`."""
