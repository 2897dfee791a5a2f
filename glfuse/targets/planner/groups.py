"""Groups of operations for which an engine has one kernel, and the one that both have."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from glfuse.faults.normalizing import NORM_OPERANDS_CONFUSED, VARIANCE_IN_ONE_PASS
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.fault import Fault
from glfuse.ir.graph import Graph, joined_origins
from glfuse.ir.layout import with_size
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import Tensor
from glfuse.targets.planner.operations import Opaque

NORMALIZATION = "mean_stddev_normalization"
REDUCTION_OF_SUM = "reduce_of_sum"
IN_FLOATS = NORMALIZATION, REDUCTION_OF_SUM  # their kernels compute in floats, in fp16 too


class Flaw(NamedTuple):
    """How the kernel of a group differs from its members."""

    fault: Fault
    node: Operator
    words: str
    needs: Sequence[Operator] = ()  # outside the group


class Group(NamedTuple):
    members: list[Operator]  # the last one writes the result
    label: str
    inputs: Sequence[Tensor]
    op: ops.Op = Opaque()
    flaw: Flaw | None = None
    is_for_some_gpus: bool = False  # others run its members one by one

    def as_one(self) -> Operator:
        origins, outputs = joined_origins(*self.members), self.members[-1].outputs
        return Operator(self.label, tuple(self.inputs), outputs, origins, self.op)


@dataclass(frozen=True)
class Surroundings:
    graph: Graph[Operator]
    options: PlanOptions
    done: Container[Operator]  # the nodes that have a kernel already

    def readers(self, tensor: Tensor) -> list[Operator]:
        return [self.graph[key] for key in self.graph.consumers(tensor)]

    def writer(self, tensor: Tensor) -> Operator | None:
        key = self.graph.producer(tensor)
        return None if key is None else self.graph[key]

    def follower(self, node: Operator) -> Operator | None:
        readers = self.readers(node.output)
        return readers[0] if len(readers) == len(node.outputs) == 1 else None

    def chain(self, first: Operator | None, labels: str) -> list[Operator]:
        """Nodes of these labels from `first` on, each the only reader of the one before."""
        found = []
        node = first
        for label in labels.split():
            if node is None or node.label != label:
                return []
            found.append(node)
            node = self.follower(node)
        return found


Finder = Callable[[Operator, Surroundings], Group | None]


def centred_normalization(mean: Operator, around: Surroundings) -> Group | None:
    """d * rsqrt(mean(square(d)) + epsilon), where d is x - mean(x)."""
    head = around.chain(mean, "reduce_mean subtract") if is_mean_of_channels(mean) else []
    if not head or head[1].inputs[1:] != mean.outputs:
        return None
    readers = sorted(around.readers(head[1].output), key=lambda node: node.label != "square")
    # Quirk: it compares the nodes that write the two tensors, and no node writes an input.
    writer = around.writer(mean.inputs[0])
    if len(readers) != 2 or around.writer(head[1].inputs[0]) is not writer:
        return None
    rest = around.chain(readers[0], "square reduce_mean add rsqrt mul")
    if not rest or rest[-1] is not readers[1]:
        return None
    if not is_mean_of_channels(rest[1]) or not has_constant(rest[2], "scalar"):
        return None
    flaw = Flaw(VARIANCE_IN_ONE_PASS, mean, "loses the variance of values that lie far from 0")
    if head[1].inputs[0] is not mean.inputs[0]:
        flaw = misread(mean, head[1])._replace(needs=[writer] if writer else [])
    op = Opaque(partial(_in_one_pass, rest[2].op))
    return Group(head + rest, NORMALIZATION, mean.inputs, op, flaw)


def _in_one_pass(epsilon: ops.Op, builder: Builder, x: Tensor) -> list[Tensor]:
    """The variance is the mean of the squares, less the square of the mean."""
    assert isinstance(epsilon, ops.WithConstant)
    mean, power = (
        builder.emit(ops.Reduce("mean", (3,)), [terms], with_size(x.shape, 3, 1))
        for terms in (x, builder.elementwise("square", x))
    )
    variance = builder.elementwise("subtract", power, builder.elementwise("square", mean))
    scale = builder.elementwise(
        "rsqrt", builder.elementwise("add", variance, epsilon.constant.item())
    )
    return [builder.elementwise("mul", builder.elementwise("subtract", x, mean), scale)]


def misread(mean: Operator, difference: Operator) -> Flaw:
    return Flaw(NORM_OPERANDS_CONFUSED, mean, f"assumes other operands than {difference} has")


def is_mean_of_channels(node: Operator) -> bool:
    return node.op == ops.Reduce("mean", (3,))


def has_constant(node: Operator, kind: str) -> bool:
    return isinstance(node.op, ops.WithConstant) and node.op.kind == kind
