"""The dispatches of a relay, and the blocks in which they repeat."""

import math
from dataclasses import dataclass

from glfuse.ir.layout import LANES, divide_up
from glfuse.ir.plan import Dispatch


@dataclass(frozen=True, eq=False)
class Task:
    """A dispatch within a relay."""

    dispatch: Dispatch
    chunk_size: int  # the invocations that a workgroup takes at a time
    idle_iterations: int  # that a workgroup spends each time it finds no chunk

    @property
    def invocations(self) -> int:
        return math.prod(self.dispatch.shader.workload)

    @property
    def chunks(self) -> int:
        return divide_up(self.invocations, self.chunk_size)

    @property
    def rows(self) -> int:
        """In its relay's schedule, which holds where each of its buffers starts."""
        return divide_up(len(self.dispatch.shader.bindings), LANES)


@dataclass(frozen=True)
class Block:
    """Rounds of tasks that differ only in their buffers, and so share their code."""

    rounds: tuple[tuple[Task, ...], ...]
    is_loop: bool  # even with one round, so that it shares a shader with the rounds before

    @property
    def tasks(self) -> list[Task]:
        return [task for tasks in self.rounds for task in tasks]
