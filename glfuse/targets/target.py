"""All that glfuse knows of one GPU engine without running it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from glfuse.base.choices import ENGINE_TITLES
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.passes import Pass
from glfuse.ir.plan import Plan


@dataclass(frozen=True, eq=False)
class Target:
    """Its plan says which operators it takes, and holds the hazards that its passes cause."""

    name: str  # as `--engine` takes it
    label: str  # in a list of engines
    passes: Sequence[Pass[Any]]
    plan: Callable[[Model, PlanOptions], Plan]
    # What each kind of application sees. docs/internals/applications.md names the sources.
    if_split: str
    if_stopped: str
    asks_for_fp32: str  # the line of an application
    computes_in_halves: bool = True  # in fp16; if not, it only stores them between its shaders
    is_last_resort: bool = False  # phones take it only where they have no other

    @property
    def title(self) -> str:
        return ENGINE_TITLES[self.name]
