"""How many of a file's operators an application gets on the GPU, and how many on the CPU."""

from dataclasses import dataclass

from glfuse.engines.engine import Session
from glfuse.ir.graph import Graph
from glfuse.ir.model import AnyModel
from glfuse.ir.tensor import Tensor


@dataclass(frozen=True)
class Partition:
    starts: bool  # if not, an application runs everything on the CPU
    on_gpu: int
    on_cpu: int


def partition_of(model: AnyModel, session: Session) -> Partition:
    """An operator that only unpacks a constant counts for the CPU if anything there reads it."""
    operators = () if isinstance(model, Graph) else model.file_operators
    total = len(model) if isinstance(model, Graph) else len(operators)
    if not session.starts:
        return Partition(starts=False, on_gpu=0, on_cpu=total)
    on_cpu = 0
    read_on_cpu: set[Tensor | None] = set()
    for operator in reversed(operators):
        feeds_cpu = not operator.parts and not read_on_cpu.isdisjoint(operator.outputs)
        if feeds_cpu or operator.origin in session.on_cpu:
            on_cpu += 1
            read_on_cpu.update(operator.inputs)
    return Partition(starts=True, on_gpu=total - on_cpu, on_cpu=on_cpu)
