"""The scale of a value: the largest magnitude among the values of its own kind.

A detector returns boxes, in pixels, beside its scores, and a mask puts -10000 beside logits. So a
scale follows its values through the graph, and need not be the same all over a tensor.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glfuse.ir import ops
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference.compare import largest_magnitude
from glfuse.reference.kinds import function_of, only_moves
from glfuse.reference.registry import compute

_DEEPEST = 16  # operators back from the tensor
_APART = 32  # the factor from which a constant or a channel sets values apart from the largest
_LEAST_APART = 1.0  # a faint channel is still held to the size of an ordinary score or logit
_DEVIATIONS = 3  # the reach of a sum of independent terms
# Terms that cancel leave their float32 noise, so a tiny difference keeps some of their scale.
_KEPT_BY_DIFFERENCE, _MOST_KEPT = 4e-3, 1e-3
_PASS_ON = {"abs", "cast", "clamp", "copy", "leaky_relu", "neg", "prelu"}


@dataclass
class Sizes:
    """What was read from the values. It holds in any precision, and may have been dear to get."""

    largest: dict[Tensor, float] = field(default_factory=dict)
    reaches: dict[Tensor, Array] = field(default_factory=dict)  # of a layer's channels


class Scales:
    """Each is an array that broadcasts to its tensor, and most are scalars.

    `least` gives a scale below which a tensor's own values do not count as a kind of their own.
    """

    def __init__(
        self,
        graph: Graph[Any],
        values: Values,
        least: Callable[[Tensor, float], float],
        sizes: Sizes,
    ) -> None:
        self._graph, self._values, self._least = graph, values, least
        self._scalars: dict[Tensor, Array] = {}
        self._largest, self._reaches = sizes.largest, sizes.reaches

    def __getitem__(self, tensor: Tensor) -> Array:
        with np.errstate(all="ignore"):
            return self._scale(tensor, _DEEPEST, {})

    def _scale(self, tensor: Tensor, depth: int, arrays: dict[Tensor, Array]) -> Array:
        """Arrays are held only for one question, since they are as large as their tensors."""
        if (known := self._scalars.get(tensor, arrays.get(tensor))) is not None:
            return known
        largest = self._largest_of(tensor)
        if tensor.data is not None:
            return _set_apart(np.abs(tensor.data.astype(np.float64)), largest)
        key = self._graph.producer(tensor) if tensor in self._graph.dag else None
        node = None if key is None else self._graph[key]
        if not depth or not isinstance(node, Operator):
            return np.array(largest)
        passed_on = self._passed_on(node, lambda x: self._scale(x, depth - 1, arrays))
        least = max(self._least(tensor, largest), self._left_by_difference(node, largest))
        if passed_on is None:
            scale = np.array(max(largest, least))
        else:
            # A layer that is dead on these inputs has no size of its own.
            is_dead = not largest and function_of(node.op) == "clamp"
            scale = np.maximum(passed_on if is_dead else np.fmin(passed_on, largest), least)
        (arrays if scale.ndim else self._scalars)[tensor] = np.asarray(scale)
        return np.asarray(scale)

    def _largest_of(self, tensor: Tensor) -> float:
        if tensor not in self._largest:
            self._largest[tensor] = largest_magnitude(self._values_of(tensor))
        return self._largest[tensor]

    def _values_of(self, tensor: Tensor) -> Array:
        return self._values[tensor] if tensor.data is None else np.asarray(tensor.data)

    def _left_by_difference(self, node: Operator, largest: float) -> float:
        if function_of(node.op) not in ("add", "subtract") or largest >= _MOST_KEPT:
            return 0
        return min(max(map(self._largest_of, node.inputs)) * _KEPT_BY_DIFFERENCE, _MOST_KEPT)

    def _passed_on(self, node: Operator, scale_of: Callable[[Tensor], Array]) -> Array | None:
        """None where the values of the result are all of one kind."""
        op, function, largest = node.op, function_of(node.op), self._largest_of(node.output)
        if any(tensor.value_dtype.kind != "f" for tensor in node.outputs) or not node.inputs:
            return None
        if only_moves(op) or function == "select":
            return self._moved(node, scale_of)
        if isinstance(op, ops.Pool | ops.Resize) or _is_mean_or_extreme(op):
            return self._moved(node, scale_of) if len(node.outputs) == 1 else None
        if isinstance(op, ops.Weighted):
            if node.output not in self._reaches:
                self._reaches[node.output] = self._reach_of_channels(node, op)
            return _set_apart(self._reaches[node.output], largest)
        if function in _PASS_ON:
            return scale_of(node.inputs[0])
        if function in ("add", "subtract", "maximum", "minimum"):
            return self._of_sum(node, *map(scale_of, node.inputs))
        if function in ("mul", "div"):
            left, right = (scale_of(x) if x.data is None else np.abs(x.data) for x in node.inputs)
            if function == "div":
                right = np.array(1.0) if node.inputs[1].data is None else 1 / right
            return self._unless_uniform(node, np.multiply(left, right, dtype=np.float64))
        return None

    def _moved(self, node: Operator, scale_of: Callable[[Tensor], Array]) -> Array:
        """The operation itself moves the scales as it moves the values."""
        op = node.op
        scales = {x: scale_of(x) for x in node.inputs if x.value_dtype.kind == "f"}
        first = next(iter(scales.values()), np.array(np.inf))
        fills = isinstance(op, ops.Pad) and abs(op.value) > first.max(initial=0)
        if not fills and all(not scale.ndim and scale == first for scale in scales.values()):
            return first
        if isinstance(op, ops.Pad):
            op = replace(op, value=max(abs(op.value), first.max(initial=0)))
        operands = [
            np.broadcast_to(scales[x], x.shape) if x in scales else self._values_of(x)
            for x in node.inputs
        ]
        results = compute(op, operands, node.output.shape)
        moved = np.reshape(results[0] if isinstance(results, list) else results, node.output.shape)
        # A constant among them, such as a zero, is not a kind of its own.
        is_constant = any(x.data is not None for x in scales)
        least = min(self._largest_of(node.output), _LEAST_APART) if is_constant else 0
        return np.asarray(np.maximum(moved, least))

    def _of_sum(self, node: Operator, *scales: Array) -> Array | None:
        """A large operand counts only where it is not zero, as a mask is in most places."""
        small, large = sorted(scale.max(initial=0) for scale in scales)
        if large > _APART * small:
            pairs = zip(node.inputs, scales, strict=True)
            scales = tuple(
                np.where(self._values_of(x) == 0, 0, scale) if scale.max() == large else scale
                for x, scale in pairs
            )
        return self._unless_uniform(node, np.maximum(*scales))

    def _unless_uniform(self, node: Operator, scale: Array) -> Array | None:
        """Only the proportions count, since the result's largest value is known."""
        top, largest = largest_magnitude(scale), self._largest_of(node.output)
        if not scale.ndim or not top:
            return None
        return _set_apart(scale * max(largest / top, 1), largest)

    def _reach_of_channels(self, node: Operator, op: ops.Weighted) -> Array:
        x, result = self._values_of(node.inputs[0]), self._values_of(node.output)
        if not result.size or result.shape[-1] != len(op.weights):
            return np.array(np.inf)
        rows = np.asarray(op.weights).reshape(len(op.weights), -1)
        reach = _DEVIATIONS * np.sqrt(np.vecdot(rows, rows) * np.vdot(x, x) / max(x.size, 1))
        if reach.min() * _APART > self._largest_of(node.output):
            return np.array(np.inf)  # which spares a look at every channel
        return np.asarray(np.fmax(reach, np.abs(result).reshape(-1, len(rows)).max(0)))


def _is_mean_or_extreme(op: ops.Op) -> bool:
    return isinstance(op, ops.Reduce) and op.function in ("mean", "max")


def _set_apart(scale: Array, largest: float) -> Array:
    """Where it is far below the largest value it stays; elsewhere that value takes its place."""
    lifted = np.maximum(scale, _LEAST_APART)
    is_apart = lifted * _APART < largest
    return np.where(is_apart, lifted, largest) if is_apart.any() else np.array(largest)
