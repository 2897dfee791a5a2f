"""Follows the names of the slopes of PRELU and LEAKY_RELU as ML Drift joins their kernels.

Both are called `alpha`, and each join appends a number to the names on one side. A scalar whose
name continues that of an array is taken for a field of it, and gets the number in another place.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from glfuse.faults.operators import SLOPE_NAMES_CLASH
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.hazards.folding import folded_backwards, folds_forwards
from glfuse.targets.drift.hazards.wiring import Wiring, changes_nothing, hazard

_Name = tuple[int, ...]  # the numbers after `alpha`


@dataclass(eq=False)
class _Kernel:
    operators: list[FileOperator]
    sources: list["_Kernel"]
    is_elementwise: bool = False
    readers: int = 0
    depth: int = 0  # of its joins
    arrays: list[_Name] = field(default_factory=list)
    scalars: dict[_Name, FileOperator] = field(default_factory=dict)

    @property
    def is_link(self) -> bool:
        """Whether it is a function of one tensor's elements that one kernel reads."""
        return self.is_elementwise and len(self.sources) == 1 and self.readers == 1

    @property
    def is_computed(self) -> bool:
        """A model input has a kernel without operators."""
        return bool(self.operators)


def clashing_slopes(wiring: Wiring) -> Iterator[Hazard]:
    if not {"PRELU", "LEAKY_RELU"} <= {operator.origin.name for operator in wiring.operators}:
        return
    joiner, kernels = _Joiner(), _kernels(wiring)
    for kernel in kernels:
        while joiner.join(kernel):
            pass
    for kernel in kernels:
        if kernel.is_elementwise and len(kernel.sources) == 1:
            (source,) = kernel.sources
            if source.is_computed and source.readers == 1:  # it is linked to the end of that
                joiner.rename(kernel, source.operators)
    for leaky, others in joiner.clashes.items():
        message = f"{leaky.origin} shares a kernel with a PRELU, and its slope loses its name"
        yield hazard(SLOPE_NAMES_CLASH, leaky, message, others, Effect.FAILED)


def _kernels(wiring: Wiring) -> list[_Kernel]:
    """One for each part of an operator that the rewrites leave, in order."""
    kernels: list[_Kernel] = []
    writers: dict[Tensor, _Kernel] = {}
    for operator in wiring.operators:
        for part in operator.parts:
            inputs = dict.fromkeys(x for x in part.inputs if x.data is None)
            sources = [writers.setdefault(x, _Kernel([], [])) for x in inputs]
            if part is operator.parts[0] and _is_rewritten_away(wiring, operator):
                writers[part.output] = sources[0]
                if sources[0].is_computed:
                    sources[0].operators.append(operator)
                continue
            if operator.origin.name in ("ADD", "MUL"):  # these put their later operand first
                sources.sort(key=lambda own: [-o.origin.position for o in own.operators[:1]] or [1])
            keeps_shape = all(x.shape == part.output.shape for x in inputs)
            is_elementwise = isinstance(part.op, ops.Elementwise) and keeps_shape
            kernel = writers[part.output] = _Kernel([operator], sources, is_elementwise)
            if operator.origin.name == "PRELU":
                kernel.arrays.append(())
            if isinstance(part.op, ops.Elementwise) and _has_scalar_slope(part.op):
                kernel.scalars[()] = operator
            kernels.append(kernel)
    outputs = (writers[tensor] for tensor in wiring.model.graph.outputs if tensor in writers)
    for read in (*outputs, *(source for kernel in kernels for source in kernel.sources)):
        read.readers += 1
    return kernels


def _has_scalar_slope(op: ops.Elementwise) -> bool:
    return op.function == "leaky_relu" and op.parameters["alpha"] != 0


def _is_rewritten_away(wiring: Wiring, operator: FileOperator) -> bool:
    if changes_nothing(operator) or folded_backwards(wiring, operator):
        return True
    way = wiring.way_on(operator.outputs[0])
    return bool(way) and folds_forwards(operator, way[-1])


class _Joiner:
    def __init__(self) -> None:
        self.clashes: dict[FileOperator, list[FileOperator]] = {}

    def join(self, last: _Kernel) -> bool:
        """Takes into `last` the chain, or the sides of the diamond, that it ends."""
        if not last.is_elementwise:
            return False
        match last.sources:
            case [before] if before.is_link:
                self._prepend(before, last, before.sources[0])
            case [a, b] if a.is_link and b.is_link and a.sources == b.sources:
                if not (top := a.sources[0]).is_computed:
                    return False
                a.depth = max(a.depth, b.depth)
                self._prepend(a, last, top)
                self._prepend(b, last, top)
                top.readers -= 1
            case [a, b]:
                side, top = (a, b) if a.sources == [b] else (b, a)
                if not side.is_link or side.sources != [top]:
                    return False
                if top.is_elementwise or not top.is_computed:
                    return False
                self._prepend(side, last, top)
                top.readers -= 1
            case _:
                return False
        return True

    def _prepend(self, first: _Kernel, last: _Kernel, source: _Kernel) -> None:
        self.rename(last, [*source.operators, *first.operators])
        number = last.depth = max(first.depth, last.depth) + 1
        last.arrays = first.arrays + [(*name, number) for name in last.arrays]
        last.scalars = first.scalars | {(*name, number): o for name, o in last.scalars.items()}
        last.operators, last.sources = first.operators + last.operators, [source]
        first.sources = []  # it is gone

    def rename(self, kernel: _Kernel, before: list[FileOperator]) -> None:
        """Notes the scalars that are lost when this kernel is appended to another."""
        for name, leaky in kernel.scalars.items():
            if any(name[:length] in kernel.arrays for length in range(len(name))):
                self.clashes.setdefault(leaky, before + kernel.operators)
