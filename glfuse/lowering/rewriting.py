"""Applies small rules to a list of operators until none applies."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from glfuse.ir import ops
from glfuse.ir.builder import Builder, substituted
from glfuse.ir.graph import BrokenGraph, Origin
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.lowering.file_ops import Original

_MOST_SWEEPS = 64
_MOST_STEPS_PER_NODE = 100_000  # beyond either, two rules must be undoing each other


class Unlowerable(Exception):
    """No rule can put an operator on the GPU. The message tells the user why."""


@dataclass(kw_only=True)
class Site(Builder):
    """The node that a rule looks at, its neighbours, and the builder of what replaces it."""

    node: Operator
    producers: dict[Tensor, Operator]
    readers: dict[Tensor, list[Operator]]  # as they were when the sweep began
    outputs: Collection[Tensor]  # of the model

    @property
    def x(self) -> Tensor:
        return self.node.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.node.output

    def produced_by(self, tensor: Tensor, kind: type[ops.Op]) -> Operator | None:
        producer = self.producers.get(tensor)
        return producer if producer and isinstance(producer.op, kind) else None

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """A constant is reshaped at once, and a quantized tensor stays quantized."""
        if x.shape == tuple(shape):
            return x
        if x.data is not None:
            return Tensor.constant(x.data.reshape(shape), x.name)
        return self.emit_like(x, ops.Reshape(), [x], shape)

    def again(self, inputs: Sequence[Tensor], shape: Sequence[int], **changes: Any) -> Tensor:
        """The same operation, on other operands."""
        op: Any = self.node.op
        return self.emit_like(self.output, replace(op, **changes) if changes else op, inputs, shape)

    def expand(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == tuple(shape) else self.emit(ops.Tile(), [x], shape)

    def clamp(self, x: Tensor, low: float, high: float) -> Tensor:
        return self.elementwise(ops.Elementwise("clamp", {"low": low, "high": high}), x)


def floats(values: npt.ArrayLike) -> Tensor:
    return Tensor.constant(np.asarray(values, FLOAT32))


AnyOp = TypeVar("AnyOp", bound=ops.Op)
Rewrite = Callable[[Site, AnyOp], Tensor | None]


@dataclass(frozen=True)
class Rule:
    """`rewrite` returns what stands for the node's output, in any shape, or None."""

    kind: type[ops.Op]
    description: str  # for the user; empty if it is only a step of other rewrites
    rewrite: Rewrite[Any]


def rule(kind: type[AnyOp], description: str = "") -> Callable[[Rewrite[AnyOp]], Rule]:
    return lambda rewrite: Rule(kind, description, rewrite)


@dataclass
class Rewriter:
    outputs: Collection[Tensor]
    # The first described rule of each operator, for each label among the nodes that it became.
    applied: dict[Origin, dict[str, str]] = field(default_factory=dict)

    def run(self, nodes: Sequence[Operator], rules: Sequence[Rule]) -> list[Operator]:
        nodes = self.alive(nodes)
        for _ in range(_MOST_SWEEPS):
            swept = self.alive(self._sweep(nodes, rules))
            if swept == nodes:
                return swept
            nodes = swept
        raise BrokenGraph("lowering does not come to an end")

    def alive(self, nodes: Sequence[Operator]) -> list[Operator]:
        wanted, kept = set(self.outputs), []
        for node in reversed(nodes):
            has_effect = isinstance(node.op, Original) and node.op.has_effect
            if has_effect or not wanted.isdisjoint(node.outputs):
                wanted.update(node.inputs)
                kept.append(node)
        return kept[::-1]

    def _sweep(self, nodes: Sequence[Operator], rules: Sequence[Rule]) -> list[Operator]:
        """Front to back. What replaces a node is looked at next, before the node's readers."""
        readers: dict[Tensor, list[Operator]] = defaultdict(list)
        for node in nodes:
            for tensor in dict.fromkeys(node.inputs):
                readers[tensor].append(node)
        producers: dict[Tensor, Operator] = {}
        aliases: dict[Tensor, Tensor] = {}
        computed: dict[Hashable, Tensor] = {}
        done: list[Operator] = []
        pending = list(reversed(nodes))
        for _ in range(_MOST_STEPS_PER_NODE * (len(nodes) + 1)):
            if not pending:
                return done
            node = pending.pop()
            if not aliases.keys().isdisjoint(node.inputs):
                node = substituted(node, aliases)
            if (same := _equal_tensor(node, computed)) and node.output not in self.outputs:
                aliases[node.output] = same
                readers[same] += readers[node.output]
            elif replacement := self._replacement(node, rules, producers, readers):
                pending += reversed(replacement)
            else:
                producers.update(dict.fromkeys(node.outputs, node))
                if key := _computation(node):
                    computed.setdefault(key, node.output)
                done.append(node)
        raise BrokenGraph("lowering does not come to an end")

    def _replacement(
        self,
        node: Operator,
        rules: Sequence[Rule],
        producers: dict[Tensor, Operator],
        readers: dict[Tensor, list[Operator]],
    ) -> list[Operator] | None:
        for candidate in rules:
            if not isinstance(node.op, candidate.kind) or isinstance(node.op, Original):
                continue
            site = Site(
                node.output.name,
                node.origins,
                node=node,
                producers=producers,
                readers=readers,
                outputs=self.outputs,
            )
            if (result := candidate.rewrite(site, node.op)) is not None:
                if candidate.description:
                    described = self.applied.setdefault(node.origins[0], {})
                    described.setdefault(node.label, candidate.description)
                return site.finish([site.reshape(result, node.output.shape)], node.outputs)
        return None


def is_plain_copy(node: Operator) -> bool:
    """A copy that neither quantizes nor dequantizes."""
    if not (isinstance(node.op, ops.Elementwise) and node.op.function == "copy"):
        return False
    return node.inputs[0].quantization == node.output.quantization


def _equal_tensor(node: Operator, computed: dict[Hashable, Tensor]) -> Tensor | None:
    return node.inputs[0] if is_plain_copy(node) else computed.get(_computation(node))


def _computation(node: Operator) -> Hashable:
    """Equal for nodes that compute the same; None for those that are not compared."""
    if not isinstance(
        node.op, ops.Elementwise | ops.Reshape | ops.Transpose | ops.Tile | ops.Slice
    ):
        return None
    operands = (t.data.item() if t.data is not None and not t.rank else t for t in node.inputs)
    attributes, result = repr(vars(node.op)), node.output
    return node.label, attributes, *operands, result.shape, result.dtype, result.quantization
