"""How many of a file's operators an application gets on the GPU, and how many on the CPU."""

from collections.abc import Container
from dataclasses import dataclass

from glfuse.ir.graph import Graph, Origin
from glfuse.ir.model import AnyModel
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.support import is_folded


@dataclass(frozen=True)
class Partition:
    starts: bool  # if not, nothing runs on the GPU
    on_gpu: int | None  # None where the engine does not tell
    on_cpu: int | None


def partition_of(model: AnyModel, left: Container[Origin], starts: bool = True) -> Partition:
    """An operator that only unpacks a constant counts for the CPU if anything there reads it."""
    operators = () if isinstance(model, Graph) else model.file_operators
    total = len(model) if isinstance(model, Graph) else len(operators)
    if not starts:
        return Partition(starts=False, on_gpu=0, on_cpu=total)
    on_cpu = 0
    read_on_cpu: set[Tensor | None] = set()
    for operator in reversed(operators):
        feeds_cpu = is_folded(operator) and not read_on_cpu.isdisjoint(operator.outputs)
        if feeds_cpu or operator.origin in left:
            on_cpu += 1
            read_on_cpu.update(operator.inputs)
    return Partition(starts=True, on_gpu=total - on_cpu, on_cpu=on_cpu)
