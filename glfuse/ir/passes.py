"""A compiler is a list of passes, run in order over one `Compilation`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from glfuse.ir.graph import Graph, Origin
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Refusal, Trace


@dataclass
class Compilation:
    graph: Graph[Any]  # of operators, and of shaders once a pass has chosen the kernels
    options: PlanOptions
    trace: Trace
    # These two become the plan's fields of the same names.
    counterparts: Mapping[Tensor, Tensor] = field(default_factory=dict, kw_only=True)
    on_cpu: Mapping[Origin, Refusal] = field(default_factory=dict, kw_only=True)


State = TypeVar("State", bound=Compilation, contravariant=True)


@dataclass(frozen=True)
class Pass(Generic[State]):
    name: str
    summary: str
    run: Callable[[State], None]
    switches: tuple[str, ...] = ()  # the names under which it records its decisions

    def __str__(self) -> str:
        return f"{self.name}: {self.summary}"


def rewriting(
    name: str, summary: str, rewrite: Callable[[Graph[Any], Trace], Graph[Any] | None]
) -> Pass[Compilation]:
    """A pass that edits the graph or returns a new one, and whose decisions bear its name."""

    def run(state: Compilation) -> None:
        if (result := rewrite(state.graph, state.trace)) is not None:
            state.graph = result

    return Pass(name, summary, run, (name,))


def run_passes(passes: Sequence[Pass[State]], state: State) -> None:
    state.trace.finish_stage("start", state.graph)
    for step in passes:
        step.run(state)
        state.trace.finish_stage(step.name, state.graph)
    state.trace.verify(passes[-1].name, state.graph)
