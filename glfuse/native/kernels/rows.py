"""The kernel of a layer norm or a long softmax: one invocation passes over a row several times."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from glfuse.glsl.kernels import indexing
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.literals import literal
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.native.kernels.elementwise import function_code, is_literal, read_broadcast, splat
from glfuse.native.kernels.reductions import identity_of


class _Term(NamedTuple):
    """A variable, and code that leaves its value in `value_0`."""

    name: str
    code: str


class _Total(NamedTuple):
    name: str
    function: str
    identity: str
    operand: str


class _Pass(NamedTuple):
    per_row: list[_Term]  # what the totals so far allow
    reads: list[str]  # declarations
    per_slice: list[_Term]
    totals: list[_Total]


def rows_kernel(op: ops.Rows, node: Operator) -> Kernel:
    layout, writer = node.output.layout, _Writer(op, node)
    passes = [writer.write_pass(number) for number in range(writer.last_pass + 1)]
    code = render(
        "rows.glsl",
        passes=passes,
        slices=layout.slices,
        spare_lanes=indexing.spare_lanes(node.output),
        result=writer.names[node.output],
    )
    manual, workload = Structure.ONLY_DEFINITIONS, (layout.width, layout.height, 1)
    return Kernel(code, manual, manual, workload, iterations=len(passes) * layout.slices)


class _Writer:
    """A number for each row is held in all four lanes."""

    def __init__(self, op: ops.Rows, node: Operator) -> None:
        self._node, self._parts = node, op.parts
        tensors = (*node.inputs, *(part.output for part in op.parts))
        self.names = {tensor: f"term{number}" for number, tensor in enumerate(tensors)}
        self._passes_before: dict[Tensor, int] = {}
        for part in op.parts:
            before = max(self._passes_before.get(x, 0) for x in part.inputs)
            self._passes_before[part.output] = before + isinstance(part.op, ops.Reduce)
        self.last_pass = self._passes_before[node.output]

    def write_pass(self, number: int) -> _Pass:
        per_row = [
            part
            for part in self._parts_after(number)
            if not isinstance(part.op, ops.Reduce) and not self._is_whole(part)
        ]
        reductions = [p for p in self._parts_after(number + 1) if isinstance(p.op, ops.Reduce)]
        reduced = [part.inputs[0] for part in reductions]
        per_slice, needed = self._needed_for(reduced or [self._node.output])
        reads = [
            f"{x.storage.vector} {self.names[x]} = {self._read(x, 'slice')};"
            for x in self._node.inputs
            if x in needed
        ]
        totals = [self._total(part) for part in reductions]
        return _Pass(self._terms(per_row), reads, self._terms(per_slice), totals)

    def _total(self, part: Operator) -> _Total:
        assert isinstance(part.op, ops.Reduce)
        (x,) = part.inputs
        identity = literal(identity_of(part.op, x))
        return _Total(self.names[part.output], part.op.function, identity, self.names[x])

    def _parts_after(self, passes: int) -> list[Operator]:
        return [part for part in self._parts if self._passes_before[part.output] == passes]

    def _is_whole(self, part: Operator) -> bool:
        return part.output.shape == self._node.output.shape

    def _needed_for(self, results: Iterable[Tensor]) -> tuple[list[Operator], set[Tensor]]:
        """The parts that are computed again for each slice, and all that they read."""
        parts, needed = [], set(results)
        for part in reversed(self._parts):
            if part.output in needed and self._is_whole(part):
                parts.append(part)
                needed.update(part.inputs)
        return parts[::-1], needed

    def _read(self, tensor: Tensor, slice_at: str) -> str:
        position = self._node.inputs.index(tensor)
        return read_broadcast(position, tensor, self._node.output, slice_at)

    def _terms(self, parts: Sequence[Operator]) -> list[_Term]:
        return [_Term(self.names[part.output], self._code(part)) for part in parts]

    def _code(self, part: Operator) -> str:
        op = part.op if isinstance(part.op, ops.Elementwise) else ops.Elementwise("copy")

        def operand(x: Tensor) -> str:
            if is_literal(x):
                return splat(x, op)
            is_unread = x in self._node.inputs and not self._is_whole(part)
            return self._read(x, "0") if is_unread else self.names[x]

        code = function_code(op, part, [operand(x) for x in part.inputs])
        return "\n".join(line.text for line in code)
