"""Runs a loop or a branch. Values stay on the GPU; the host reads one scalar to steer."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from glfuse.ir import xla
from glfuse.ir.kernel import Shader
from glfuse.ir.plan import Plan
from glfuse.ir.rounds import run_loop
from glfuse.ir.tensor import Tensor
from glfuse.runtime.buffers import Buffers
from glfuse.runtime.ranges import Step


class Region(Protocol):
    """A loaded plan."""

    plan: Plan
    buffers: Buffers

    def execute(self) -> None: ...


def control_step(op: xla.Control, node: Shader, outer: Buffers, regions: Sequence[Region]) -> Step:
    if isinstance(op, xla.Conditional):
        return lambda: _branch(op, node, outer, regions)
    return _loop(op, node, outer, *regions)


def _copies(source: Buffers, target: Buffers, pairs: Iterable[tuple[Tensor, Tensor]]) -> list[Step]:
    return [source.copying(old, target, new) for old, new in pairs if old.size]


def _run(steps: Iterable[Step]) -> None:
    for step in steps:
        step()


def _arguments(outer: Buffers, values: Sequence[Tensor], region: Region) -> list[Step]:
    graph = region.plan.graph
    pairs = zip(values, graph.inputs, strict=True)
    read = ((old, new) for old, new in pairs if graph.consumer_count(new) or graph.is_output(new))
    return _copies(outer, region.buffers, read)


def _loop(op: xla.Control, node: Shader, outer: Buffers, condition: Region, body: Region) -> Step:
    """The node's outputs hold the carried values from round to round."""
    state, graph = node.outputs, body.plan.graph
    start = _copies(outer, outer, zip(node.inputs, state, strict=True))
    test = [*_arguments(outer, state, condition), condition.execute]
    triples = zip(graph.inputs, graph.outputs, state, strict=True)
    changed = [(result, held) for given, result, held in triples if result is not given]
    step = [*_arguments(outer, state, body), body.execute, *_copies(body.buffers, outer, changed)]

    def goes_on() -> bool:
        _run(test)
        return bool(condition.buffers.read(condition.plan.graph.outputs[0]))

    def loop() -> None:
        _run(start)
        run_loop(op.name, goes_on, lambda: _run(step))

    return loop


def _branch(op: xla.Conditional, node: Shader, outer: Buffers, regions: Sequence[Region]) -> None:
    number, operands = op.branch(int(outer.read(node.inputs[0])))
    region = regions[number]
    _run([*_arguments(outer, node.inputs[operands], region), region.execute])
    _run(_copies(region.buffers, outer, zip(region.plan.graph.outputs, node.outputs, strict=True)))
